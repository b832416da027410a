"""Seasonal adjustment from a column's past, so that a short window serves a season of any length.

The seasonal part adds up the usual change at each phase, which is a running mean over earlier
cycles. With a running level on what remains, that is Box and Jenkins's airline model. Nothing is
stored of the phases, so a series may start anywhere in its cycle.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from signalbench.core.arrays import Array
from signalbench.core.gaps import delayed
from signalbench.preparation.levels import running_mean
from signalbench.preparation.periods import find_periods
from signalbench.preparation.sampling import side_by_side, spread_over

GAINS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)
WEIGHTS = (1.0, 0.6, 0.3)
LEVEL_GAINS = (0.06, 0.12, 0.25, 0.5, 1.0)
LEAST_IMPROVEMENT = 0.05  # in the squared error, beyond what BIC asks
# The seasonal part also carries a drift, whose error the level of what remains has to keep up with.
LEAST_LEVEL_GAIN = 0.06
SEARCHED_SEQUENCES = 20
MOST_PERIODS = 3


@dataclass(frozen=True)
class Season:
    period: int  # in rows
    gain: float  # of the running mean over cycles
    weight: float = 1.0  # the share of that mean that is trusted
    limit: float = np.inf  # a change counts as no further than this from the last cycles' median

    def component(self, values: Array) -> Array:
        """The seasonal part, NaN in the first cycle. Row t needs only the rows up to t - period."""
        first = int(np.append(~np.isnan(values), True).argmax())
        component = np.full(len(values), np.nan)
        component[first:] = self._component(_filled(values[first:], self.period))
        return component

    def projected(self, component: Array, horizon: int) -> Array:
        """Row t of the component, as it is expected from the rows up to t - horizon."""
        cycles = (horizon - 1) // self.period
        if cycles < 1:
            return component
        climb = delayed(component, horizon - self.period, np.nan) - delayed(
            component, horizon, np.nan
        )
        return delayed(component, cycles * self.period, np.nan) + cycles * climb

    def restored(self, response: Array) -> Array:
        """From an impulse response of the adjusted column to that of the column itself."""
        kept, lag = 1 - self.gain, np.eye(1, self.period + 1, self.period)[0]
        now = lag[::-1]
        return lfilter(now - kept * lag, now - (kept + self.weight * self.gain) * lag, response)

    def _component(self, filled: Array) -> Array:
        """Along the first axis, without gaps."""
        changes = self._changes(filled)
        if np.isfinite(self.limit):
            usual = _recent_median(changes)
            changes = np.where(
                np.isnan(usual), changes, changes.clip(usual - self.limit, usual + self.limit)
            )
        expected = running_mean(changes, self.gain).reshape(-1, *filled.shape[1:])
        steps = np.concatenate([np.zeros((1, *filled.shape[1:])), expected])[: len(filled)]
        return delayed(self.weight * np.cumsum(steps, axis=0), self.period, np.nan)

    def _changes(self, filled: Array) -> Array:
        """(cycles, period, ...): from each row to the next."""
        changes, rest = np.diff(filled, axis=0), filled.shape[1:]
        padding = np.full((-len(changes) % self.period, *rest), np.nan)
        return np.concatenate([changes, padding]).reshape(-1, self.period, *rest)


def adjusted(values: Array, seasons: Sequence[Season], horizon: int = 1) -> tuple[Array, Array]:
    """The column without its seasons, and their sum as it is expected `horizon` rows before."""
    expected = np.zeros(len(values))
    for season in seasons:
        component = season.component(values)
        values, expected = values - component, expected + season.projected(component, horizon)
    return values, expected


def candidate_periods(sequences: Sequence[Array], calendar: Sequence[float]) -> list[int]:
    """Those of the calendar, and those that a fifth or more of a column's sequences show."""
    sample = spread_over(sequences, SEARCHED_SEQUENCES)
    counts: Counter[int] = Counter()
    for one in sample:  # a season that grows is plainer in the logarithms
        scales = (one, np.log(one)) if np.nanmin(one) > 0 else (one,)
        counts.update({period for values in scales for period in find_periods(values, calendar)})
    found = {p for p, count in counts.most_common(MOST_PERIODS) if 5 * count >= len(sample)}
    longest = max(map(len, sample))
    return sorted(found | {round(period) for period in calendar if 2 <= period <= longest / 2})


def fit_seasons(sequences: Sequence[Array], periods: Sequence[int]) -> tuple[Season, ...]:
    """The most useful first, and then any that lowers the BIC of predictions from what remains."""
    seasons: list[Season] = []
    while left := [p for p in periods if all(season.period != p for season in seasons)]:
        fits = [_fit_season(side_by_side(sequences, 10 * period), period) for period in left]
        improvement, season = max(fits, key=lambda fit: fit[0])
        if improvement < LEAST_IMPROVEMENT:
            break
        seasons.append(season)
        sequences = [adjusted(one, [season])[0] for one in sequences]
    return tuple(seasons)


def _fit_season(table: Array, period: int) -> tuple[float, Season]:
    """The best season of this period, after the fall in BIC for each row that it brings."""
    counted = ~np.isnan(table[period:])
    counted[:2] = False
    if counted.sum() < max(period, 6):
        return -np.inf, Season(period, 1.0)
    filled = np.column_stack([_filled(one, period) for one in table.T])
    filled = (filled - filled[:1]) / (np.nanstd(np.diff(table, axis=0)) or 1.0)
    errors = {}
    for gain in GAINS:
        component = Season(period, gain)._component(filled)
        for weight in WEIGHTS:
            remainder = (filled - weight * component)[period:]
            errors[Season(period, gain, weight)] = _smoothing_error(remainder, counted)
    season = min(errors, key=errors.__getitem__)
    rows, unadjusted = counted.sum(), _smoothing_error(filled[period:], counted)
    improvement = float(np.log(unadjusted / errors[season]) - 2 * np.log(rows) / rows)
    changes = season._changes(table)
    distances = np.abs(changes - _recent_median(changes))
    if np.isfinite(distances).sum() >= 20:
        season = replace(season, limit=3 * float(np.nanquantile(distances, 0.95)) or np.inf)
    return improvement, season


def _smoothing_error(table: Array, counted: NDArray[np.bool_]) -> float:
    """The least mean squared error of a running level, corrected by its own last error."""
    squares = []
    for gain in LEVEL_GAINS:
        errors = table - delayed(running_mean(table, gain), 1, table[:1])
        errors -= errors[counted].mean()
        now, before = errors[counted], delayed(errors, 1)[counted]
        squares.append(now @ now - (now @ before) ** 2 / (before @ before or 1.0))
    return max(min(squares) / counted.sum(), 1e-12)


def _filled(values: Array, period: int) -> Array:
    """Across a gap, it changes as it did a cycle earlier. `values` starts with one present."""
    filled = values.copy()
    for row in np.flatnonzero(np.isnan(values)):
        change = filled[row - period] - filled[row - period - 1] if row > period else 0
        filled[row] = filled[row - 1] + change
    return filled


def _recent_median(changes: Array) -> Array:
    """Of the three cycles before each, or NaN."""
    a, b, c = (delayed(changes, lag, np.nan) for lag in (1, 2, 3))
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
