"""A few wild values among the training rows, told apart from real spikes and heavy tails.

A value is wild if it is far from its neighbours, and very few others come near to being so far.
Spikes that are many, that recur at even intervals, or that an input explains are signal.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.series import Series

LONGEST_RUN = 3  # a longer run of far values is a change of level
FEWEST_VALUES = 16  # among fewer, none can be called wild
SEPARATION = 3.0  # a wild value is so many times further out than any that is not
DISTANCE = 5.0  # and so many times the change from row to row that one in ten exceeds
INPUT_LAGS = 8  # how long after an input's jump its effect may come

Mask = NDArray[np.bool_]


def wild_rows(series: Series) -> Mask:
    """(steps, dim): which observations are wild. It looks ahead, so give it training rows only.

    >>> values = np.sin(np.arange(100.0))[:, None]
    >>> values[40] = 500
    >>> np.argwhere(wild_rows(Series(values, values[:, :0]))).tolist()
    [[40, 0]]
    """
    return _wild(series.observations, series.inputs, series.calendar, range(-INPUT_LAGS, 1))


def wild_values(series: Series) -> Array:
    """(count, dim + inputs), padded with NaN: the wild observations and inputs, for `blanked`."""
    inputs = _wild(series.inputs, series.observations, series.calendar, range(INPUT_LAGS + 1))
    wild = np.hstack([wild_rows(series), inputs])
    table = np.where(wild, np.hstack([series.observations, series.inputs]), np.nan)
    return np.sort(table, axis=0)[: wild.sum(axis=0).max()]


def blanked(series: Series, wild: Array) -> Series:
    """The series with NaN for the `wild_values` of a training series. No row affects an earlier.

    This serves the training rows and any history that repeats them. A value that stays for more
    than `LONGEST_RUN` rows is believed from then on.
    """
    if not len(wild):
        return series
    table = np.hstack([series.observations, series.inputs])
    rows = np.arange(len(table))
    for column, values in zip(table.T, wild.T, strict=True):
        found = np.isin(column, values)
        run = rows - np.maximum.accumulate(np.where(found, -1, rows))
        column[found & (run <= LONGEST_RUN)] = np.nan
    observations, inputs = np.hsplit(table, [series.observations.shape[1]])
    return replace(series, observations=observations, inputs=inputs)


def _wild(values: Array, others: Array, calendar: tuple[float, ...], offsets: range) -> Mask:
    """The far values, except where one of the `others` jumps at one of the `offsets` from them."""
    wild = np.zeros(values.shape, bool)
    for index, column in enumerate(values.T):
        rows = _far_rows(column)
        if len(rows) and not _recur(rows, calendar):
            jumps = [row for other in others.T for row in _jumps(other)]
            explained = np.isin(rows[:, None] + offsets, jumps).any(axis=1)
            wild[rows[~explained], index] = True
    return wild


def _far_rows(column: Array) -> NDArray[np.intp]:
    seen = np.flatnonzero(np.isfinite(column))
    if len(seen) < FEWEST_VALUES:
        return seen[:0]
    distances = _distances(column[seen])
    changes = np.sort(np.abs(np.diff(column[seen])))[::-1]
    counts = np.arange(1, min(len(seen) // 16, 6 + len(seen) // 1000) + 1)
    order = np.argsort(-distances, kind="stable")
    # Each wild value makes two large changes, so `count` of them leave changes[2 * count].
    tame = np.maximum(distances[order[counts]], changes[2 * counts])
    usual = changes[np.maximum(len(changes) // 10, 2 * counts)]
    least = np.maximum(SEPARATION * tame, DISTANCE * usual)
    # Where nothing else moves, the spikes are all the signal that there is.
    apart = (distances[order[counts - 1]] > least) & (tame > 0)
    far = np.sort(order[: counts[apart].max(initial=0)])
    if len(seen) - 1 in far and len(seen) - 2 in far:  # a new level may have begun
        far = far[far < len(seen) - LONGEST_RUN]
    return seen[far]


def _distances(values: Array) -> Array:
    """From the median of each value's neighbourhood."""
    medians = np.median(sliding_window_view(values, 2 * LONGEST_RUN + 1), axis=1)
    return np.abs(values - np.pad(medians, LONGEST_RUN, mode="edge"))


def _jumps(column: Array) -> NDArray[np.intp]:
    """The rows that stand out at all, as those of a rare promotion do."""
    seen = np.flatnonzero(np.isfinite(column))
    if len(seen) < FEWEST_VALUES:
        return seen[:0]
    usual = np.quantile(np.abs(np.diff(column[seen])), 0.75)
    return seen[_distances(column[seen]) > DISTANCE * usual]


def _recur(rows: NDArray[np.intp], calendar: tuple[float, ...]) -> bool:
    """Whether the runs of these rows come at even intervals, as a yearly holiday does."""
    intervals = np.diff(rows[np.diff(rows, prepend=-2) > 1])
    if len(intervals) == 1:
        return any(abs(intervals[0] - period) < 1 for period in calendar)
    return len(intervals) > 1 and np.ptp(intervals) <= intervals.min() // 50
