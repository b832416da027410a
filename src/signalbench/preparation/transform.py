"""The Box-Cox transform, for a season or a trend that grows with the level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array

POWERS = (1.0, 0.5, 0.0)
MOST_ROWS = 30_000  # the latest so many choose
EVIDENCE = 1.0  # the fall in deviance that a transform has to show
LEAST_GROWTH = 1.2  # of the highest cycle's level over the lowest's
# Without a season: the factor between the end quarters, and the fall in deviance. After the
# greater factor any fall will do.
LEAST_TREND, TREND_EVIDENCE, PLAIN_TREND = 1.5, 10.0, 8.0
LEAST_CORRELATION = 0.5  # of the cycles' levels with their standard deviations
LARGEST_LOG = 50.0  # keeps the far end of a long forecast's band finite


@dataclass(frozen=True)
class BoxCox:
    """((y / knee) ** power - 1) / power, or log(y / knee) at power 0; y itself at power 1.

    Below `knee` it goes on as a straight line, so that a later zero or negative value is harmless.
    """

    power: float = 1.0
    knee: float = 1.0

    @classmethod
    def fit(
        cls,
        column: Array,
        periods: Sequence[float],
        power: float | None = None,
        usual: Array | None = None,
    ) -> "BoxCox":
        """For a column with these periods, at the given power or the one that steadies it.

        `usual` is the column without the effect of its inputs, if they have any.
        """
        positive, usual = column[column > 0], column if usual is None else usual
        if power is None and np.nanmin(column) > 0 and np.nanmin(usual) > 0:
            power = _steadiest(usual, periods) if len(periods) else _straightest(usual)
        power = 1.0 if power is None else power
        return cls(power, float(positive.min()) / 2) if power != 1 and len(positive) else cls()

    def forward(self, values: Array) -> Array:
        if self.power == 1:
            return values
        ratios = values / self.knee
        logs = np.log(np.maximum(ratios, 1))
        curved = np.expm1(self.power * logs) / self.power if self.power else logs
        return curved + np.minimum(ratios - 1, 0)

    def inverse(self, values: Array) -> Array:
        if self.power == 1:
            return values
        return self.knee * (np.exp(self._logs(values)) + np.minimum(values, 0))

    def slope(self, values: Array) -> Array:
        """Of `inverse`, at these transformed values."""
        if self.power == 1:
            return np.ones_like(values)
        return self.knee * np.exp((1 - self.power) * self._logs(values))

    def _logs(self, values: Array) -> Array:
        above = np.maximum(values, 0)
        logs = np.log1p(self.power * above) / self.power if self.power else above
        return np.minimum(logs, LARGEST_LOG)


def _straightest(column: Array) -> float:
    """Zero if a series grows or decays by a steady share, and plainly not by a steady amount.

    Both drifts are fitted to the relative changes, each with the moving average that suits it.
    """
    rows = np.flatnonzero(np.isfinite(column))[-MOST_ROWS:]
    if len(rows) < 8:
        return 1.0
    column = column[rows]
    levels = np.array([np.median(part) for part in np.array_split(column, 4)])
    if (factor := max(levels[-1] / levels[0], levels[0] / levels[-1])) < LEAST_TREND:
        return 1.0

    relative, apart = np.diff(np.log(column)), np.diff(rows)

    def deviance(drift: Array) -> float:
        table = np.column_stack([relative, drift])
        tables = (gaps.discounted_sum(table, weight).T for weight in (0, 0.4, 0.7, 0.9, 1))
        least = min(y @ y - (x @ y) ** 2 / (x @ x) for y, x in tables)
        return len(table) * float(np.log(max(least, 1e-20)))

    smooth = np.exp(np.polyval(np.polyfit(rows, np.log(column), 2), rows[1:] - apart / 2))
    lead = deviance(apart * smooth.min() / smooth) - deviance(apart)
    return 0.0 if lead > TREND_EVIDENCE * (factor < PLAIN_TREND) else 1.0


def _steadiest(column: Array, periods: Sequence[float]) -> float:
    """The power under which the errors of Box and Jenkins's airline model are likeliest.

    Their variance follows each cycle's level, not each value: a transform that only tames spikes
    would raise the squared error.
    """
    period = max(round(p) for p in periods if p == min(periods) or 6 * p <= len(column))
    cycles = min(len(column), MOST_ROWS) // period
    if cycles < 3:
        return 1.0
    seen = np.isfinite(column[-cycles * period :])[period + 1 :]
    column = gaps.interpolated(column)[-cycles * period :]
    blocks = column.reshape(cycles, period)
    levels, swings = np.median(blocks, axis=1), blocks.std(axis=1)
    if levels.max() < LEAST_GROWTH * levels.min() or not np.ptp(swings) or not seen.any():
        return 1.0
    if np.corrcoef(levels, swings)[0, 1] < LEAST_CORRELATION:
        return 1.0
    levels = np.repeat(np.sqrt(levels[1:] * levels[:-1]), period)[1:][seen] / levels.max()

    def deviance(power: float) -> float:
        transform = BoxCox.fit(column, periods, power)
        values = transform.forward(column)
        changes = np.diff(values.reshape(cycles, period), axis=0).ravel()
        errors = gaps.discounted_sum(np.append(0, np.diff(changes)), 0.4)
        errors = gaps.discounted_sum(errors.reshape(-1, period), 0.6).ravel()[1:]
        errors = (errors * transform.slope(values[period + 1 :]))[seen]
        spreads = levels ** (1 - power)
        variance = np.mean((errors / spreads / column.max()) ** 2) + 1e-24
        fit = len(errors) * np.log(variance) + 2 * np.log(spreads).sum()
        return float(fit + (EVIDENCE if power != 1 else 0))

    return min(POWERS, key=deviance)
