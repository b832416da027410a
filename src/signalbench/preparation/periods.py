"""Finding the whole periods with which a column repeats, from its values and its calendar."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from math import gcd

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array

MOST_ROWS = 30_000  # the latest so many are searched
MOST_PERIODS = 3
MOST_LAGS = 16
USEFUL_RATIO = 2.0  # below this F, the phases' means would add more error than they take away
SHORTLIST = 4  # of the periods that the autocorrelations suggest, so many are tested
CALENDAR_LEVEL = 0.1  # the p-value that a period of the calendar needs
SEARCH_LEVEL = 0.002  # and that of the whole search for any other
SHARING, SHARED_ROWS = 80, 1_000  # so many series of a file are searched together, by their latest
SURE = 1e-6


def find_periods(column: Array, calendar: Sequence[float] = ()) -> tuple[int, ...]:
    """The periods in rows, shortest first: (24, 168), say. `column` is (steps,), with NaN gaps.

    A period counts if the values differ by their phase in it, by an F test, once the dependence on
    the previous row and the periods already found are taken out.

    >>> noise = np.random.default_rng(0).normal(size=200)
    >>> find_periods(noise + 5 * (np.arange(200) % 7 == 0))
    (7,)
    """
    column = column[-MOST_ROWS:]
    found: list[int] = []
    residuals = _residuals(column, found)
    seen = int(np.isfinite(residuals).sum())
    for period in sorted({round(period) for period in calendar}):
        if 2 <= period <= (seen + 1) / 2 and _p_value(residuals, period, found) < CALENDAR_LEVEL:
            found.append(period)
            residuals = _residuals(column, found)
    longest, lags = (seen + 1) // 3, min(MOST_LAGS, seen // 20)
    while len(found) < MOST_PERIODS and longest >= 2 and np.isfinite(residuals).any():
        p_value, period = min(
            (_p_value(residuals, peak, found, 0 if _dominates(residuals, peak) else lags), peak)
            for peak in _peaks(residuals, longest)
        )
        if p_value >= SEARCH_LEVEL / longest:
            break
        found.append(period)
        residuals = _residuals(column, found)
    return tuple(sorted(found))


def shared_calendar(columns: Sequence[Array], calendar: Sequence[float]) -> tuple[float, ...]:
    """The calendar, with the periods that many of the series show together.

    Each has its own pattern, so their tests are combined by Fisher's method. No one series counts
    for more than `SURE`, or a few with a cycle of their own would speak for all.

    >>> noise = np.random.default_rng(0).normal(size=(40, 24))
    >>> shared_calendar(noise + np.resize([1, -1, -0.5, 0.5], 24), ())
    (4.0,)
    """
    from scipy.special import chdtrc

    chosen = np.unique(np.linspace(0, len(columns) - 1, SHARING).astype(int))
    columns = [columns[index][-SHARED_ROWS:] for index in chosen]
    periods, longest = list(calendar), int(np.median([len(one) for one in columns])) // 2
    for _ in range(MOST_PERIODS - len(calendar)):
        found = [round(period) for period in periods if period <= longest]
        left = [_residuals(column, found) for column in columns]
        peaks = Counter(
            period
            for one in left
            if np.isfinite(one).any()
            for period in _peaks(one, max(longest, 2))
            if period not in found
        )
        if not (tried := [period for period, _ in peaks.most_common(2 * SHORTLIST)]):
            break
        p_values = np.array([[_p_value(one, period, found) for one in left] for period in tried])
        evidence = -2 * np.log(np.maximum(p_values, 1e-99))
        best = int(np.sqrt(evidence).sum(axis=1).argmax())
        total = np.minimum(evidence[best], -2 * np.log(SURE)).sum()
        if chdtrc(2 * len(left), total) > SEARCH_LEVEL / max(longest, 1) or total < 4 * len(left):
            break
        # A short season is one pattern, even if its half showed first.
        halves = [p for p in periods[len(calendar) :] if tried[best] % p == 0 and tried[best] <= 24]
        periods = [*(p for p in periods if p not in halves), float(tried[best])]
    return tuple(sorted(periods))


def _residuals(column: Array, found: list[int]) -> Array:
    """Those periods go before the whitening, whose weight they would sway, and again after it."""
    whitened = _whitened(
        reduce(_adjusted, found, column), 1e-12 * np.nanmax(np.abs(column), initial=0)
    )
    # Unclipped, a few spikes that share a phase would make a period.
    return reduce(_adjusted, found, np.clip(whitened, -3, 3))


def _whitened(column: Array, rounding: float) -> Array:
    """What a line and the previous row leave unexplained, with a unit mean square or none."""
    rows = np.flatnonzero(np.isfinite(column[1:] + column[:-1])) + 1
    residuals = np.full(len(column), np.nan)
    if len(rows) < 6 or np.ptp(column[rows]) <= rounding:
        return residuals
    values = (column - column[rows].mean()) / column[rows].std()
    features = np.column_stack([np.ones(len(rows)), rows / len(column), values[rows - 1]])
    weights = np.linalg.lstsq(features, values[rows])[0]
    if weights[2] < 0:  # a negative weight would hide the shortest seasons
        features, weights = features[:, :2], np.linalg.lstsq(features[:, :2], values[rows])[0]
    left = values[rows] - features @ weights
    if left.std() > 1e-7:
        residuals[rows] = left / left.std()
    return residuals


def _adjusted(residuals: Array, period: int) -> Array:
    """Less the mean of each phase."""
    phases, seen = np.arange(len(residuals)) % period, np.isfinite(residuals)
    sums = np.bincount(phases[seen], residuals[seen], period)
    return residuals - (sums / np.maximum(np.bincount(phases[seen], minlength=period), 1))[phases]


def _p_value(residuals: Array, period: int, found: list[int], lags: int = 0) -> float:
    """Of the phases' means, beside so many lags, which explain a cycle that keeps no time."""
    from scipy.special import fdtrc

    seen = np.flatnonzero(np.isfinite(residuals))
    values, phases = residuals[seen], seen % period
    counts = np.bincount(phases, minlength=period)
    added = np.count_nonzero(counts) - max((gcd(period, other) for other in found), default=1)
    spare = len(seen) - added - max(found, default=1) - lags - 2
    if added < 1 or spare < 2 or values @ values < 1e-9 * len(seen):
        return 1.0
    table = values[:, None]
    if lags:
        table = np.hstack([table, gaps.past(np.nan_to_num(residuals), lags)[seen]])
    sums = np.array([np.bincount(phases, column, period) for column in table.T])
    before, after = _unexplained(table), _unexplained(table - sums.T[phases] / counts[phases, None])
    ratio = max(before - after, 0) / added / max(after / spare, 1e-200)
    return 1.0 if lags and ratio < USEFUL_RATIO else float(fdtrc(added, spare, ratio))


def _dominates(residuals: Array, period: int) -> bool:
    """Whether its phases explain most of the variance over many cycles, and so must keep time.

    They also have to explain more than two lags do, which suffice for a cycle that drifts.
    """
    if len(residuals) < 10 * period:
        return False
    seen, filled = np.isfinite(residuals), np.nan_to_num(residuals)
    by_lags = _unexplained(np.column_stack([filled, gaps.past(filled, 2)])[seen])
    by_phases = float(np.nansum(_adjusted(residuals, period) ** 2))
    return by_phases < min(float(filled @ filled) / 2, by_lags)


def _unexplained(table: Array) -> float:
    """The first column's sum of squares, after regression on the others."""
    target, features = table[:, 0], table[:, 1:]
    if features.size:
        target = target - features @ np.linalg.lstsq(features, target)[0]
    return float(target @ target)


def _peaks(residuals: Array, longest: int) -> list[int]:
    """The periods whose multiples have the most autocorrelation, which is close to their F."""
    centred = np.nan_to_num(residuals - np.nanmean(residuals))
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * len(centred))) ** 2)[: len(centred)]
    periods = np.arange(2, longest + 1)
    scores = np.array([products[period::period].sum() for period in periods]) * np.sqrt(periods)
    return periods[np.argsort(-scores, kind="stable")[:SHORTLIST]].tolist()
