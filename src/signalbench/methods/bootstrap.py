from collections.abc import Sequence

from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.live import ParticleStepper
from signalbench.filters.pooling import Beliefs
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bases.particle_based import (
    Particles,
    ProposalChoice,
    particle_learner,
    particle_objection,
)
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.parameters.learners import Learner


class Bootstrap(ModelBased):
    """The bootstrap particle filter; with priors, averaged over draws from the training series."""

    family = "particle"
    space = {"particles": [100, 1000, 10_000], "resample_below": {"low": 0.1, "high": 1.0}}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry, for each draw of the parameters."""
    resample_below: float = Field(0.5, ge=0, le=1)
    """Resample when the effective sample size falls below this share of the particles."""
    proposal: ProposalChoice = "auto"
    """The filter whose likelihood it learns by; `auto` is twisted where that does better."""

    def model_objection(self, model: Model) -> str:
        return particle_objection(model, self.proposal)

    def run(self, problem: Problem, seed: int, start: Array | None) -> ParticleFilter:
        return ParticleFilter(problem, self.particles, seed, self.resample_below)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> ParticleStepper:
        return ParticleStepper(problem, self.particles, seed, self.resample_below)

    def averaged(self, problem: Problem, draws: Array, seed: int, start: Array | None) -> Beliefs:
        return ParticleFilter(problem, self.particles, seed, self.resample_below, draws)

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> Learner:
        return particle_learner(problems, self.proposal)
