from typing import Annotated, Any

import numpy as np
from pydantic import Field

from signalbench.models.base import Model, Variance
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class Lorenz96(Model):
    """Lorenz's (1996) weather on a ring of sites, each of which is observed.

    dx_i/dt = (x_{i+1} - x_{i-2}) x_{i-1} - x_i + forcing;  y_t = x_t + N(0, noise_variance I).

    >>> import signalbench as sb
    >>> sb.simulate(sb.Lorenz96(), 100).states.shape
    (100, 40)
    """

    sites: Annotated[int, Field(ge=4)] = 40
    """The number of states."""
    forcing: float = 8.0
    """The flow is chaotic at 8."""
    interval: Annotated[float, Field(gt=0)] = 0.05
    """The flow's time between rows."""
    substeps: Annotated[int, Field(ge=1)] = 1
    """Runge-Kutta steps between rows."""
    process_variance: Variance = 0.0
    """Variance of the noise added to each state in each row."""
    noise_variance: Variance = 1.0
    """Variance of the noise in each observed component."""
    initial_variance: Variance = 0.001
    """Variance of each component of x_0 about (1, 0, ..., 0)."""

    def initial(self) -> Normal:
        return Normal([1] + [0] * (self.sites - 1), self.initial_variance)

    def rates(self, x: Any) -> Any:
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + self.forcing

    def transition(self, x: Any, step: Step) -> Normal:
        mean = step.integrate(self.rates, x, self.interval, self.substeps)
        return Normal(mean, self.process_variance)

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal(x, self.noise_variance)
