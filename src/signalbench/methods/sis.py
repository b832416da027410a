from collections.abc import Sequence

from signalbench.core.arrays import Array
from signalbench.core.tasks import Task
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.live import ParticleStepper
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bases.particle_based import (
    Particles,
    particle_learner,
    particle_objection,
)
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.parameters.learners import Learner


class Sis(ModelBased):
    """Sequential importance sampling: the bootstrap filter without resampling."""

    family = "particle"
    space = {"particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry."""

    def supports(self, task: Task) -> bool:
        return task.kind != "smooth"

    def model_objection(self, model: Model) -> str:
        return particle_objection(model)

    def run(self, problem: Problem, seed: int, start: Array | None) -> ParticleFilter:
        return ParticleFilter(problem, self.particles, seed, resample_below=0)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> ParticleStepper:
        return ParticleStepper(problem, self.particles, seed, resample_below=0)

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> Learner:
        return particle_learner(problems)
