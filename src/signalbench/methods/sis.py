from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator
from signalbench.methods.particle_based import ParticleMethod, Particles


class Sis(ParticleMethod):
    """Sequential importance sampling: the bootstrap filter without resampling."""

    space = {"particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry."""

    def supports(self, task: Task) -> bool:
        return task.kind != "smooth"

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.filtered(fitted, series, task, self.particles, resample_below=0)
