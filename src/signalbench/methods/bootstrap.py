from pydantic import Field

from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator
from signalbench.methods.particle_based import Particles
from signalbench.methods.posterior_based import PosteriorMethod


class Bootstrap(PosteriorMethod):
    """The bootstrap particle filter; with priors, averaged over draws from the training series."""

    space = {"particles": [100, 1000, 10_000], "resample_below": {"low": 0.1, "high": 1.0}}  # noqa: RUF012

    particles: Particles = 1000
    """How many particles to carry, for each draw of the parameters."""
    resample_below: float = Field(0.5, ge=0, le=1)
    """Resample when the effective sample size falls below this share of the particles."""

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.filtered(fitted, series, task, self.particles, self.resample_below)
