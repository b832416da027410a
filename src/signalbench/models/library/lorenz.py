from typing import Annotated, Any

import numpy as np
import sympy
from pydantic import Field

from signalbench.models.base import Model, Variance
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class Lorenz(Model):
    """The Lorenz attractor, discretised as by Revach et al. (2022).

    x_t = F(x) x + N(0, process_variance I), with x = x_{t-1} and F(x) the Taylor series of
    exp(A(x) interval);  y_t = R x_t + N(0, noise_variance I), with R a rotation.
    """

    noise_variance: Variance = 1.0
    """Variance of the noise in each observed component."""
    process_variance: Variance = 0.01
    """Variance of the noise in each component of the state; the paper's is noise_variance / 100."""
    interval: Annotated[float, Field(gt=0)] = 0.02
    """The attractor's time between rows."""
    order: Annotated[int, Field(ge=1, le=6)] = 5
    """The highest power in the Taylor series."""
    rotation: float = 0.0
    """Degrees by which the sensor is turned about each of the three axes."""
    initial_variance: Variance = 0.0
    """Variance of each component of x_0 about 1."""

    def initial(self) -> Normal:
        return Normal([1, 1, 1], self.initial_variance)

    def rates(self, x: Any) -> np.ndarray:
        """A(x), for which the attractor's velocity is A(x) x."""
        return np.array([[-10, 10, 0], [28, -1, -x[0]], [0, x[0], sympy.Rational(-8, 3)]])

    def transition(self, x: Any, step: Step) -> Normal:
        rates, mean = self.rates(x), x
        for power in range(self.order, 0, -1):  # Horner's scheme
            mean = x + rates @ mean * (self.interval / power)
        return Normal(mean, self.process_variance)

    def observation(self, x: Any, step: Step) -> Normal:
        angle = self.rotation * (np.pi / 180)
        turn = sympy.rot_ccw_axis3(angle) * sympy.rot_ccw_axis2(angle) * sympy.rot_ccw_axis1(angle)
        return Normal(np.array(turn) @ x, self.noise_variance)
