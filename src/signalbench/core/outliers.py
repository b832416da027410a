"""A few outliers among the training rows, told apart from real spikes and heavy tails.

A value is an outlier if it is far from its neighbours, and very few others come near to being so
far. Spikes that are many, that recur at even intervals, or that an input explains are signal.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series

LONGEST_RUN = 3  # a longer run of far values is a change of level
FEWEST_VALUES = 16  # among fewer, none can be called an outlier
SEPARATION = 3.0  # an outlier is so many times further out than any that is not
DISTANCE = 5.0  # and so many times the change from row to row that one in ten exceeds
INPUT_LAGS = 8  # how long after an input's jump its effect may come
CONTEXT = 8  # an outlier is known again by its value and so many before it

Mask = NDArray[np.bool_]


def outlier_rows(series: Series) -> Mask:
    """(steps, dim): the outlying observations. It looks ahead, so give it training rows only.

    >>> values = np.sin(np.arange(100.0))[:, None]
    >>> values[40] = 500
    >>> np.argwhere(outlier_rows(Series(values, values[:, :0]))).tolist()
    [[40, 0]]
    """
    return _outlying(series.observations, series.inputs, series.calendar, range(-INPUT_LAGS, 1))


def find_outliers(series: Series) -> Array:
    """(count, CONTEXT + 1, dim + inputs), padded with NaN: the rows up to each outlier."""
    inputs = _outlying(series.inputs, series.observations, series.calendar, range(INPUT_LAGS + 1))
    outlying = np.hstack([outlier_rows(series), inputs])
    table = np.hstack([series.observations, series.inputs])
    found = np.full((outlying.sum(axis=0).max(), CONTEXT + 1, table.shape[1]), np.nan)
    for column, mask in enumerate(outlying.T):
        for number, row in enumerate(np.flatnonzero(mask)):
            count = 1 + min(CONTEXT, series.positions()[row])
            found[number, -count:, column] = table[row + 1 - count : row + 1, column]
    return found


def blanked(series: Series, outliers: Array, memory: Memory | None = None) -> Series:
    """The series with NaN where it repeats the rows up to one of the `outliers` from training.

    No row affects an earlier. A value that stays for more than `LONGEST_RUN` rows is believed.
    """
    if not len(outliers):
        return series
    table = np.hstack([series.observations, series.inputs])
    outliers = outliers.reshape(len(outliers), -1, table.shape[1])
    for rows in series.slices():
        own, length = memory or Memory(), outliers.shape[1]
        windows = sliding_window_view(own.with_past(table[rows], length - 1, np.nan), length, 0)
        found = np.zeros(table[rows].shape, bool)
        for outlier in outliers:
            at, columns = np.nonzero(table[rows] == outlier[-1])
            same = np.isclose(windows[at, columns], outlier.T[columns], 0, 0, equal_nan=True)
            found[at, columns] |= same.all(axis=1)
        run = own["run"].age(np.where(found, np.nan, 0.0))
        table[rows][found & (run <= LONGEST_RUN)] = np.nan
    observations, inputs = np.hsplit(table, [series.observations.shape[1]])
    return replace(series, observations=observations, inputs=inputs)


def _outlying(values: Array, others: Array, calendar: tuple[float, ...], offsets: range) -> Mask:
    """The far values, except where one of the `others` jumps at one of the `offsets` from them."""
    outlying = np.zeros(values.shape, bool)
    for index, column in enumerate(values.T):
        rows = _far_rows(column)
        if len(rows) and not _recur(rows, calendar):
            jumps = [row for other in others.T for row in _jumps(other)]
            explained = np.isin(rows[:, None] + offsets, jumps).any(axis=1)
            outlying[rows[~explained], index] = True
    return outlying


def _far_rows(column: Array) -> NDArray[np.intp]:
    seen = np.flatnonzero(np.isfinite(column))
    if len(seen) < FEWEST_VALUES:
        return seen[:0]
    distances = _distances(column[seen])
    changes = np.sort(np.abs(np.diff(column[seen])))[::-1]
    counts = np.arange(1, min(len(seen) // 16, 6 + len(seen) // 1000) + 1)
    order = np.argsort(-distances, kind="stable")
    # Each outlier makes two large changes, so `count` of them leave changes[2 * count].
    tame = np.maximum(distances[order[counts]], changes[2 * counts])
    usual = changes[np.maximum(len(changes) // 10, 2 * counts)]
    # Where most rows repeat the last, as in sporadic demand, only the other spikes give a scale.
    least = np.maximum(SEPARATION * tame, DISTANCE * np.where(usual > 0, usual, SEPARATION * tame))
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
