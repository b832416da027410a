from typing import Annotated, Any

import sympy
from pydantic import Field

from signalbench.models.base import Model
from signalbench.models.distributions import Normal, Poisson
from signalbench.models.step import Step


class Ricker(Model):
    """A population N that grows until it is crowded, and is counted. The state is log N.

    N_t = r N_{t-1} exp(-N_{t-1} + N(0, sigma^2));  y_t ~ Poisson(phi N_t).

    >>> import signalbench as sb
    >>> sb.simulate(sb.Ricker(), 50).observations.min().item()
    0.0
    """

    log_r: float = 3.8
    """Logarithm of the growth in one step of a sparse population."""
    sigma: Annotated[float, Field(ge=0)] = 0.3
    """Standard deviation of the noise in log N."""
    phi: Annotated[float, Field(gt=0)] = 10.0
    """Mean count for each unit of N."""
    initial_population: Annotated[float, Field(gt=0)] = 7.0
    """N one step before the first observation."""

    def initial(self) -> Normal:
        return Normal(sympy.log(self.initial_population), 0)

    def transition(self, x: Any, step: Step) -> Normal:
        return Normal(self.log_r + x - sympy.exp(x), self.sigma**2)

    def observation(self, x: Any, step: Step) -> Poisson:
        return Poisson(self.phi * sympy.exp(x))
