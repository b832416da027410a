"""The direction task: whether a prediction says that the series will drop, stay or rise."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from signalbench.core.arrays import Array
from signalbench.data.split import Split
from signalbench.measures.statistics import ALPHA

MOVES = ("drop", "stay", "rise")
Confusion = NDArray[np.int64]  # (3, 3) counts: what happened by row, what was predicted by column


def confusion(split: Split, predicted: Array, horizon: int, band: Array) -> Confusion:
    """Moves are from the last row that a prediction saw, and count only where both ends exist."""
    observed = split.test.observations
    rows = np.flatnonzero(split.test.positions() >= max(split.first_scored, horizon))
    before = observed[rows - horizon]
    known = ~np.isnan(observed[rows] - before)
    # In binary, 20.3 - 20.2 is more than 0.1.
    steady = band + 4 * np.spacing(np.abs(before) + band)

    def moves(values: Array) -> NDArray[np.int64]:
        change = values[rows] - before
        return (1 + (change > steady) - (change < -steady))[known]

    return np.bincount(3 * moves(observed) + moves(predicted), minlength=9).reshape(3, 3)


def accuracy(counts: Confusion) -> float:
    return float(counts.trace() / counts.sum())


def majority(counts: Confusion) -> tuple[str, float]:
    """The commonest move in the scored rows and its share: the best of the constant answers."""
    happened = counts.sum(axis=1)
    return MOVES[happened.argmax()], float(happened.max() / happened.sum())


def beats_majority(
    counts: Confusion, horizon: int, among: int = 1
) -> Literal["yes", "unclear", "no"]:
    """McNemar's exact test, on the rows where just one of the two is right.

    The method may be the best `among` so many. Moves over a `horizon` of several rows overlap, so
    that many count as one.
    """
    commonest = counts.sum(axis=1).argmax()
    both = counts[commonest, commonest]
    won, lost = counts.trace() - both, counts[commonest].sum() - both
    if won <= lost:
        return "no"
    chance = special.betainc(won / horizon, lost / horizon + 1, 0.5)
    return "yes" if chance < ALPHA / 2 / among else "unclear"
