"""The variance of a network's errors, in its own units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory

FEWEST_ERRORS = 50  # fewer held-out ones may be small by luck, so earlier rows count too


@dataclass(frozen=True)
class VarianceModel:
    """(1 - share) x usual + share x a running mean of past squared errors, as in GARCH(1, 1)."""

    usual: float
    share: float = 0.0
    gain: float = 0.02

    @classmethod
    def fit(cls, squares: Array, held_out: int) -> Self:
        """A constant, from squared errors that are NaN where unknown. The last are held out."""
        count = int(np.count_nonzero(~np.isnan(squares[-held_out:]))) or 1
        squares = np.maximum(squares[~np.isnan(squares)], 1e-14)
        if not len(squares):
            return cls(1.0)
        return cls(
            float(max(squares[-count:].mean(), squares[-max(count, FEWEST_ERRORS) :].mean()))
        )

    def variances(self, squares: Array, delay: int, memory: Memory) -> Array:
        """For each row, from the squared errors up to `delay` rows before it."""
        if not self.share:
            return np.full(len(squares), self.usual)
        known, moves = ~np.isnan(squares), squares - self.usual
        moves[known] = self.gain * memory["sum"].discounted_sum(moves[known], 1 - self.gain)
        return self.usual + self.share * memory["last"].carry_forward(moves, 0.0, delay)


# For a network with no errors to go by yet.
UNTRAINED = VarianceModel(usual=1.0, share=1 - 1e-9)


def variance_power(squares: Array, variances: Array) -> float:
    """The power of a head's variances, from 0 to 1, that makes these squared errors likeliest."""
    known = ~np.isnan(squares)
    counts = np.maximum(known.sum(axis=0), 1)

    def deviance(power: float) -> float:
        factors = np.nansum(squares / variances**power, axis=0) / counts
        return float(counts @ np.log(factors + 1e-14) + power * np.log(variances[known]).sum())

    return min(np.linspace(0, 1, 11).tolist(), key=deviance)
