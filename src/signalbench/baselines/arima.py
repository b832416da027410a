"""Seasonal ARIMA with regression on the inputs, its orders chosen by a stepwise search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import tanh
from typing import Literal

import numpy as np

from signalbench.baselines.arma_fitting import Average, Candidate, Sample
from signalbench.core.arrays import Array
from signalbench.core.series import Series

MOST_ORDER = 3
ROWS_PER_ORDER = 25
LARGEST_CORRELATION = 0.998  # of a partial one, which keeps the roots off the unit circle
# A random walk fitted in levels seems to revert to its mean, so levels pay this times log(rows).
# In sporadic demand it is a chance run of sales that misleads, so there the differences pay.
LEVELS_PENALTY = 1.5

Seasonal = Literal["none", "autoregressive", "differenced"]  # (0,0,0), (1,0,0) or (0,1,1)


@dataclass(frozen=True)
class Orders:
    """ARIMA(p, d, q), times a seasonal part for each period."""

    p: int
    d: int
    q: int
    seasons: tuple[tuple[int, Seasonal], ...]
    constant: bool

    @property
    def differences(self) -> int:
        return self.d + sum(kind == "differenced" for _, kind in self.seasons)

    def start(self) -> Array:
        seasonal = [0.6 for _, kind in self.seasons if kind != "none"]
        ar = [0.3 if self.d else 0.8, *[0.0] * self.p][: self.p]
        return np.array([*ar, *[0.2, *[0.0] * self.q][: self.q], *seasonal])

    def polynomials(self, parameters: Array) -> tuple[Array, Array]:
        partials = [LARGEST_CORRELATION * tanh(x) for x in parameters.tolist()]
        ar, ma = _stable(partials[: self.p]), _stable(partials[self.p :][: self.q])
        for _ in range(self.d):
            ar = _times_factor(ar, 1, 1.0)
        used = [season for season in self.seasons if season[1] != "none"]
        for (period, kind), weight in zip(used, partials[self.p + self.q :], strict=True):
            if kind == "differenced":
                ar, ma = _times_factor(ar, period, 1.0), _times_factor(ma, period, weight)
            else:
                ar = _times_factor(ar, period, weight)
        return ar, ma

    def neighbours(self, most: int) -> Iterator["Orders"]:
        for p, q in ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)):
            if 0 <= self.p + p <= most and 0 <= self.q + q <= most:
                yield replace(self, p=self.p + p, q=self.q + q)
        if self.differences == 1:
            yield replace(self, constant=not self.constant)

    def other_seasons(self) -> Iterator["Orders"]:
        kinds: tuple[Seasonal, ...] = ("none", "autoregressive", "differenced")
        for index, (period, _) in enumerate(self.seasons):
            for kind in kinds:
                seasons = (*self.seasons[:index], (period, kind), *self.seasons[index + 1 :])
                other = replace(self, seasons=seasons)
                yield replace(other, constant=other.differences < 2)


def fit(
    series: Series,
    index: int,
    periods: tuple[int, ...],
    order: tuple[int, int, int] | None,
    sporadic: bool,
) -> Average:
    """The best few models of a column by AICc, or the best seasons for a stated (p, d, q)."""
    most = int(np.clip(len(series) // ROWS_PER_ORDER, 1, MOST_ORDER))
    sample = Sample(series, index, periods, extra_lags=sum(order[:2]) if order else most + 1)
    fits: dict[Orders, Candidate] = {}

    def best_of(tried: list[Orders]) -> Orders:
        for orders in tried:
            if orders not in fits:
                found = sample.fit(orders.polynomials, orders.start(), orders.constant, inputs=True)
                if bool(orders.differences) == sporadic:
                    penalty = LEVELS_PENALTY * np.log(max(sample.count, 1))
                    found = replace(found, criterion=found.criterion + penalty)
                fits[orders] = found
        return min(fits, key=lambda orders: fits[orders].criterion)

    seasons: tuple[tuple[int, Seasonal], ...] = tuple(
        (period, "differenced" if period == sample.periods[-1] else "none")
        for period in sample.periods
    )
    starts = [
        Orders(*pdq, seasons, False) for pdq in ([order] if order else [(0, 1, 1), (1, 0, 0)])
    ]
    if not order and not seasons:
        starts.append(Orders(0, 2, 2, (), False))
    best, before = best_of([replace(one, constant=one.differences < 2) for one in starts]), None
    best = best_of(list(best.other_seasons()))
    while best != before and not order:
        before, best = best, best_of(list(best.neighbours(most)))
    return Average.of([fits[best]] if order else list(fits.values()), sample, sporadic)


def _stable(partials: list[float]) -> Array:
    """1 - c_1 B - ..., with these partial autocorrelations (Durbin and Levinson's recursion)."""
    terms = [1.0]
    for partial in partials:
        terms = [a - partial * b for a, b in zip([*terms, 0], [0, *terms[::-1]], strict=True)]
    return np.array(terms)


def _times_factor(polynomial: Array, lag: int, weight: float) -> Array:
    """Times 1 - weight B ** lag."""
    product = np.zeros(len(polynomial) + lag)
    product[: len(polynomial)] = polynomial
    product[lag:] -= weight * polynomial
    return product
