"""What a learning rule is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Examples:
    """One example for each row of a series, in order."""

    windows: Tensor  # (steps, taps, inputs): all that the estimate of the row may see
    targets: Tensor  # (steps, outputs); NaN where missing
    delay: int  # the target of row t may be learned from before estimating row t + delay
    starts: tuple[int, ...] = (0,)  # the first row of each independent sequence

    @classmethod
    def of(cls, sequences: Sequence[Self]) -> Self:
        if len(sequences) == 1:  # whose windows can stay a view of its rows
            return sequences[0]
        return cls(
            torch.cat([one.windows for one in sequences]),
            torch.cat([one.targets for one in sequences]),
            sequences[0].delay,
            tuple(accumulate(map(len, sequences[:-1]), initial=0)),
        )

    @classmethod
    def of_streams(cls, windows: Tensor, targets: Tensor, delay: int) -> Self:
        """From (steps, streams, taps, inputs), and targets with as many first rows."""
        steps, streams = windows.shape[:2]
        parts = windows, targets.reshape(steps, streams, -1)
        windows, targets = (part.transpose(0, 1).flatten(0, 1) for part in parts)
        return cls(windows, targets, delay, tuple(range(0, steps * streams, steps)))

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice) -> Self:
        first, stop, _ = rows.indices(len(self))
        starts = (0, *(start - first for start in self.starts if first < start < stop))
        return replace(self, windows=self.windows[rows], targets=self.targets[rows], starts=starts)

    def to(self, device: torch.device) -> Self:
        return replace(self, windows=self.windows.to(device), targets=self.targets.to(device))

    def usable_rows(self) -> Tensor:
        """Those with a target."""
        return (~self.targets.isnan()).any(dim=1).nonzero()[:, 0]

    def bounds(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Where the sequence of each row starts, and where it stops."""
        following = torch.searchsorted(self._edges, rows, right=True)
        return self._edges[following - 1], self._edges[following]

    def cuts(self, length: int) -> Tensor:
        """Every row that is a multiple of `length` rows into its sequence."""
        ends = pairwise(self._edges.tolist())
        return torch.cat([torch.arange(start, stop, length) for start, stop in ends])

    def segments(self, firsts: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Windows and targets of `length` rows from each of `firsts`, along a new first axis.

        Rows past the end of a segment's own sequence have no target.
        """
        rows = firsts[:, None] + torch.arange(length)
        inside = rows.minimum(self.bounds(firsts)[1][:, None] - 1)
        outside = (rows != inside)[..., None].to(self.targets.device)
        return self.windows[inside], self.targets[inside].masked_fill(outside, torch.nan)

    @cached_property
    def _edges(self) -> Tensor:
        return torch.tensor([*self.starts, len(self)])
