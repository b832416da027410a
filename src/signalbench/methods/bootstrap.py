import math

from pydantic import Field

from signalbench.methods.base import Estimate, Estimator, Series, Task
from signalbench.methods.particle_based import Particles
from signalbench.methods.posterior_based import PosteriorMethod


class Bootstrap(PosteriorMethod):
    """The bootstrap particle filter; with priors, averaged over draws from the training series."""

    space = {"particles": [100, 1000, 10_000], "resample_below": {"low": 0.1, "high": 1.0}}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry, for each draw of the parameters."""
    resample_below: float = Field(0.5, ge=0, le=1)
    """Resample when the effective sample size falls below this share of the particles."""

    def seconds(self, train_steps: int, test_steps: int) -> float:
        filters = self.averaged_draws if self.priors else 1
        sampling = self.sampling_seconds(train_steps) if self.priors else 0
        return 1 + sampling + test_steps * (4e-5 + 2e-8 * self.particles * filters)

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        history = 1e-4 * self.particles * math.sqrt(test_steps)
        return 100 + history + 1e-3 * (train_steps + test_steps)

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.filtered(fitted, series, task, self.particles, self.resample_below)
