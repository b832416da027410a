"""What is known of a column in advance: the effect of its inputs, and a long season.

z_t = b . u_t + sum_k (c_k cos(2 pi k t / period) + s_k sin(2 pi k t / period)) + level_t + noise_t

Models of the last few rows lose both a few steps ahead, so they are taken out once for all of
them. The level is a random walk with a drift. Subtracting a running mean from every term whitens
it (Muth 1960), which makes the fit generalised least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.preparation.harmonics import MOST_HARMONICS, waves
from signalbench.preparation.regression import LEAST_VARIANCE, MOST_ROWS, best_regression

GAINS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)  # of the running mean
YEAR = 365.25  # in days, which is tried where the times are only numbered
LONG = 200  # a whole period of more rows has too few cycles for an effect of each phase
FEWEST_CYCLES = 1.75
OPENING = 16  # a sequence that begins with these many of the training values has their phase
CHUNK = 2_000  # rows solved at a time, since each has a matrix


@dataclass(frozen=True)
class LongSeason:
    """Sinusoids. A sequence's dates give their phase; one without dates may have to learn it."""

    period: float
    amplitudes: Array  # c_1, s_1, c_2, ...
    opening: Array  # the first training values
    gain: float
    variance: float  # of the whitened noise
    epoch: float | None = None  # of the training rows; see `Series.epoch`

    def expected(
        self, values: Array, epoch: float | None, horizons: Sequence[int], memory: Memory
    ) -> list[Array]:
        """The season in each row, from the rows up to each horizon before it."""
        if epoch is not None and self.epoch is not None:
            steps = epoch - self.epoch + np.arange(len(values))
            terms = waves(steps, self.period, len(self.amplitudes) // 2)
            return [np.einsum("tk,k->t", terms, self.amplitudes)] * len(horizons)
        rows, count = memory.rows(len(values)), len(self.opening)
        opening = self.opening[np.minimum(rows, count - 1)]
        same = np.isclose(values, opening, 0, 1e-9, equal_nan=True) | (rows >= count)
        apart = memory["apart"].discounted_sum(~same) > 0
        terms = waves(rows, self.period, len(self.amplitudes) // 2)
        amplitudes = np.tile(self.amplitudes, (len(rows), 1))
        if apart.any() or rows[-1] < count:
            table = np.column_stack([terms, rows / self.period, values])
            chunks = np.split(table, range(CHUNK, len(table), CHUNK))
            amplitudes[apart] = np.vstack([self._learned(one, memory) for one in chunks])[apart]
        known = (memory[h].delayed(amplitudes, h, self.amplitudes) for h in horizons)
        return [np.einsum("tk,tk->t", terms, one) for one in known]

    def _learned(self, table: Array, memory: Memory) -> Array:
        """The posterior mean after each row, from a prior that knows only each wave's size."""
        table = _whitened(table, self.gain, memory["level"])
        sums = memory["products"].discounted_sum(table[:, :-1, None] * table[:, None])
        sizes = np.mean(self.amplitudes.reshape(-1, 2) ** 2, axis=1).repeat(2)
        prior = self.variance / np.maximum(np.append(sizes, sizes.sum()), LEAST_VARIANCE)
        return np.linalg.solve(sums[..., :-1] + np.diag(prior), sums[..., -1:])[:, :-1, 0]


@dataclass(frozen=True)
class Effects:
    """Those of one standardised column. By default there are none."""

    weights: Array = field(default_factory=lambda: np.zeros(0))  # b, or none
    season: LongSeason | None = None

    @classmethod
    def fit(
        cls,
        pieces: Sequence[tuple[Array, Array]],
        periods: Sequence[int],
        long_periods: Sequence[float],
        epoch: float | None,
    ) -> "Effects":
        """From a column and its inputs in each sequence, beside seasons of these `periods`.

        Each input, and one of the `long_periods`, is kept only where BIC favours it.
        """
        longest = max(pieces, key=lambda piece: np.isfinite(piece[0]).sum())
        fitting = [p for p in long_periods if FEWEST_CYCLES * p <= np.isfinite(longest[0]).sum()]
        weights, season = np.zeros(0), None
        if longest[1].shape[1]:
            weights = _input_weights(pieces, periods)
        if fitting:
            season = _long_season(longest[0] - cls(weights).of_inputs(longest[1]), periods, fitting)
        return cls(weights, season and replace(season, epoch=epoch))

    def of_inputs(self, inputs: Array) -> Array:
        return np.einsum("ti,i->t", inputs[:, : len(self.weights)], self.weights)

    def expected(
        self, rows: Series, column: int, horizons: Sequence[int], memory: Memory
    ) -> list[Array]:
        """Their sum in each row, as it is known at each horizon before it."""
        known = self.of_inputs(rows.inputs)
        if not self.season:
            return [known] * len(horizons)
        left = rows.observations[:, column] - known
        return [known + one for one in self.season.expected(left, rows.epoch, horizons, memory)]


def long_periods(calendar: Sequence[float], values: Array) -> list[float]:
    """Those of a calendar that are long, or no whole number of rows.

    Without a calendar, a year of days is tried if it is the strongest slow wave in some column.
    """
    if calendar or len(values) < FEWEST_CYCLES * YEAR:
        return [p for p in calendar if p > LONG or (p > 2 * MOST_HARMONICS and p != round(p))]
    first = np.take_along_axis(values, np.isfinite(values).argmax(axis=0)[None], axis=0)
    values = gaps.carry_forward(values, first)[-MOST_ROWS:]
    line = np.vander(np.linspace(-1, 1, len(values)), 2)
    periods = np.geomspace(YEAR / MOST_HARMONICS, len(values) / FEWEST_CYCLES, 4_000)
    values = values - line @ (np.linalg.pinv(line) @ values)
    spectrum = np.fft.rfft(values, 16 * len(values), axis=0)
    power = np.abs(spectrum)[np.round(16 * len(values) / periods).astype(int)]
    return [YEAR] if np.isclose(periods[power.argmax(axis=0)], YEAR, rtol=0.05).any() else []


def _input_weights(pieces: Sequence[tuple[Array, Array]], periods: Sequence[int]) -> Array:
    """By backward elimination, at the gain that leaves the least. Empty if none is kept."""
    tables, room = [], MOST_ROWS
    for values, inputs in reversed(pieces):
        if room > 0:
            tables.append(_adjusted(np.column_stack([inputs, values])[-room:], periods))
        room -= len(values)
    count = pieces[0][1].shape[1]
    rows = sum(max(np.isfinite(one[:, -1]).sum() - 1, 0) for one in tables)
    spare = rows - len(tables) * sum(period - 1 for period in periods) - 1

    def inverse(gain: float) -> np.ndarray:
        whitened = np.vstack([_whitened(one, gain, Memory()) for one in tables])
        gram = whitened.T @ whitened
        return np.linalg.inv(gram + np.diag(1e-10 * np.diag(gram) + LEAST_VARIANCE * (rows + 1)))

    # The last row of the inverse Gram matrix holds the weights, over the residual sum of squares.
    precision, kept = max(map(inverse, GAINS), key=lambda one: one[-1, -1]), list(range(count))
    least = np.log(max(rows, 2)) + 2 * np.log(count)  # Chen and Chen's (2008) extended BIC
    while kept:
        partial = precision[-1, 1:-1] ** 2 / np.diag(precision)[1:-1] / precision[-1, -1]
        evidence = -(spare - len(kept)) * np.log1p(-np.minimum(partial, 1 - 1e-15))
        if evidence.min() > least:
            weights = np.zeros(count)
            weights[kept] = -precision[-1, 1:-1] / precision[-1, -1]
            return weights
        del kept[(weakest := int(evidence.argmin()))]
        row = precision[1 + weakest]
        precision = precision - np.outer(row, row) / row[1 + weakest]
        precision = np.delete(np.delete(precision, 1 + weakest, 0), 1 + weakest, 1)
    return np.zeros(0)


def _long_season(
    values: Array, periods: Sequence[int], long_periods: Sequence[float]
) -> LongSeason | None:
    rows = np.arange(len(values))[-MOST_ROWS:]
    penalty, fits = np.log(np.isfinite(values[rows]).sum()), []
    for period in long_periods:
        table = np.column_stack([waves(rows, period, MOST_HARMONICS), values[rows]])
        table = _adjusted(table, [short for short in periods if MOST_HARMONICS * short < period])
        for gain in GAINS:
            whitened = _whitened(table, gain, Memory())[np.isfinite(table[:, -1])]
            sizes = range(1, table.shape[1], 2)
            found = best_regression(whitened[:, :-1], whitened[:, -1], sizes, penalty)
            fits.append((found, period, gain))
    best, period, gain = min(fits, key=lambda fit: fit[0].criterion)
    if best.size == 1:
        return None
    return LongSeason(period, best.weights[1 : best.size], values[:OPENING], gain, best.variance)


def _adjusted(table: Array, periods: Sequence[int]) -> Array:
    """After a column for the drift, and less each phase's mean over the rows with a value."""
    rows, seen = np.arange(len(table)), np.isfinite(table[:, -1])
    table = np.column_stack([rows / len(table), table])
    for period in periods:
        sums, phases = np.zeros((period, table.shape[1])), rows % period
        np.add.at(sums, phases[seen], table[seen])
        counts = np.maximum(np.bincount(phases[seen], minlength=period), 1)
        table -= (sums / counts[:, None])[phases]
    return table


def _whitened(table: Array, gain: float, memory: Memory) -> Array:
    """Each row less the running mean of those before it; zero where the last column is missing."""
    seen, whitened = np.isfinite(table[:, -1]), np.zeros(table.shape)
    counted = np.column_stack([np.ones(seen.sum()), table[seen]])
    sums = memory["before"].delayed(memory.discounted_sum(counted, 1 - gain), 1)
    whitened[seen] = (sums[:, :1] * table[seen] - sums[:, 1:]) / np.maximum(sums[:, :1], 1)
    return whitened
