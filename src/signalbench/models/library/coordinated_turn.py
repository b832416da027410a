import math
from typing import Any

import numpy as np
import sympy

from signalbench.errors import InputError
from signalbench.models.base import Model, Variance, Vector
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class CoordinatedTurn(Model):
    """A turning aircraft, whose range and bearing a radar at the origin measures.

    The state is (x, speed along x, y, speed along y, turn rate in radians a second), after
    Arasaratnam and Haykin (2009). Within a step the turn rate is constant.

    >>> import signalbench as sb
    >>> series = sb.simulate(sb.CoordinatedTurn(), 100)
    >>> sb.extended_kalman_filter(sb.CoordinatedTurn(), series.observations).mean.shape
    (100, 5)
    """

    acceleration_variance: Variance = 0.1
    """Variance that each speed gains in a second."""
    turn_variance: Variance = 1.75e-4
    """Variance that the turn rate gains in a second."""
    range_variance: Variance = 100.0
    """Variance of the measured range."""
    bearing_variance: Variance = 1e-5
    """Variance of the measured bearing, in square radians."""
    initial_mean: Vector = (1000.0, 300.0, 1000.0, 0.0, math.radians(-3))
    """Mean of the state one step before the first observation."""
    initial_variance: Vector = (100.0, 10.0, 100.0, 10.0, 1e-4)
    """Variance of each of its components."""

    def __post_init__(self) -> None:
        if len(self.initial_mean) != 5:
            raise InputError("initial_mean must hold x, its speed, y, its speed and the turn rate")

    def initial(self) -> Normal:
        return Normal(self.initial_mean, self.initial_variance)

    def transition(self, x: Any, step: Step) -> Normal:
        east, to_east, north, to_north, rate = x
        dt, turn = step.dt, rate * step.dt
        sine, cosine = sympy.sin(turn), sympy.cos(turn)
        # Per unit of speed, the distance flown ahead and aside; by series when nearly straight.
        straight = turn**2 < 1e-6
        ahead = dt * sympy.Piecewise((1 - turn**2 / 6, straight), (sine / turn, True))
        aside = dt * sympy.Piecewise(
            (turn / 2 - turn**3 / 24, straight), ((1 - cosine) / turn, True)
        )
        mean = [
            east + ahead * to_east - aside * to_north,
            cosine * to_east - sine * to_north,
            north + aside * to_east + ahead * to_north,
            sine * to_east + cosine * to_north,
            rate,
        ]
        axis = np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]) * self.acceleration_variance
        covariance = np.zeros((5, 5), dtype=object)
        covariance[:2, :2] = covariance[2:4, 2:4] = axis
        covariance[4, 4] = self.turn_variance * dt
        return Normal(mean, covariance=covariance)

    def observation(self, x: Any, step: Step) -> Normal:
        mean = [sympy.sqrt(x[0] ** 2 + x[2] ** 2), sympy.atan2(x[2], x[0])]
        return Normal(mean, [self.range_variance, self.bearing_variance])
