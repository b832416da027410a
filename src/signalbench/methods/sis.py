from signalbench.methods.base import Estimate, Estimator, Series, Task
from signalbench.methods.particle_based import ParticleMethod, Particles


class Sis(ParticleMethod):
    """Sequential importance sampling: the bootstrap filter without resampling."""

    space = {"particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry."""

    def supports(self, task: Task) -> bool:
        return task.kind != "smooth"

    def seconds(self, train_steps: int, test_steps: int) -> float:
        return 1 + 1.5e-8 * self.particles * test_steps

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        return 3e-4 * self.particles + 1e-3 * test_steps

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.filtered(fitted, series, task, self.particles, resample_below=0)
