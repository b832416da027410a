"""Pool the output of many filters without keeping it all."""

import math
from collections.abc import Iterable

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief


class PathSummary:
    """The mean, variance and central 95% band, row by row, of `total` paths that come in groups.

    The band is exact: it needs only the most extreme 2.5% of the paths on either side.
    """

    def __init__(self, steps: int, states: int, total: int) -> None:
        self._count, self._held, self._tail = 0, 0, math.ceil(0.025 * total)
        self._mean, self._squares = np.zeros((2, steps, states))
        self._extremes = np.empty((steps, states, 4 * self._tail))  # half is room for newcomers

    def add(self, group: Iterable[tuple[slice, Array]]) -> None:
        """Take one group, as stretches (rows, states, paths) that together cover every row."""
        before, held = self._count, self._held
        for rows, paths in group:
            self._count = before + paths.shape[-1]
            share = paths.shape[-1] / self._count
            # Chan's update, which keeps its precision on a series far from zero.
            shift = paths.mean(axis=-1) - self._mean[rows]
            self._mean[rows] += share * shift
            self._squares[rows] += paths.var(axis=-1) * paths.shape[-1] + before * share * shift**2
            self._held = self._hold(self._extremes[rows], held, paths)

    def _hold(self, pool: Array, held: int, paths: Array) -> int:
        """Add to the `held` values in `pool`, dropping the middle ones whenever it is full."""
        tail = self._tail
        while paths.size:
            if held == 4 * tail:
                pool.sort(axis=-1)
                pool[..., tail : 2 * tail], held = pool[..., -tail:], 2 * tail
            taken, paths = np.split(paths, [4 * tail - held], axis=-1)
            pool[..., held : held + taken.shape[-1]] = taken
            held += taken.shape[-1]
        return held

    def moments(self) -> Belief:
        kept = self._extremes[..., : self._held]
        kept.sort(axis=-1)
        lower, upper = kept[..., self._tail - 1].copy(), kept[..., -self._tail].copy()
        variance = self._squares / max(self._count - 1, 1)
        rows = np.flatnonzero((lower == upper).all(axis=1)) + 1
        fault = (
            f"the smoothed paths collapsed onto one particle at row {rows[-1]}" if len(rows) else ""
        )
        return Belief(self._mean, variance, lower, upper, fault)


class Mixture:
    """An even mixture of beliefs, each given as its mean, variance, lower and upper limit."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, part: Array) -> None:
        if not self._count:
            self._origin, self._sums = part[0], np.zeros((5, *part[0].shape))
        self._count += 1
        shift = part[0] - self._origin
        self._sums += [shift, shift**2, part[1], part[2] - part[0], part[3] - part[0]]

    def moments(self, unreliable: str = "") -> Belief:
        """Exact moments. The band is the parts' average, widened for the spread of their means."""
        shift, square, within, below, above = self._sums / self._count
        mean, between = self._origin + shift, np.maximum(square - shift**2, 0)
        widening = np.sqrt(
            1 + np.divide(between, within, out=np.zeros_like(mean), where=within > 0)
        )
        lower, upper = mean + widening * below, mean + widening * above
        return Belief(mean, within + between, lower, upper, unreliable)
