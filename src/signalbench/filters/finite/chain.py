"""The exact filter and smoother of a state that takes finitely many values."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from signalbench import limits
from signalbench.backends import batch
from signalbench.backends.c import build
from signalbench.backends.c.series import address
from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.angles import unwrapped, wrapped
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.result import FilterResult, carries_covariance
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX

BATCH = 2**18  # the most evaluations of a formula at once


class ChainRun(FilterResult):
    """A pass over a hidden Markov chain. Its `regimes` are the values of the whole state."""

    name = "exact finite-state filter"
    regimes: Array
    coarse = False

    def __init__(self, problem: Problem) -> None:
        states = problem.symbolic.finite_states
        assert states is not None
        self.problem, self.regimes = problem, states
        if problem.steps * len(states) > limits.SERIES_VALUES:
            raise InputError(
                f"{problem.steps:,} rows of {len(states):,} probabilities are past the limit of "
                f"{limits.SERIES_VALUES:,}; use particles"
            )
        self._rows = np.empty((1 + problem.steps, len(states)))  # of x_0, and then of each row
        self._predicted = np.empty((problem.steps, len(states)))
        self.log_densities = np.empty(problem.steps)
        self._rows[0] = np.exp(self._model.initial.log_density(states, 0 * states, self._row(0)))
        for rows, matrices in self._transitions():
            outputs = self._rows[rows.start :], self._predicted[rows], self.log_densities[rows]
            _call("filter", rows, matrices, self._fits(rows), *outputs)
        # A state with no valid transition is harmless only for as long as it cannot be reached.
        if not (valid := np.abs(np.einsum("tk->t", self._predicted) - 1) < 1e-6).all():
            cause = why_impossible(problem) or "check its parameters"
            raise InputError(
                f"the probabilities of {problem.symbolic.name}'s state do not sum to 1 at row "
                f"{valid.argmin() + 1}: {cause}"
            )

    def _diagnose(self) -> str:
        if reason := impossible_row(self.log_densities):
            return reason
        if self.problem.symbolic.lacks("observation", "moments"):
            return ""
        mean, variance = self._observed(self._predicted)
        return lost_signal(self.problem.y, mean, variance, self.problem.symbolic.periods)

    def _filter(self) -> Belief:
        return discrete_belief(self.regimes, self._rows[1:])

    def _smooth(self) -> Belief:
        return discrete_belief(self.regimes, self._smoothed)

    def _probabilities(self, smoothed: bool) -> Array:
        return (self._smoothed if smoothed else self._rows[1:]).copy()

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        if reason := self.problem.symbolic.lacks("observation", "moments"):
            raise InputError(f"{reason}; predict it with particles")
        ahead, reached = self._predicted.copy(), 1
        for horizon in horizons:
            while reached < min(horizon, self.problem.steps):
                before, reached = np.concatenate([self._rows[:1], ahead[:-1]]), reached + 1
                for rows, matrices in self._transitions():
                    _call("advance", rows, matrices, before[rows], ahead[rows])
            yield Prediction(discrete_belief(self.regimes, ahead), Belief(*self._observed(ahead)))

    @cached_property
    def _smoothed(self) -> Array:
        smoothed = self._rows.copy()
        for rows, matrices in self._transitions(backwards=True):
            _call("smooth", rows, matrices, self._predicted[rows], smoothed[rows.start :])
        return smoothed[1:]

    @property
    def _model(self) -> batch.Functions:
        return batch.functions(self.problem.symbolic)

    def _row(self, t: int | np.ndarray) -> batch.Row:
        return batch.row(self.problem, t)

    def _blocks(self, per_row: int) -> list[slice]:
        steps, length = self.problem.steps, max(BATCH // per_row, 1)
        return [slice(first, min(first + length, steps)) for first in range(0, steps, length)]

    def _transitions(self, backwards: bool = False) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, each with a matrix for every row or one that serves them all."""
        symbolic, count = self.problem.symbolic, len(self.regimes)
        varies = symbolic.transition.free_symbols & {*symbolic.inputs, INDEX, DT}
        for rows in self._blocks(count**2 if varies else count)[:: -1 if backwards else 1]:
            yield rows, self._matrices(rows) if varies else self._fixed_matrix

    @cached_property
    def _fixed_matrix(self) -> Array:
        return self._matrices(slice(0, 1))

    def _matrices(self, rows: slice) -> Array:
        states, count = self.regimes, len(self.regimes)
        t, before, after = np.indices((rows.stop - rows.start, count, count)).reshape(3, -1)
        row = self._row(rows.start + t)
        densities = self._model.transition.log_density(states[after], states[before], row)
        return np.exp(densities).reshape(-1, count, count)

    def _each_state(self, rows: slice) -> tuple[np.ndarray, Array, batch.Row]:
        t = np.arange(rows.start, rows.stop).repeat(len(self.regimes))
        return t, np.tile(self.regimes, (rows.stop - rows.start, 1)), self._row(t)

    def _fits(self, rows: slice) -> Array:
        t, x, row = self._each_state(rows)
        fits = self._model.observation.log_density(self.problem.y[t], x, row)
        return np.where(np.isnan(fits), -np.inf, fits)

    def _observed(self, probabilities: Array) -> tuple[Array, Array]:
        """The observation's mean and variance in each row."""
        sensor, periods = self._model.observation, self.problem.symbolic.periods
        mean, variance = np.empty((2, *self.problem.y.shape))
        for rows in self._blocks(len(self.regimes)):
            _, x, row = self._each_state(rows)
            weights = probabilities[rows]
            means, variances = (
                np.where(weights[..., None] > 0, moment(x, row).reshape(*weights.shape, -1), 0)
                for moment in (sensor.mean, sensor.variance)
            )
            means = unwrapped(means, periods, weights)
            mean[rows] = np.einsum("tk,tki->ti", weights, means)
            squares = variances + (means - mean[rows, None]) ** 2
            variance[rows] = np.einsum("tk,tki->ti", weights, squares)
        return wrapped(mean, periods), variance


def discrete_belief(values: Array, probabilities: Array) -> Belief:
    """About a vector that takes the (count, size) `values` with (steps, count) probabilities."""
    mean = probabilities @ values
    anomalies = values - mean[:, None]
    weighted = probabilities[..., None] * anomalies
    quantiles = np.empty((*mean.shape, len(LEVELS)))
    for i, column in enumerate(values.T):
        order = column.argsort()
        below = probabilities.T[order[:-1]].cumsum(axis=0)  # NumPy is slow along a short last axis
        for k, level in enumerate(LEVELS):
            quantiles[:, i, k] = column[order][(below < level).sum(axis=0)]
    return Belief(
        mean,
        np.einsum("tki,tki->ti", weighted, anomalies),
        quantiles[..., 0],
        quantiles[..., -1],
        quantiles=quantiles,
        covariance=weighted.swapaxes(1, 2) @ anomalies if carries_covariance(*mean.shape) else None,
    )


@cache
def _library() -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("chain.c"))


def _call(function: str, rows: slice, matrices: Array, *arrays: Array) -> None:
    count = matrices.shape[1]
    getattr(_library(), function)(
        ctypes.c_long(rows.stop - rows.start),
        ctypes.c_long(count),
        ctypes.c_void_p(address(matrices)),
        ctypes.c_long(count**2 if len(matrices) > 1 else 0),
        *(ctypes.c_void_p(address(array)) for array in arrays),
    )
