"""Room for many Gaussians, which C fills; see track.h."""

from typing import Any

import numpy as np

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.errors import InputError

MOST_ENTRIES = 5 * limits.SERIES_VALUES  # of the covariances of one pass: 4 GB
FULL = -1


class Track:
    """Those whose covariance has settled share one factor. Memory is taken as it is written.

    So many numbers `beside` them share the allocation. The C library keeps one large block for the
    next pass, where it would hand several back to the system, at a cost greater than a small pass.
    """

    def __init__(self, count: int, states: int, beside: int = 0) -> None:
        self._count, self._states = count, states
        self._factors = 2 + count * (1 + states)  # where they begin
        capacity = min(count, MOST_ENTRIES // states**2)
        whole = np.empty(beside + self._factors + capacity * states**2)
        self.beside = whole[:beside]
        self.block: np.ndarray = whole[beside:].view(np.int64)
        self.block[:2] = count, capacity

    def means(self) -> Array:
        """(steps, states), which leaves out that of x_0."""
        rows = self.block[2 + self._count : self._factors].view(float)
        return rows.reshape(-1, self._states)[1:].copy()

    def __getstate__(self) -> dict[str, Any]:
        """Without the room that was never used."""
        used = 1 + self.block[2 : 2 + self._count].max()
        return vars(self) | {
            "beside": None,
            "block": self.block[: self._factors + used * self._states**2],
        }


def too_large(count: int, states: int, remedy: str) -> InputError:
    return InputError(f"{count:,} covariances of {states} states would not fit in 4 GB; {remedy}")
