"""Observations in time: one sequence, or several independent ones laid end to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from signalbench.core.arrays import Array


@dataclass(frozen=True)
class Series:
    """Observations, with what is known about each row in advance."""

    observations: Array  # (steps, dim); NaN is missing
    inputs: Array  # (steps, count), often (steps, 0); row t is known when estimating row t
    times: Array | None = None  # (steps,), where the rows are not simply one step apart
    starts: tuple[int, ...] = (0,)  # the first row of each sequence; no row depends on another's
    calendar: tuple[float, ...] = ()  # the periods in rows that its dates suggest: 24 and 168, say
    first_scored: int = 0  # earlier rows are only history, which no flag should judge
    epoch: float | None = None  # of dated rows without gaps, the first one's steps since 1970

    @classmethod
    def of(cls, sequences: Sequence[Series]) -> Series:
        """One series that holds them all."""
        times = [one.times for one in sequences if one.times is not None]
        return cls(
            np.concatenate([one.observations for one in sequences]),
            np.concatenate([one.inputs for one in sequences]),
            np.concatenate(times) if times else None,
            tuple(accumulate(map(len, sequences[:-1]), initial=0)),
            sequences[0].calendar,
        )

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice) -> Series:
        first, stop, _ = rows.indices(len(self))
        return replace(
            self,
            observations=self.observations[rows],
            inputs=self.inputs[rows],
            times=None if self.times is None else self.times[rows],
            starts=(0, *(start - first for start in self.starts if first < start < stop)),
            first_scored=max(self.first_scored - first, 0),
            epoch=None if self.epoch is None else self.epoch + first,
        )

    def slices(self) -> list[slice]:
        """The rows of each sequence."""
        return [slice(*ends) for ends in pairwise((*self.starts, len(self)))]

    def sequences(self) -> list[Series]:
        return [self[rows] for rows in self.slices()]

    def positions(self) -> np.ndarray:
        """Each row's index within its own sequence."""
        lengths = np.diff([*self.starts, len(self)])
        return np.arange(len(self)) - np.repeat(self.starts, lengths)

    def followed_by(self, later: Series) -> Series:
        """With its last sequence continued by those rows."""
        return replace(Series.of([self, later]), starts=self.starts, epoch=self.epoch)
