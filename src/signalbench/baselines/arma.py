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
from signalbench.core.memory import Memory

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

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        """Means and variances, (horizons, steps); NaN until len(a) rows have begun the series."""
        from scipy.signal import lfilter

        kept, count = memory.kept, len(column)
        known = np.einsum("ti,i->t", inputs[:, : len(self.input_weights)], self.input_weights)
        if self.constant:
            feedback = np.append(1, -self.ar)
            before = kept.get("drift", np.zeros(len(self.ar)))
            drift, kept["drift"] = lfilter([self.constant], feedback, np.ones(count), zi=before)
            known += drift
        values, run = column - known, _Filter(self, horizons, memory["filter"])
        start = 0 if run.started else count
        if not run.started:
            opening, needed = np.append(kept.get("opening", []), values), max(len(self.ar), 1)
            opening = opening[np.isfinite(opening).cumsum() > 0]
            kept["opening"] = opening[:needed]
            if len(opening) >= needed:
                run.start(opening[:needed])
                start = count - len(opening[needed:])
        found = np.full((count, 2, len(horizons)), np.nan)
        if start < count:
            found[start:, 0], found[start:, 1] = run.through(values[start:])
        late = [memory[h].delayed(found[..., i], h - 1, np.nan) for i, h in enumerate(horizons)]
        ahead, uncertainty = np.transpose(late, (2, 0, 1))
        return known + ahead, self.variance * (run.noise[:, None] + uncertainty)


class _Filter:
    """The state x_t holds what the past adds to z_t, z_{t+1}, ...; its covariance is in units of s.

    z_t = x_t[0] + e_t, and x_{t+1} = (x_t moved up by one) + a z_t + m e_t. Every array ends with
    a zero, which the move brings in.
    """

    def __init__(self, model: Arma, horizons: Sequence[int], memory: Memory) -> None:
        size = max(len(model.ar), len(model.ma), 1) + 1
        self.ar, self.ma = np.zeros((2, size))
        self.ar[: len(model.ar)], self.ma[: len(model.ma)] = model.ar, model.ma
        self.exact = size <= MOST_EXACT_STATES
        self.transient = max(LONGEST_TRANSIENT, 12 * size)
        self.shock = np.outer(self.ma, self.ma) if self.exact else np.zeros((1, 1))
        self.loadings, self.noise = self._loadings(horizons)
        self.memory, self.started = memory, bool(memory.kept)

    def start(self, opening: Array) -> None:
        """From the first len(a) values."""
        size, filled = len(self.ar), gaps.carry_forward(opening[:, None], np.zeros(1))[:, 0]
        state, covariance = np.convolve(self.ar, filled)[len(filled) - 1 :], np.zeros((1, 1))
        if self.exact:
            hankel = np.minimum(np.add.outer(np.arange(size), np.arange(size)), size - 1)
            errors = self.ma[hankel]
            missing = self.ar[hankel[:, np.flatnonzero(np.isnan(opening[::-1]))]]
            covariance = errors @ errors.T + UNKNOWN * missing @ missing.T
        self.memory.kept = {"state": state, "covariance": covariance, "unbroken": np.array(0)}

    def _loadings(self, horizons: Sequence[int]) -> tuple[Array, Array]:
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
        ahead, variances = np.zeros((2, len(values), len(self.loadings)))
        missing = np.append(np.flatnonzero(np.isnan(values)), len(values))
        kept = self.memory.kept
        self.state, self.covariance = kept["state"], kept["covariance"]
        row, unbroken = 0, int(kept["unbroken"])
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
                variances[row] = np.vecdot(self.loadings.dot(self.covariance), self.loadings)
            if value == value:
                self._observe(value)
                unbroken += 1
            else:
                self._skip()
                unbroken = 0
            row += 1
        kept.update(state=self.state, covariance=self.covariance, unbroken=np.array(unbroken))
        return ahead, np.maximum(variances, 0) if self.exact else self._gap_variances(values)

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

    def _gap_variances(self, values: Array) -> Array:
        """Without a covariance: a row in a gap is predicted from further back."""
        from scipy.signal import lfilter

        waited = np.minimum(self.memory["waited"].age(values, 1) - 1, self.transient)
        impulse = np.eye(1, waited.max() + 1)[0]
        growth = np.cumsum(lfilter(np.append(1, self.ma), np.append(1, -self.ar), impulse) ** 2) - 1
        return np.tile(growth[waited, None], len(self.loadings))
