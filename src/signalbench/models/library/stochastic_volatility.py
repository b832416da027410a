from typing import Annotated, Any

import sympy
from pydantic import Field

from signalbench.models.base import Model
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class StochasticVolatility(Model):
    """Returns whose log-variance is a stationary autoregression (Kim, Shephard and Chib 1998).

    x_t = phi x_{t-1} + N(0, sigma^2);  y_t = beta exp(x_t / 2) N(0, 1).
    """

    phi: Annotated[float, Field(gt=-1, lt=1)] = 0.98
    """Persistence of the log-variance."""
    sigma: Annotated[float, Field(gt=0)] = 0.16
    """Standard deviation of the log-variance's noise."""
    beta: Annotated[float, Field(gt=0)] = 0.65
    """Standard deviation of a return when the state is zero."""

    def initial(self) -> Normal:
        return Normal(0, self.sigma**2 / (1 - self.phi**2))

    def transition(self, x: Any, step: Step) -> Normal:
        return Normal(self.phi * x, self.sigma**2)

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal(0, self.beta**2 * sympy.exp(x))
