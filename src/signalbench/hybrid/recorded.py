"""The sequences that a model is learned from, with whatever is known of their states."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.filters.angles import wrapped
from signalbench.models.base import Model
from signalbench.models.problem import Problem, problem_of

Mask = NDArray[np.bool_]

TURNS = (2 * np.pi, 360.0)
STRETCHES = 6  # into which the rows are cut, where whole sequences make uneven folds
UNEVEN = 0.2  # beyond a half of the rows


def stretches(count: int, most: int) -> Mask:
    """About the `most` of so many rows, in stretches of 64 that are evenly spread."""
    blocks, share = np.arange(count) // 64, min(most / max(count, 1), 1)
    return np.ceil((blocks + 1) * share) > np.ceil(blocks * share)


@dataclass(frozen=True, eq=False)
class Recorded:
    """Every row is filtered, but only those that are `counted` are learned from."""

    series: Series
    states: Array | None = None  # (rows, states), with NaN where unknown
    seed: int = 0
    held_out: Mask | None = None

    @cached_property
    def counted(self) -> Mask:
        return np.full(len(self.series), True) if self.held_out is None else ~self.held_out

    @cached_property
    def known(self) -> list[int]:
        """The states that have any truth."""
        if self.states is None:
            return []
        return np.flatnonzero(np.isfinite(self.states).any(axis=0)).tolist()

    @cached_property
    def dt(self) -> Array:
        """The time since the last row. A sequence's first row has none."""
        times = self.series.times
        gaps = np.ones(len(self.series)) if times is None else np.diff(times, prepend=0.0)
        return np.where(self.series.positions() > 0, gaps, np.nan)

    @cached_property
    def usual_dt(self) -> float:
        steps = self.dt[self.dt > 0]
        return float(np.median(steps)) if len(steps) else 1.0

    def periods_of(self, values: Array) -> Array:
        """A full turn for each column that spans about one, and jumps by it; and otherwise 0."""
        periods, follows = np.zeros(values.shape[1]), self.series.positions() > 0
        for i, column in enumerate(values.T):
            seen = np.isfinite(column)
            steps = np.diff(column[seen])[follows[seen][1:]]
            for turn in TURNS:
                jumps = wrapped(steps[np.abs(steps) > turn / 2], turn)
                small = len(jumps) and np.mean(jumps**2) < (turn / 6) ** 2
                if small and 0.85 < np.ptp(column[seen]) / turn < 1.001:
                    periods[i] = turn
        return periods

    def problems(self, model: Model) -> list[Problem]:
        return [problem_of(model, one) for one in self.series.sequences()]

    def leading(self, rows: int) -> Recorded:
        """The first rows: of each sequence in equal numbers, or if those are short, of them all."""
        count = len(self.series.starts)
        if len(self.series) <= rows:
            return self
        kept = self.series.positions() < max(rows // count, rows // 8)
        kept &= np.cumsum(kept) <= rows
        pairs = zip(self.series.sequences(), self.series.slices(), strict=True)
        series = Series.of([one[: kept[own].sum()] for one, own in pairs if kept[own].any()])
        states = None if self.states is None else self.states[kept]
        held_out = None if self.held_out is None else self.held_out[kept]
        return Recorded(series, states, self.seed, held_out)

    def unseen_firsts(self) -> Recorded:
        """The first row of each sequence, with its truth but without its readings."""
        series = Series.of([one[:1] for one in self.series.sequences()])
        states = self.states if self.states is None else self.states[list(self.series.starts)]
        return Recorded(replace(series, observations=series.observations * np.nan), states)

    def folds(self, judged: int) -> list[Recorded]:
        """Two, each of which holds out every other sequence, or if that is uneven, stretch.

        A lone sequence's first `judged` rows have stretches of both.
        """
        assert self.states is not None
        with_truth = np.isfinite(self.states).sum(axis=1) > 0
        numbers = np.searchsorted(self.series.starts, np.arange(len(self.series)), "right")
        numbers = np.searchsorted(np.unique(numbers[with_truth]), numbers)
        if abs(np.mean(numbers[with_truth] % 2) - 0.5) > UNEVEN:
            numbers = STRETCHES * np.cumsum(with_truth) // (with_truth[:judged].sum() + 1)
        return [replace(self, held_out=numbers % 2 == side) for side in (0, 1)]
