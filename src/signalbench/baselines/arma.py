"""The linear model to which ARIMA, additive exponential smoothing and Theta all reduce.

z_t = y_t - b . u_t
z_t = c + sum_k a_k z_{t-k} + e_t + sum_k m_k e_{t-k},  e_t ~ N(0, s)

Differences are part of a. Predictions are exact, given the first len(a) values: a Kalman filter
runs until its covariance has vanished, and from there to the next gap a plain recursive filter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array

MOST_EXACT_STATES = 400  # with more, no covariance is kept, and the first errors count as zero
SETTLED = 1e-9  # the state's variance, in units of s, that counts as none
LONGEST_TRANSIENT = 1_000  # rows, or 12 for each state, after which it is taken to have settled
UNKNOWN = 1e5  # the variance of a value that is missing among the first, in units of s


@dataclass(frozen=True)
class Arma:
    """A fitted model of one column."""

    ar: Array  # a
    ma: Array  # m
    variance: float  # s
    constant: float = 0.0  # c
    input_weights: Array = field(default_factory=lambda: np.zeros(0))  # b, or none

    def predict(self, column: Array, inputs: Array, horizons: Sequence[int]) -> tuple[Array, Array]:
        """Means and variances, (horizons, steps); NaN until len(a) rows have begun the series."""
        from scipy.signal import lfilter

        means, variances = np.full((2, len(horizons), len(column)), np.nan)
        first = int(np.isfinite(column).argmax())
        start = first + max(len(self.ar), 1)
        if start >= len(column) or np.isnan(column[first]):
            return means, variances
        known = np.einsum("ti,i->t", inputs[:, : len(self.input_weights)], self.input_weights)
        if self.constant:
            known += lfilter([self.constant], np.append(1, -self.ar), np.ones(len(column)))
        run = _Filter(self, horizons, (column - known)[first:start])
        ahead, doubts = run.through((column - known)[start:])
        for index, horizon in enumerate(horizons):
            rows = slice(start + horizon - 1, None)
            count = len(known[rows])
            means[index, rows] = known[rows] + ahead[:count, index]
            variances[index, rows] = self.variance * (run.noise[index] + doubts[:count, index])
        return means, variances


class _Filter:
    """The state x_t holds what the past adds to z_t, z_{t+1}, ...; its covariance is in units of s.

    z_t = x_t[0] + e_t, and x_{t+1} = (x_t moved up by one) + a z_t + m e_t. Every array ends with
    a zero, which the move brings in.
    """

    def __init__(self, model: Arma, horizons: Sequence[int], opening: Array) -> None:
        size = max(len(model.ar), len(model.ma), 1) + 1
        self.ar, self.ma = np.zeros((2, size))
        self.ar[: len(model.ar)], self.ma[: len(model.ma)] = model.ar, model.ma
        self.exact = size <= MOST_EXACT_STATES
        self.transient = max(LONGEST_TRANSIENT, 12 * size)
        filled = gaps.carry_forward(opening[:, None], np.zeros(1))[:, 0]
        self.state = np.convolve(self.ar, filled)[len(filled) - 1 :]
        self.covariance = np.zeros((size, size) if self.exact else (1, 1))
        if self.exact:
            hankel = np.minimum(np.add.outer(np.arange(size), np.arange(size)), size - 1)
            errors = self.ma[hankel]
            missing = self.ar[hankel[:, np.flatnonzero(np.isnan(opening[::-1]))]]
            self.covariance = errors @ errors.T + UNKNOWN * missing @ missing.T
            self.shock = np.outer(self.ma, self.ma)
        self.loadings, self.noise = self._reach(horizons)

    def _reach(self, horizons: Sequence[int]) -> tuple[Array, Array]:
        """For each horizon: the state's weights in the prediction, and the variance to come."""
        loading, noise, found = np.eye(1, len(self.ar))[0], 1.0, {}
        response = self.ar + self.ma
        for step in range(1, max(horizons) + 1):
            if step in horizons:
                found[step] = loading, noise
            noise += float(loading @ response) ** 2
            loading = np.concatenate([[loading @ self.ar], loading[:-1]])
        loadings, noises = zip(*(found[horizon] for horizon in horizons), strict=True)
        return np.array(loadings), np.array(noises)

    def through(self, values: Array) -> tuple[Array, Array]:
        """(steps, horizons): the predictions made before each row, and their variances."""
        ahead, doubts = np.zeros((2, len(values), len(self.loadings)))
        missing = np.append(np.flatnonzero(np.isnan(values)), len(values))
        row = unbroken = 0
        while row < len(values):
            value = float(values[row])
            settled = unbroken > self.transient or (
                self.covariance[0, 0] < SETTLED and self.covariance.trace() < SETTLED
            )
            if value == value and (settled or not self.exact):
                stop = missing[np.searchsorted(missing, row)]
                ahead[row:stop] = self._steady(values[row:stop])
                row = stop
                continue
            ahead[row] = self.loadings.dot(self.state)
            if self.exact:
                doubts[row] = np.vecdot(self.loadings.dot(self.covariance), self.loadings)
            if value == value:
                self._observe(value)
                unbroken += 1
            else:
                self._skip()
                unbroken = 0
            row += 1
        return ahead, np.maximum(doubts, 0) if self.exact else self._gap_doubts(values)

    def _observe(self, value: float) -> None:
        state, covariance = self.state, self.covariance
        error, spread = value - state[0], covariance[0, 0] + 1
        gain = self.ma.copy()
        gain[:-1] += covariance[0, 1:]
        self.state = self.ar * value + gain * (error / spread)
        self.state[:-1] += state[1:]
        self.covariance = self.shock - gain[:, None] * (gain / spread)
        self.covariance[:-1, :-1] += covariance[1:, 1:]

    def _skip(self) -> None:
        state, covariance = self.state, self.covariance
        self.state = self.ar * state[0]
        self.state[:-1] += state[1:]
        if self.exact:
            half, response = self.ar * (covariance[0, 0] / 2), self.ar + self.ma
            half[:-1] += covariance[0, 1:]
            cross = self.ar[:, None] * half
            self.covariance = cross + cross.T + response[:, None] * response
            self.covariance[:-1, :-1] += covariance[1:, 1:]

    def _steady(self, values: Array) -> Array:
        """The predictions before each of these rows, none of which is missing."""
        from scipy.signal import lfilter

        errors, final = lfilter(
            np.append(1, -self.ar), np.append(1, self.ma), values, zi=-self.state
        )
        size, ahead = len(self.ar), np.zeros((len(values), len(self.loadings)))
        for index, loading in enumerate(self.loadings):
            start, on_values, on_errors = (
                np.correlate(part, loading, "full")[size - 1 :]
                for part in (self.state, self.ar, self.ma)
            )
            later = np.convolve(values, on_values) + np.convolve(errors, on_errors)
            ahead[1:, index] = later[: len(values) - 1]
            ahead[:size, index] += start[: len(values)]
        self.state, self.covariance = -final, 0 * self.covariance
        return ahead

    def _gap_doubts(self, values: Array) -> Array:
        """Without a covariance: a row in a gap is predicted from further back."""
        from scipy.signal import lfilter

        waited = gaps.age(np.append(0, values)[:, None], 1)[1:, 0] - 1
        impulse = np.eye(1, waited.max() + 1)[0]
        growth = np.cumsum(lfilter(np.append(1, self.ma), np.append(1, -self.ar), impulse) ** 2) - 1
        return np.tile(growth[waited, None], len(self.loadings))
