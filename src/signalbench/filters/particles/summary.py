"""Room for what quantiles.h finds of each row."""

import ctypes
from collections.abc import Sequence

import numpy as np

from signalbench.core.beliefs import Belief


class Summary(ctypes.Structure):
    """Mirrors `Summary` in quantiles.h, and owns its arrays. The levels may be none."""

    _fields_ = (
        ("count", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in ("levels", "mean", "variance", "quantiles")),
    )

    def __init__(self, steps: int, size: int, levels: Sequence[float]) -> None:
        self._moments = np.empty((2, steps, size))
        self._quantiles = np.empty((steps, size, len(levels)))
        self._arrays = np.array(levels, float), *self._moments, self._quantiles
        super().__init__(len(levels), *(array.ctypes.data for array in self._arrays))

    def belief(self) -> Belief:
        mean, variance = self._moments
        if not self._quantiles.size:
            return Belief(mean, variance)
        return Belief.of_quantiles(mean, variance, self._quantiles)
