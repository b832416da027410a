"""The probabilities of a state's discrete components, from particles or from paths."""

import itertools
import math

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.tracing import SymbolicModel

MOST_REGIMES = 4096


class Regimes:
    """Every combination of the components that take a few whole values. There may be none."""

    def __init__(self, symbolic: SymbolicModel) -> None:
        bounds = {
            j: support.numeric()
            for j, support in enumerate(symbolic.state_support)
            if support.discrete and np.isfinite(support.numeric()).all()
        }
        ranges = {
            j: range(math.ceil(low), math.floor(high) + 1) for j, (low, high) in bounds.items()
        }
        self._ranges = ranges if 1 < math.prod(map(len, ranges.values())) <= MOST_REGIMES else {}
        self.count = math.prod(map(len, self._ranges.values()))

    @property
    def values(self) -> Array | None:
        """(regimes, discrete components)"""
        if not self._ranges:
            return None
        return np.array(list(itertools.product(*self._ranges.values())), float)

    def probabilities(self, x: Array, weights: Array | None = None) -> Array:
        """Of each regime, among the (states, count) particles `x`."""
        index = np.zeros(x.shape[1])
        for j, values in self._ranges.items():
            index = index * len(values) + (x[j] - values.start)
        # A particle whose state is NaN has no weight.
        totals = np.bincount(np.nan_to_num(index).astype(int), weights, self.count)
        return totals / totals.sum()
