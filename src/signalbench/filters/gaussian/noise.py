"""The tails and limits of each sensor's noise; see robust.h."""

from functools import cache
from typing import NamedTuple

import sympy
from sympy import Expr

from signalbench.models.distributions import Distribution, Mixture, Scaled, StudentT
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.distributions.combined import Independent
from signalbench.models.tracing import SymbolicModel

LEARNED = sympy.S.NegativeOne  # in place of the degrees, for noise that is not Student's t
LONGEST_BURST = 20  # mirrored in robust.h


class Tail(NamedTuple):
    degrees: Expr  # 0 for a Gaussian
    square_scale: Expr
    variance_ratio: Expr = sympy.S.One  # the model's variance over that


def tails(sensor: Distribution, robust: bool | None) -> list[Tail]:
    """For each component. With None, only a Student t has heavy tails; with True, all have."""
    if robust is not False:
        match sensor:
            case Independent():
                return [tail for part in sensor.parts for tail in tails(part, robust)]
            case Wrapped():
                return tails(sensor.unwrapped, robust)
            case Scaled():
                inner = tails(sensor.prior, robust)
                return [t._replace(square_scale=t.square_scale * sensor.scale**2) for t in inner]
            case StudentT():
                scales, degrees = (sensor.arguments[k] for k in ("scale", "degrees_of_freedom"))
                ratios = StudentT(0, 1, degrees).variance
                return [
                    Tail(*one) for one in zip(degrees, (s**2 for s in scales), ratios, strict=True)
                ]
            case Mixture() if robust and sensor.size == 1 and _share_a_mean(sensor):
                # The mean precision is that of the usual readings, whatever the outliers' size.
                pairs = zip(sensor.weights, sensor.parts, strict=True)
                usual = 1 / sum(w / tails(part, robust)[0].square_scale for w, part in pairs)
                return [Tail(LEARNED, usual, sensor.variance[0] / usual)]
    return [Tail(LEARNED if robust else sympy.S.Zero, variance) for variance in sensor.variance]


@cache
def is_robust(symbolic: SymbolicModel, robust: bool | None) -> bool:
    """Whether any sensor gets the robust update."""
    if robust is not None or symbolic.linear_gaussian:
        return bool(robust)
    return any(tail.degrees != 0 for tail in tails(symbolic.observation, robust))


def burst(symbolic: SymbolicModel, robust: bool | None) -> int:
    """How many readings in a row it may pass over without having lost the signal."""
    return LONGEST_BURST * is_robust(symbolic, robust)


class Sensor(NamedTuple):
    """An observation as the C kernels take it: its moments before any clipping, and its `Tails`."""

    mean: list[Expr]
    covariance: sympy.Matrix  # with the square of each scale on its diagonal
    tails: list[Expr]
    is_gaussian: bool

    @classmethod
    def of(cls, observation: Distribution, robust: bool | None) -> "Sensor":
        whole = observation.uncensored
        own, covariance = tails(whole, robust), sympy.Matrix(whole.covariance)
        for i, tail in enumerate(own):
            covariance[i, i] = tail.square_scale
        degrees, _, ratios = zip(*own, strict=True)
        numbers = [*degrees, *ratios, *observation.limits]
        gaussian = all(one == 0 for one in degrees) and not observation.is_censored
        return cls(list(whole.mean), covariance, numbers, gaussian)


def _share_a_mean(mixture: Mixture) -> bool:
    means = {part.mean[0] for part in mixture.parts}
    return len(means) == 1 and not any(part.variance[0].is_zero for part in mixture.parts)
