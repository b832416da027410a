"""Lags and missing values. Arrays are (steps, dim), with NaN where missing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.series import Series


def shifted(values: Array, lag: int) -> Array:
    """Row t holds row t - lag, or the nearest one at either end."""
    return values[np.clip(np.arange(len(values)) - lag, 0, len(values) - 1)]


def delayed(values: Array, lag: int, first: float | Array = 0.0) -> Array:
    """Row t holds row t - lag, or `first` where that is before the start."""
    head = np.full((min(lag, len(values)), *values.shape[1:]), first)
    return np.concatenate([head, values[: len(values) - len(head)]])


def past(column: Array, lags: int, first: float = 0.0) -> Array:
    """A view, (steps, lags): row t holds values t - 1, t - 2, ..., and `first` before the start."""
    return sliding_window_view(np.concatenate([np.full(lags, first), column]), lags)[:-1, ::-1]


def changes(series: Series, lag: int) -> Array:
    """Each row's observations less those `lag` rows earlier in its sequence, or NaN."""
    values = series.observations
    return np.where(series.positions()[:, None] >= lag, values - shifted(values, lag), np.nan)


def cycles(column: Array, period: int) -> Array:
    """A row for each cycle and a column for each phase, with NaN after the end."""
    return np.append(column, np.full(-len(column) % period, np.nan)).reshape(-1, period)


def discounted_sum(values: Array, discount: float) -> Array:
    """Row t holds the sum over k of row t - k times discount ** k. No value may be missing."""
    # By doubling, since importing scipy.signal takes longer than a small comparison's methods.
    if discount == 1:
        return np.cumsum(values, axis=0, dtype=float)
    sums, lag = np.array(values, float), 1
    while lag < len(sums) and (weight := discount**lag):
        sums[lag:] += weight * sums[:-lag]
        lag *= 2
    return sums


def interpolated(column: Array) -> Array:
    """With straight lines across its gaps. They look ahead, so this is for fitting alone."""
    seen = np.flatnonzero(np.isfinite(column))
    return np.interp(np.arange(len(column)), seen, column[seen])


def latest_row(values: Array, lag: int = 0) -> NDArray[np.intp]:
    """For each row t and column, the last row up to t - lag that has a value, or -1."""
    rows = np.arange(len(values))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(values), -1, rows), axis=0)
    return np.concatenate([np.full((lag, values.shape[1]), -1), latest])[: len(values)]


def carry_forward(values: Array, default: Array, lag: int = 0) -> Array:
    """The last value up to row t - lag, or `default` where there is none yet."""
    latest = latest_row(values, lag)
    return np.where(latest < 0, default, np.take_along_axis(values, latest, axis=0))


def age(values: Array, lag: int = 0) -> NDArray[np.intp]:
    """How many rows before t the value from `carry_forward` was seen."""
    return np.maximum(np.arange(len(values))[:, None] - latest_row(values, lag), lag)


def centre_and_scale(values: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation; the latter is 1 for a constant column."""
    if np.isnan(values).all(axis=0).any():
        raise ValueError("a column has no value in the training rows")
    varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
    return np.nanmean(values, axis=0), np.where(varies, np.nanstd(values, axis=0), 1.0)
