"""Tell from the readings alone whether a network has lost the signal.

One that predicts the observations is judged by its errors, as a filter is. One that estimates
states never sees its errors. It is lost when it keeps reading what it never met in training.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.filters import divergence

TAIL, MARGIN = 1e-4, 0.25  # the share of training rows past each end of a range, and its widening
# In Page's (1954) cumulative sum a row counts for -1, and one outside the range for OUTSIDE_WORTH
# more. As in watch.h, that passes SUSPECT with 8 such rows more than a fifth of a stretch.
OUTSIDE_WORTH, SUSPECT = 5, 32


@dataclass(frozen=True)
class Familiar:
    """The range of each of the `Encoded.news` in training, with a margin."""

    low: Array
    high: Array

    @classmethod
    def fit(cls, news: Array, sites: int) -> Self:
        """Like sites share their range."""
        alike = news.reshape(-1, news.shape[1] // sites)
        low, high = np.tile(np.quantile(np.nan_to_num(alike), [TAIL, 1 - TAIL], axis=0), sites)
        margin = np.where(high > low, MARGIN * (high - low), np.inf)
        return cls(low - margin, high + margin)

    def watch(self, news: Array, memory: Memory) -> None:
        rows, outside = memory.rows(len(news)), (news < self.low) | (news > self.high)
        sums = memory.kept.get("sums", 0) + (OUTSIDE_WORTH * outside - ~np.isnan(news)).cumsum(0)
        sums = sums - np.minimum.accumulate(sums.clip(max=0))
        lost = rows[(sums > SUSPECT).any(axis=1)] + 1
        memory.kept["sums"] = sums[-1]
        memory.kept["lost"] = np.array(memory.kept.get("lost") or (lost[0] if len(lost) else 0))


def watch_errors(y: Array, belief: Belief, horizon: int, memory: Memory) -> None:
    """Of every `horizon`-th row, so that errors do not overlap and a naive rule is as far back."""
    assert belief.variance is not None
    rows, watches = memory.rows(len(y)), np.zeros((y.shape[1], divergence.WATCH_SIZE))
    watches = memory.kept["watches"] = np.array(memory.kept.get("watches", watches))
    spaced = np.where(rows[:, None] % horizon, np.nan, y)
    divergence.watch(watches, rows[0], spaced, belief.mean, belief.variance)


def verdict(memory: Memory) -> str:
    """Why the rows that were watched with this memory cannot be trusted, or nothing."""
    if row := memory.kept.get("lost"):
        return (
            f"the network lost the signal by row {row}: its readings keep falling far outside what "
            "it was trained on; train it on rows like these"
        )
    found = divergence.verdict(memory.kept["watches"]) if "watches" in memory.kept else ""
    return found.replace("the filter", "the network")
