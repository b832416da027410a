"""Tell from the observations alone whether a filter has lost the signal.

A filter is lost over a stretch of rows when two things hold of its one-step predictions.

1. They keep missing by far more than the filter itself allows for. No single outlier does that.
2. They are much worse than a rule that knows no model. A filter whose model is somewhat wrong, or
   whose variances are on the wrong scale, is overconfident but still follows the observations.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.filters.angles import wrapped

MISS = 2.5  # standard deviations; a Gaussian lies further out in 1.2% of rows
# A stretch is suspect once it has EXCESS_MISSES more than this share of its rows (Page's CUSUM).
TOLERATED_SHARE = 0.2
EXCESS_MISSES = 8
WORSE = 2.0  # than repeating the previous observation, in squared error


def lost_signal(y: Array, mean: Array, variance: Array, periods: Sequence[float] = ()) -> str:
    """Where the filter lost the signal, or nothing if it did not.

    `mean` and `variance` are those of each row of `y` given the rows before it, and all three are
    (steps, observed). `periods` has each column's full turn if it is an angle, and otherwise 0.
    """
    periods = periods if len(periods) else [0] * y.shape[1]
    with np.errstate(all="ignore"):
        columns = map(_lost_rows, y.T, mean.T, variance.T, periods)
        found = [rows for rows in columns if rows]
    if not found:
        return ""
    first, last = min(found)
    return (
        f"the filter lost the signal at row {first}: until row {last} its predictions keep missing "
        "the observations by far more than it allows for, and a rule with no model does better"
    )


def impossible_row(log_densities: Array) -> str:
    """The first row that the filter had ruled out, or nothing."""
    if log_densities.min() > -np.inf:
        return ""
    row = np.argmin(log_densities > -np.inf) + 1
    return f"row {row} is impossible under the model; check the model and that value"


def _lost_rows(y: Array, mean: Array, variance: Array, period: float) -> tuple[int, int] | None:
    """The first and last row of the earliest stretch in which one component is lost."""
    errors, missing = wrapped(y - mean, period) ** 2, np.isnan(y)
    misses = np.flatnonzero(~((errors <= MISS**2 * variance) | missing))
    places = misses - np.searchsorted(np.flatnonzero(missing), misses)  # among the rows seen
    stretches = list(_suspect_stretches(places))
    seen = np.flatnonzero(~missing) if stretches else misses
    for first, last in stretches:
        rows = seen[first : last + 1]
        changes = wrapped(np.diff(y[seen[max(first - 1, 0) : last + 1]]), period)
        worse = not errors[rows].mean() <= WORSE * np.mean(changes**2)
        if worse or (not period and _stuck(y[rows], mean[rows], variance[rows])):
            return rows[0] + 1, rows[-1] + 1
    return None


def _suspect_stretches(rows: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
    """Given the rows missed, each runs from one to the later one where their excess peaks."""
    if len(rows) <= EXCESS_MISSES:
        return
    walk = np.arange(len(rows)) - TOLERATED_SHARE * rows
    rise = walk - np.minimum.accumulate(walk)
    needed = EXCESS_MISSES - (1 - TOLERATED_SHARE)  # the first miss is not part of the rise
    if rise.max() < needed:
        return
    starts = np.flatnonzero(rise == 0)
    ends = np.append(starts[1:], len(rows))
    high = np.maximum.reduceat(rise, starts) >= needed
    for start, end in zip(starts[high], ends[high], strict=True):
        yield rows[start], rows[start + rise[start:end].argmax()]


def _stuck(values: Array, predicted: Array, claimed: Array) -> bool:
    """Whether the filter is sure of a wrong constant.

    On a series that jumps about, even that can be nearer than the previous observation.
    """
    error, spread = np.mean((values - predicted) ** 2), values.var()
    return bool(
        predicted.var() < 0.01 * spread and error > 1.25 * spread and error > 100 * claimed.mean()
    )
