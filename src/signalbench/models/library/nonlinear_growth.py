from typing import Any

import sympy

from signalbench.models.base import Model, Variance
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class NonlinearGrowth(Model):
    """The growth benchmark of Gordon, Salmond and Smith (1993), whose sensor hides the sign.

    x_t = x / 2 + 25 x / (1 + x^2) + 8 cos(1.2 t) + N(0, process_variance), with x = x_{t-1};
    y_t = x_t^2 / 20 + N(0, noise_variance). The first observation has t = 1.
    """

    process_variance: Variance = 10.0
    """Variance of the noise in the state."""
    noise_variance: Variance = 1.0
    """Variance of the noise in the observation."""
    initial_variance: Variance = 5.0
    """Variance of x_0, whose mean is zero."""

    def known_inputs(self, step: Step) -> list[Any]:
        return [sympy.cos(1.2 * step.index)]

    def initial(self) -> Normal:
        return Normal(0, self.initial_variance)

    def transition(self, x: Any, step: Step) -> Normal:
        return Normal(x / 2 + 25 * x / (1 + x**2) + 8 * step.inputs[0], self.process_variance)

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal(x**2 / 20, self.noise_variance)
