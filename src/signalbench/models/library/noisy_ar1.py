from typing import Any

import sympy

from signalbench.models.base import Model, Variance
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class NoisyAR1(Model):
    """A first-order autoregression in noise; a random walk at phi = 1.

    x_t = phi x_{t-1} + N(0, process_variance);  y_t = x_t + N(0, noise_variance).
    A gap of dt counts as dt such steps.
    """

    phi: float = 1.0
    """The share of the state that carries over to the next step."""
    process_variance: Variance = 1.0
    """Variance of the state's change in one step."""
    noise_variance: Variance = 1.0
    """Variance of the observation about the state."""
    initial_mean: float = 0.0
    """Mean of the state one step before the first observation."""
    initial_variance: Variance = 1.0
    """Variance of the state one step before the first observation."""

    def initial(self) -> Normal:
        return Normal(self.initial_mean, self.initial_variance)

    def transition(self, x: Any, step: Step) -> Normal:
        decay = self.phi**2
        steps = sympy.Piecewise(
            (step.dt, sympy.Eq(decay, 1)), ((1 - decay**step.dt) / (1 - decay), True)
        )
        return Normal(self.phi**step.dt * x, self.process_variance * steps)

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal(x, self.noise_variance)
