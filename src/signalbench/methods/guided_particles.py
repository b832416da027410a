from collections.abc import Sequence

from signalbench.core.arrays import Array
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.live import ParticleStepper
from signalbench.filters.pooling import Beliefs
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bases.particle_based import (
    Particles,
    particle_learner,
    particle_objection,
)
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.parameters.learners import Learner


class GuidedParticles(ModelBased):
    """A particle filter that steers its particles towards each observation, for precise sensors."""

    family = "particle"
    space = {"particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry, for each draw of the parameters."""

    def model_objection(self, model: Model) -> str:
        return particle_objection(model, "guided")

    def run(self, problem: Problem, seed: int, start: Array | None) -> ParticleFilter:
        return ParticleFilter(problem, self.particles, seed, proposal="guided")

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> ParticleStepper:
        return ParticleStepper(problem, self.particles, seed, proposal="guided")

    def averaged(self, problem: Problem, draws: Array, seed: int, start: Array | None) -> Beliefs:
        return ParticleFilter(problem, self.particles, seed, draws=draws, proposal="guided")

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> Learner:
        return particle_learner(problems, "guided")
