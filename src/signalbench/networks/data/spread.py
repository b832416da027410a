"""The predictive variance: that of held-out errors, moved by recent errors where that helps."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.signal import lfilter

from signalbench.core.arrays import Array
from signalbench.networks.data.scaling import delayed

FEWEST_ERRORS = 50  # fewer held-out ones may be small by luck, so earlier rows count too
SHARES, GAINS = (0.5, 0.75, 0.9, 0.97), (0.02, 0.05, 0.1, 0.2, 0.4)
EVIDENCE = 12.0  # the rise in twice the log-likelihood that a moving variance has to show


@dataclass(frozen=True)
class Spread:
    """(1 - share) x usual + share x a running mean of past squared errors, as in GARCH(1, 1)."""

    usual: float
    share: float = 0.0
    gain: float = 0.02

    @classmethod
    def fit(cls, squares: Array, held_out: int, may_move: bool) -> Self:
        """From squared errors, NaN where unknown. The last `held_out` are out of sample."""
        count = int(np.count_nonzero(~np.isnan(squares[-held_out:]))) or 1
        squares = np.maximum(squares[~np.isnan(squares)], 1e-14)
        if not len(squares):
            return cls(1.0)
        best = steady = cls(float(squares.mean()))
        if may_move:
            moving = (cls(steady.usual, *pair) for pair in product(SHARES, GAINS))
            best = min(moving, key=lambda spread: spread._deviance(squares))
            if best._deviance(squares) > steady._deviance(squares) - EVIDENCE:
                best = steady
        usual = max(squares[-count:].mean(), squares[-max(count, FEWEST_ERRORS) :].mean())
        return cls(float(usual), best.share, best.gain)

    def variances(self, squares: Array, delay: int) -> Array:
        """For each row, from the squared errors up to `delay` rows before it."""
        known = ~np.isnan(squares)
        moves = lfilter([self.gain], [1, self.gain - 1], np.append(0, squares[known] - self.usual))
        return self.usual + self.share * delayed(moves[np.cumsum(known)], delay)

    def _deviance(self, squares: Array) -> float:
        variances = self.variances(squares, 1)
        return float(np.sum(np.log(variances) + squares / variances))


# For a network with no errors to go by yet.
UNTRAINED = Spread(usual=1.0, share=1 - 1e-9)
