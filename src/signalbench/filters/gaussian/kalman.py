"""The Kalman filter and smoother, and their extended and unscented forms.

All three carry a Gaussian belief through a linearised model. They differ only in the line that
they take, so on a linear-Gaussian model they agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.divergence import lost_signal
from signalbench.filters.gaussian.kernel import library
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import SymbolicModel


@dataclass(repr=False, eq=False)
class KalmanRun(FilterResult):
    """The belief about each row's state, given the rows up to it."""

    problem: Problem
    unscented: bool
    start: Array  # x_0: the mean, followed by the covariance row by row
    rows: Array  # the same for each row
    log_densities: Array
    name = "Kalman filter"

    def _filter(self) -> Belief:
        return _moments(self.rows, self._states)

    def _smooth(self) -> Belief:
        rows = self.rows.copy()
        _call("smooth", self.problem, self.unscented, rows)
        return _moments(rows, self._states)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        rows, size, done = self.rows.copy(), self.problem.symbolic.observation.size, 0
        for horizon in horizons:
            for _ in range(done, done := min(horizon, len(rows))):
                _call("advance", self.problem, self.unscented, self.start, rows)
            observed = np.empty((len(rows), size + size**2))
            _call("observe", self.problem, self.unscented, rows, observed)
            yield Prediction(_moments(rows, self._states), _moments(observed, size))

    def _diagnose(self) -> str:
        seen = next(self._predict([1])).observation
        return lost_signal(self.problem.y, seen.mean, seen.variance)

    @property
    def _states(self) -> int:
        return len(self.problem.symbolic.state)


def kalman_filter(
    model: Model, y: ArrayLike, *, inputs: ArrayLike | None = None, times: ArrayLike | None = None
) -> KalmanRun:
    """The exact filter of a linear-Gaussian model. `y` is (steps,) or (steps, dim), NaN missing."""
    problem = prepare(model, y, inputs, times)
    if reason := linear_objection(problem.symbolic):
        raise InputError(reason)
    return run_filter(problem)


def extended_kalman_filter(
    model: Model, y: ArrayLike, *, inputs: ArrayLike | None = None, times: ArrayLike | None = None
) -> KalmanRun:
    """Like `kalman_filter`, with the model replaced by its tangent at the current mean."""
    return run_filter(prepare(model, y, inputs, times))


def unscented_kalman_filter(
    model: Model, y: ArrayLike, *, inputs: ArrayLike | None = None, times: ArrayLike | None = None
) -> KalmanRun:
    """Like `kalman_filter`, with the model replaced by its regression line on sigma points."""
    return run_filter(prepare(model, y, inputs, times), unscented=True)


def run_filter(problem: Problem, unscented: bool = False, start: Array | None = None) -> KalmanRun:
    """Filter from the model's x_0, or from `start`: a mean followed by a flattened covariance."""
    states = len(problem.symbolic.state)
    width = states + states**2
    if problem.steps * width > 5 * limits.SERIES_VALUES:
        raise InputError(f"{problem.steps:,} covariances of {states} states would not fit in 4 GB")
    if start is None:
        _call("start", problem, unscented, start := np.empty(width))
    start = np.ascontiguousarray(start, float).reshape(width)
    rows, log_densities = np.empty((problem.steps, width)), np.empty(problem.steps)
    _call("filter", problem, unscented, start, rows, log_densities)
    return KalmanRun(problem, unscented, start, rows, log_densities)


def linear_objection(symbolic: SymbolicModel) -> str:
    if symbolic.linear_gaussian:
        return ""
    return (
        f"{symbolic.name} is not linear with Gaussian noise, as the Kalman filter needs; "
        "use the extended or unscented Kalman filter, a grid or particles"
    )


def _call(function: str, problem: Problem, unscented: bool, *arrays: Array) -> None:
    if row := call(getattr(library(problem.symbolic, unscented), function), problem, *arrays):
        raise InputError(
            f"the Gaussian filter of {problem.symbolic.name} has no finite value at row {row}: it "
            "diverged, or met a negative or infinite variance. Check the parameters, or use a "
            "grid or particles"
        )


def _moments(rows: Array, size: int) -> Belief:
    # Rounding can leave a variance that should be zero just below it.
    variance = np.maximum(rows[:, size :: size + 1], 0)
    covariance = rows[:, size:].reshape(-1, size, size).copy() if size > 1 else None
    return Belief(rows[:, :size].copy(), variance, covariance=covariance)
