"""The Theta method: exponential smoothing of the seasonally adjusted series, with half its slope.

That form of it is Hyndman and Billah's (2003). The seasonal indices are those of the classical
decomposition, but averaged over the past cycles alone, so any series can start anywhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from signalbench.baselines.arma import Arma
from signalbench.baselines.arma_fitting import MOST_ROWS, Sample
from signalbench.baselines.columns import EachColumn, latest_pieces, standardised_errors
from signalbench.baselines.smoothing import Components
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.preparation.regression import LEAST_VARIANCE

DISCOUNTS = (0.9, 1.0, 0.7, 0.5)  # of each earlier cycle, in a seasonal index
SLOPE_SHARE = 0.5
STEADY_CLIMB = 20.0  # a line's whole climb, in standard deviations about it
LEAST_FACTOR = 0.02


@dataclass(frozen=True)
class Decomposition:
    """How one season is taken out."""

    period: int
    discount: float
    zero: float | None  # where the series' own zero lies, if the season multiplies; else it adds

    def deviations(self, column: Array, memory: Memory) -> Array:
        """From the centred mean of a cycle. Row t holds that of row t - period // 2."""
        half, period = self.period // 2, self.period
        filled = memory["filled"].carry_forward(column, period=period)
        window = np.convolve(np.ones(period), [0.5, 0.5] if period % 2 == 0 else [1]) / period
        trend = np.convolve(memory["window"].with_past(filled, 2 * half, np.nan), window, "valid")
        trend[np.isnan(column)] = np.nan
        middle = memory["middle"].delayed(column, half, np.nan)
        if self.zero is None:
            return middle - trend
        return (middle - trend) / np.where(trend > self.zero, trend - self.zero, np.nan)

    def indices(self, deviations: Array, horizons: Sequence[int], memory: Memory) -> Array:
        """(horizons, steps), from the deviations that are known so many rows before each."""
        both = np.column_stack([np.nan_to_num(deviations), np.isfinite(deviations)])
        sums, counts = memory.discounted_sum(both, self.discount, self.period).T
        means, half = sums / np.where(counts > 1e-200, counts, np.nan), self.period // 2
        lags = {horizon: horizon + -(horizon + half) % self.period for horizon in horizons}
        return np.array([memory[h].delayed(means, lag, np.nan) for h, lag in lags.items()])

    def centred(self, column: Array) -> Array:
        """The deviations of a whole column in their own rows, for fitting."""
        late = self.deviations(np.append(column, np.full(self.period // 2, np.nan)), Memory())
        return late[self.period // 2 :]

    def settled(self, deviations: Array) -> Array:
        """Indices from the later cycles as well, for fitting."""
        table = gaps.cycles(deviations, self.period)
        both = np.stack([np.nan_to_num(table), np.isfinite(table)], axis=-1)
        later = gaps.discounted_sum(both[::-1], self.discount)[::-1]
        sums = gaps.discounted_sum(both, self.discount) + later - both
        return (sums[..., 0] / np.maximum(sums[..., 1], 1e-200)).ravel()[: len(deviations)]

    def removed(self, column: Array, indices: Array) -> Array:
        if self.zero is None:
            return column - indices
        return self.zero + (column - self.zero) / self.factors(indices)

    def restored(self, column: Array, indices: Array) -> Array:
        if self.zero is None:
            return column + indices
        return self.zero + (column - self.zero) * self.factors(indices)

    def factors(self, indices: Array) -> Array:
        return np.ones_like(indices) if self.zero is None else np.maximum(1 + indices, LEAST_FACTOR)


@dataclass(frozen=True)
class Column:
    """The fit of one column."""

    seasons: tuple[Decomposition, ...]
    smoothing: Arma

    @property
    def warm_up(self) -> int:
        return 2 * sum(season.period for season in self.seasons)

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        asked, found = sorted({1, *horizons}), []
        for number, season in enumerate(self.seasons):
            own = memory[number]
            indices = season.indices(season.deviations(column, own), asked, own)
            column = season.removed(column, indices[0])
            found.append(indices[[asked.index(horizon) for horizon in horizons]])
        means, variances = self.smoothing.predict(column, inputs, horizons, memory["level"])
        for season, indices in zip(self.seasons[::-1], found[::-1], strict=True):
            means = season.restored(means, indices)
            variances = variances * season.factors(indices) ** 2
        return means, variances


@dataclass(frozen=True)
class Columns(EachColumn):
    columns: tuple[Column, ...]


def fit(
    series: Series, index: int, periods: tuple[int, ...], zero: float | None, steady: bool
) -> Column:
    """`zero` is where the column's own zero lies, if its seasons may multiply.

    Growth that was found `steady` keeps more of its slope, the closer it has held to its line.
    """
    count = max(MOST_ROWS, 8 * max(periods, default=0))
    pieces = latest_pieces(series, index, count)
    adjusted = [column for column, _ in pieces]
    seasons: list[Decomposition] = []
    for period in periods:
        if (4 if seasons else 2) * period <= max(map(len, adjusted)):
            season = _best_season(max(adjusted, key=len), period, zero)
            adjusted = [season.removed(c, season.settled(season.centred(c))) for c in adjusted]
            seasons.append(season)
    plain = Series.of([Series(column[:, None], np.empty((len(column), 0))) for column in adjusted])
    simple = Components(False, False, (), False)
    smoothing = Sample(plain, 0, (), 1).fit(simple.polynomials, simple.start()).model
    slope, longest = _slope(adjusted), max(adjusted, key=len)
    line = slope * np.arange(len(longest))
    scatter = (STEADY_CLIMB * np.nanstd(longest - line) / (line[-1] or 1)) ** 2 if steady else 1
    drift = max(SLOPE_SHARE, 1 - scatter) * slope
    found = Column(tuple(seasons), replace(smoothing, constant=drift))
    # Indices from the past alone are rougher than those of the fit, so the errors are measured.
    squares = np.concatenate([standardised_errors(found, *piece) for piece in pieces]) ** 2
    squares = squares[np.isfinite(squares)]
    ratio = np.mean(squares[len(squares) // 3 :]) if len(squares) > 3 else 2.0
    variance = max(smoothing.variance * ratio, LEAST_VARIANCE)
    return replace(found, smoothing=replace(found.smoothing, variance=variance))


def _best_season(column: Array, period: int, zero: float | None) -> Decomposition:
    """The one whose indices predict best. Any but the first has to do so clearly."""
    scores = {}
    for origin in dict.fromkeys([zero, None]):
        deviations = Decomposition(period, 1.0, origin).centred(column)
        levels = 1.0 if origin is None else (column - origin) / np.maximum(1 + deviations, 1e-9)
        for discount in DISCOUNTS:
            season = Decomposition(period, discount, origin)
            late = gaps.delayed(deviations, period // 2, np.nan)
            errors = (deviations - season.indices(late, [1], Memory())[0]) * levels
            errors = errors[np.isfinite(errors)]
            deviance = len(errors) * np.log(errors @ errors + 1e-20)
            scores[season] = deviance + 4 * (discount != DISCOUNTS[0]) + 4 * (origin != zero)
    return min(scores, key=lambda season: scores[season])


def _slope(pieces: list[Array]) -> float:
    """Of least-squares lines that differ only in their levels."""
    products = squares = 0.0
    for column in pieces:
        rows = np.flatnonzero(np.isfinite(column))
        centred = rows - rows.mean()
        products, squares = products + centred @ column[rows], squares + centred @ centred
    return products / squares if squares else 0.0
