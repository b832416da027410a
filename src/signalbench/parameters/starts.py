"""Where to start looking for the maximum of a likelihood."""

import itertools
import math

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.calculus import is_affine
from signalbench.models.constraints import Interval
from signalbench.models.formulas import depends
from signalbench.models.space import ParameterSpace

STARTS_PER_NUMBER, MOST_STARTS = 30, 200
LINEAR_SHARE = 0.25  # of those, where the model `has_few_tops`
SCATTER = 0.6  # in a logarithm or a logit: half the gap between two guesses


def starts_from_data(space: ParameterSpace, y: Array) -> list[Array]:
    """Points of `space.shared` that depend on the observations' scales, and on nothing else.

    A positive parameter may be a variance, a standard deviation or a pure number; in the
    transition's mean, a rate or a capacity. Any other may be a coefficient, a gain or a level.
    Where the combinations are too many, some are picked at random, and scattered to fill the gaps.
    """
    space = space.shared
    level, variance, change = column_scales(y).mean(axis=1).tolist()
    sizes = (change / 3, change / 30, math.sqrt(change / 3), 0.3, 3.0)
    spread = math.sqrt(variance)
    numbers = (0.0, -0.5, 0.5, 0.9, 1.0, spread, level, level - spread, level + spread)
    rates = (0.1, 1.0, abs(level) + spread, 0.3, 3.0)
    symbolic, columns = space.symbolic, []
    readable = not symbolic.lacks("transition", "moments")
    moving = symbolic.used_by("transition", mean_only=True) if readable else np.empty(0)
    for name, domain, _, _ in space.blocks:
        slot = symbolic.slots[name]
        is_rate = ((slot.start <= moving) & (moving < slot.stop)).any()
        pairs = [*itertools.product(rates if is_rate else sizes, numbers)]
        # A matrix starts diagonal, and a covariance without correlation.
        for interval, central in zip(domain.intervals, domain.off_diagonal, strict=True):
            columns.append(
                [interval.centre if central else _guess(interval, *one) for one in pairs]
            )
    choices = [np.unique(column) for column in columns]
    most = _count(space)
    if math.prod(map(len, choices)) <= most:
        return list(space.free(np.array(list(itertools.product(*choices)))))
    random = np.random.default_rng(0)
    mixed = np.transpose([random.choice(own, most) for own in choices])
    scatter = SCATTER * space.maps.bounded * random.standard_normal(mixed.shape)
    return [*space.free(np.unique(np.transpose(columns), axis=0)), *(space.free(mixed) + scatter)]


def starts_around(space: ParameterSpace, point: Array, random: np.random.Generator) -> list[Array]:
    """Points of `space.shared` that are scattered about one, some near and some far."""
    space = space.shared
    distances = np.resize([0.3, 1.0, 2.0], (max(_count(space) // 3, 3), 1))
    spreads = np.where(space.maps.bounded, 1, np.where(point, np.abs(point) / 2, 0.3))
    return list(point + distances * spreads * random.standard_normal((len(distances), space.size)))


def column_scales(y: Array) -> Array:
    """Each column's mean, variance, and mean square change. A variance is never zero."""
    scales = []
    for column in y.T:
        seen = column[~np.isnan(column)]
        level = seen.mean() if len(seen) else 0.0
        if len(seen) > 1 and np.ptp(seen):
            scales.append((level, seen.var(), np.mean(np.diff(seen) ** 2)))
        else:
            scales.append((level, level**2 or 1.0, level**2 or 1.0))
    return np.array(scales).T


def has_few_tops(space: ParameterSpace) -> bool:
    """Whether only spreads are fitted, or the means are linear in the state and the parameters."""
    symbolic = space.symbolic
    if symbolic.has_matrices:
        return True
    parts = symbolic.initial, symbolic.transition, symbolic.observation
    if symbolic.regimes or not all(part.has_moments for part in parts):
        return False
    means = [mean for part in parts for mean in part.mean]
    fitted = [symbolic.parameters[place] for place in space.indices]
    return is_affine(means, fitted) if symbolic.linear_gaussian else not depends(means, fitted)


def _count(space: ParameterSpace) -> int:
    share = LINEAR_SHARE if has_few_tops(space) else 1
    return int(share * min(STARTS_PER_NUMBER * space.size, MOST_STARTS))


def _guess(interval: Interval, size: float, number: float) -> float:
    """At the distance `size` from a lone bound, or else near `number`."""
    low, high = interval.low, interval.high
    if interval.bounds == 2:
        return low + (high - low) * (1 + min(max(number, -0.9), 0.98)) / 2
    if interval.bounds == 1:
        return low + size if high == math.inf else high - size
    return number
