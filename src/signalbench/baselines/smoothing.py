"""Additive exponential smoothing (Hyndman et al. 2008), with Taylor's (2003) nested seasons.

y_t = level + drift + damping x slope + seasons + d_t, where d_t = rho d_{t-1} + e_t. Each row adds
alpha d_t to the level, beta d_t to the slope and gamma d_t to each season's own phase. A damped
trend returns to the drift, which is a constant or zero. The initial states are diffuse, so any
series can start anywhere.
"""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product
from math import exp

import numpy as np

from signalbench.baselines.arima import LEVELS_PENALTY
from signalbench.baselines.arma import MOST_EXACT_STATES
from signalbench.baselines.arma_fitting import Average, Candidate, Sample
from signalbench.core.arrays import Array
from signalbench.core.series import Series

DAMPING = (0.8, 0.98)
CORRELATED_ROWS = 100  # with so many rows, correlated errors are tried


@dataclass(frozen=True)
class Components:
    """Which there are."""

    trend: bool
    damped: bool
    periods: tuple[int, ...]  # each divides the next
    correlated: bool
    steady: bool = False  # whether alpha is zero, which leaves the level at the mean so far
    drift: bool = False

    def start(self) -> Array:
        """Logits of alpha, each gamma, beta and the damping; then rho's inverse tanh."""
        optional = zip((-3.5, 0.0, 0.3), (self.trend, self.damped, self.correlated), strict=True)
        logits = [-0.3, *[-1.5] * len(self.periods), *(x for x, used in optional if used)]
        return np.array(logits[self.steady :])

    def polynomials(self, parameters: Array) -> tuple[Array, Array]:
        """Of the ARIMA model that gives the same forecasts."""
        shares = iter([1 / (1 + exp(-max(x, -30))) for x in parameters.tolist()])
        longest = max(self.periods, default=1)
        alpha = 0.0 if self.steady else next(shares)
        ar = np.zeros(longest + 1)
        ar[0], ar[-1] = 1, -1
        ma = ar.copy()
        ma[1:] += alpha
        room = 1 - alpha
        for period in self.periods:
            gamma = room * next(shares)
            ma[period::period] += gamma
            room -= gamma
        if self.trend:
            beta = alpha * next(shares)
            damping = DAMPING[0] + (DAMPING[1] - DAMPING[0]) * next(shares) if self.damped else 1
            ar, ma = np.convolve(ar, [1, -damping]), np.convolve(ma, [1, -damping])
            ma[1:-1] += beta * damping
        if self.correlated:
            ar = np.convolve(ar, [1, 1 - 2 * next(shares)])
        return ar, ma


def fit(
    series: Series, index: int, periods: tuple[int, ...], trend: bool | None, sporadic: bool
) -> Average:
    """The best few models of a column, by AICc."""
    sample = Sample(series, index, periods, extra_lags=3 if len(series) >= CORRELATED_ROWS else 2)
    sets = [c for n in range(len(sample.periods) + 1) for c in combinations(sample.periods, n)]
    nested = [one for one in sets if all(b % a == 0 for a, b in pairwise(one))]
    trends = {None: (False, True), False: (False,), True: (True,)}[trend]
    fits = {}
    for seasons, sloped in product(nested, trends):
        if not sloped or max(seasons, default=0) < MOST_EXACT_STATES or trend:
            components = Components(sloped, sloped, seasons, False)
            fits[components] = _fit(sample, components)
    best = min(fits, key=lambda components: fits[components].criterion)
    if max(best.periods, default=0) < MOST_EXACT_STATES:
        level = replace(best, trend=False, damped=False)
        forms = [replace(level, steady=True)] * (False in trends)
        forms += [replace(level, trend=True)] * (True in trends)
        if trend is None and not sporadic:
            forms += [
                replace(level, drift=True),
                replace(level, trend=True, damped=True, drift=True),
            ]
        fits |= {components: _fit(sample, components) for components in forms}
    if sample.rows >= CORRELATED_ROWS:
        for components in sorted(fits, key=lambda components: fits[components].criterion)[:3]:
            correlated = replace(components, correlated=True)
            fits[correlated] = _fit(sample, correlated)
    # A chance run of sales looks like a level that moves.
    penalty = sporadic * LEVELS_PENALTY * np.log(max(sample.count, 1))
    paid = [
        one if c.steady else replace(one, criterion=one.criterion + penalty)
        for c, one in fits.items()
    ]
    return Average.of(paid, sample, sporadic)


def _fit(sample: Sample, components: Components) -> Candidate:
    found = sample.fit(components.polynomials, components.start(), components.drift)
    ma = found.model.ma
    if not (components.trend and components.periods and len(ma)):
        return found
    # A slope and a season together can be slightly unstable, which a long series would reveal.
    radius = max(np.abs(np.roots(np.append(1, ma))).max(), 1)
    return replace(found, model=replace(found.model, ma=ma / radius ** np.arange(1, len(ma) + 1)))
