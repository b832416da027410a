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
from signalbench.core.memory import Memory
from signalbench.preparation.levels import running_mean
from signalbench.preparation.periods import find_periods
from signalbench.preparation.sampling import side_by_side, spread_over, unseen_rows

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

    def component(self, values: Array, memory: Memory) -> Array:
        """The seasonal part, NaN in the first cycle. Row t needs only the rows up to t - period."""
        first, component = unseen_rows(values, memory["first"]), np.full(len(values), np.nan)
        if first < len(values):
            filled = _filled(values[first:], self.period, memory["filled"])
            component[first:] = self._component(filled, memory)
        return component

    def projected(self, component: Array, horizon: int, memory: Memory) -> Array:
        """Row t of the component, as it is expected from the rows up to t - horizon."""
        cycles = (horizon - 1) // self.period
        if cycles < 1:
            return component
        lags = cycles * self.period, horizon - self.period, horizon
        same, late, early = (
            memory[k].delayed(component, lag, np.nan) for k, lag in enumerate(lags)
        )
        return same + cycles * (late - early)

    def restored(self, response: Array) -> Array:
        """From an impulse response of the adjusted column to that of the column itself."""
        kept, lag = 1 - self.gain, np.eye(1, self.period + 1, self.period)[0]
        now = lag[::-1]
        return lfilter(now - kept * lag, now - (kept + self.weight * self.gain) * lag, response)

    def _component(self, filled: Array, memory: Memory) -> Array:
        """Along the first axis, without gaps."""
        changes, period = filled - memory["last"].delayed(filled, 1, np.nan), self.period
        if np.isfinite(self.limit):
            usual = _recent_median(changes, period, memory["recent"])
            changes = np.where(
                np.isnan(usual), changes, changes.clip(usual - self.limit, usual + self.limit)
            )
        known = ~np.isnan(changes)  # all but the first
        sums = memory["sums"].discounted_sum(np.where(known, changes, 0), 1 - self.gain, period)
        weights = memory["weights"].discounted_sum(1.0 * known, 1 - self.gain, period)
        climbed = memory["climbed"].discounted_sum(sums / np.maximum(weights, 1))
        return memory["cycle"].delayed(self.weight * climbed, period, np.nan)


def adjusted(
    values: Array, seasons: Sequence[Season], horizon: int = 1, memory: Memory | None = None
) -> tuple[Array, Array]:
    """The column without its seasons, and their sum as it is expected `horizon` rows before."""
    memory, expected = memory or Memory(), np.zeros(len(values))
    for number, season in enumerate(seasons):
        component = season.component(values, memory[number])
        values = values - component
        expected = expected + season.projected(component, horizon, memory[number]["ahead"])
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
    filled = np.column_stack([_filled(one, period, Memory()) for one in table.T])
    filled = (filled - filled[:1]) / (np.nanstd(np.diff(table, axis=0)) or 1.0)
    errors = {}
    for gain in GAINS:
        component = Season(period, gain)._component(filled, Memory())
        for weight in WEIGHTS:
            remainder = (filled - weight * component)[period:]
            errors[Season(period, gain, weight)] = _smoothing_error(remainder, counted)
    season = min(errors, key=errors.__getitem__)
    rows, unadjusted = counted.sum(), _smoothing_error(filled[period:], counted)
    improvement = float(np.log(unadjusted / errors[season]) - 2 * np.log(rows) / rows)
    changes = np.diff(table, axis=0)
    distances = np.abs(changes - _recent_median(changes, period, Memory()))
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


def _filled(values: Array, period: int, memory: Memory) -> Array:
    """Across a gap, it changes as it did a cycle earlier. The sequence starts with a value."""
    before = memory.kept.get("latest", values[:0])
    filled = np.append(before, values)
    for row in np.flatnonzero(np.isnan(filled)):
        change = filled[row - period] - filled[row - period - 1] if row > period else 0
        filled[row] = filled[row - 1] + change
    memory.kept["latest"] = filled[-period - 1 :].copy()
    return filled[len(before) :]


def _recent_median(changes: Array, period: int, memory: Memory) -> Array:
    """Of the same phase in the three cycles before each row, or NaN."""
    rows = memory.with_past(changes, 3 * period, np.nan)
    a, b, c = (rows[cycle * period :][: len(changes)] for cycle in range(3))
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
