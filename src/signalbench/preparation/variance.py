"""The variance of a network's errors, in its own units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.gaps import delayed, discounted_sum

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

    def variances(self, squares: Array, delay: int) -> Array:
        """For each row, from the squared errors up to `delay` rows before it."""
        known = ~np.isnan(squares)
        moves = self.gain * discounted_sum(np.append(0, squares[known] - self.usual), 1 - self.gain)
        return self.usual + self.share * delayed(moves[np.cumsum(known)], delay)


# For a network with no errors to go by yet.
UNTRAINED = VarianceModel(usual=1.0, share=1 - 1e-9)
