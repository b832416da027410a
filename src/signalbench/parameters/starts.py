"""Where to start looking for the maximum of a likelihood."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.calculus import is_affine
from signalbench.models.constraints import Domain, Interval
from signalbench.models.formulas import depends
from signalbench.models.nodes import free_symbols
from signalbench.models.space import Block, ParameterSpace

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
    rates, symbolic = (0.1, 1.0, abs(level) + spread, 0.3, 3.0), space.symbolic
    readable = not symbolic.has_matrices and symbolic.transition.has_moments
    moving = free_symbols(symbolic.transition.mean if readable else ())

    def guesses(block: Block, kind: int, number: float) -> Iterator[float]:
        own = symbolic.parameters[symbolic.slots[block.name]] if moving else ()
        return _guesses(block.domain, (sizes if moving.isdisjoint(own) else rates)[kind], number)

    alike = [
        [one for block in space.blocks for one in guesses(block, kind, number)]
        for kind in range(len(sizes))
        for number in numbers
    ]
    choices = [np.unique(column) for column in np.transpose(alike)]
    most = _count(space)
    if math.prod(map(len, choices)) <= most:
        return list(space.free(np.array(list(itertools.product(*choices)))))
    random = np.random.default_rng(0)
    mixed = np.transpose([random.choice(own, most) for own in choices])
    scatter = SCATTER * space.maps.bounded * random.standard_normal(mixed.shape)
    return [*space.free(np.unique(alike, axis=0)), *(space.free(mixed) + scatter)]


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
    if not (symbolic.transition.has_moments and symbolic.observation.has_moments):
        return False
    means = [*symbolic.initial.mean] if symbolic.initial.has_moments else []
    means += [*symbolic.transition.mean, *symbolic.observation.mean]
    fitted = [symbolic.parameters[place] for place in space.indices]
    if symbolic.linear_gaussian:
        return is_affine(means, fitted)
    return not (symbolic.regimes or depends(means, fitted))


def _count(space: ParameterSpace) -> int:
    share = LINEAR_SHARE if has_few_tops(space) else 1
    return int(share * min(STARTS_PER_NUMBER * space.size, MOST_STARTS))


def _guesses(domain: Domain, size: float, number: float) -> Iterator[float]:
    """A matrix starts diagonal, and a covariance without correlation."""
    for interval, central in zip(domain.intervals, domain.off_diagonal, strict=True):
        yield interval.centre if central else _guess(interval, size, number)


def _guess(interval: Interval, size: float, number: float) -> float:
    """At the distance `size` from a lone bound, or else near `number`."""
    low, high = interval.low, interval.high
    if interval.bounds == 2:
        return low + (high - low) * (1 + min(max(number, -0.9), 0.98)) / 2
    if interval.bounds == 1:
        return low + size if high == math.inf else high - size
    return number
