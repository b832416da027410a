"""Summarise the smoothed paths of many filters, without keeping them all."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.angles import wrapped

Stretches = Iterable[tuple[slice, Array]]  # (rows, states, paths), which together cover every row


class PathSummary:
    """The mean, variance and central 95% band, row by row, of `total` paths that come in groups.

    The band is exact: it needs only the most extreme 2.5% of the paths on either side. A state
    whose entry in `periods` is not 0 is an angle, with that full turn.
    """

    def __init__(self, steps: int, states: int, total: int, periods: Sequence[float] = ()) -> None:
        self._count, self._held, self._tail = 0, 0, math.ceil(0.025 * total)
        self._mean, self._squares = np.zeros((2, steps, states))
        self._extremes = np.empty((steps, states, 4 * self._tail))  # half is room for newcomers
        self._angles = [(j, period) for j, period in enumerate(periods) if period]

    def add(self, group: Stretches) -> None:
        """Take one group of paths, whose arrays it overwrites."""
        before, held = self._count, self._held
        for rows, paths in group:
            count = paths.shape[-1]
            self._count = before + count
            for j, period in self._angles:
                centre = self._mean[rows, j, None] if before else _direction(paths[:, j], period)
                paths[:, j] = centre + wrapped(paths[:, j] - centre, period)
            self._held = self._hold(self._extremes[rows], held, paths)
            # Chan's update, which keeps its precision on a series far from zero.
            mean = paths.mean(axis=-1)
            paths -= mean[..., None]
            shift, share = mean - self._mean[rows], count / self._count
            self._mean[rows] += share * shift
            self._squares[rows] += np.vecdot(paths, paths) + before * share * shift**2

    def belief(self) -> Belief:
        kept = self._extremes[..., : self._held]
        kept.sort(axis=-1)
        lower, upper = kept[..., self._tail - 1].copy(), kept[..., -self._tail].copy()
        return Belief(self._mean, self._squares / max(self._count - 1, 1), lower, upper)

    def _hold(self, pool: Array, held: int, paths: Array) -> int:
        """Add to the `held` values in `pool`, dropping the middle ones whenever it is full."""
        tail = self._tail
        if paths.shape[-1] > 2 * tail:
            paths.sort(axis=-1)
            paths = np.concatenate([paths[..., :tail], paths[..., -tail:]], axis=-1)
        if held + paths.shape[-1] > 4 * tail:
            pool[..., :held].sort(axis=-1)
            pool[..., tail : 2 * tail], held = pool[..., held - tail : held], 2 * tail
        pool[..., held : held + paths.shape[-1]] = paths
        return held + paths.shape[-1]


def _direction(angles: Array, period: float) -> Array:
    """The mean direction along the last axis, on the same turn as the first angle."""
    radians = (angles - angles[..., :1]) * (2 * np.pi / period)
    mean = np.arctan2(np.sin(radians).sum(axis=-1), np.cos(radians).sum(axis=-1))
    return angles[..., :1] + mean[..., None] * (period / (2 * np.pi))
