"""The hidden-Markov forward-backward recursions on a discretised one-dimensional state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.grid import kernel
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.distributions import StudentT
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import SymbolicModel

FEWEST_POINTS = 32
# Neighbouring points disagree by this much where a sum over a Gaussian is off by at most 0.1%.
COARSE = 0.3
FAINT = 0.1
WORK = 2**27  # pairs of points in one call into C, so that Ctrl-C is prompt


@dataclass(repr=False, eq=False)
class GridRun(FilterResult):
    """The belief about each row's state, given the rows up to it."""

    problem: Problem
    start: Array  # the grid of x_0
    rows: Array  # each row's grid: its heading, then its weights
    doubts: Array  # (steps, 2): see Doubt in kernel.c
    log_densities: Array
    name = "grid filter"

    @property
    def points(self) -> int:
        return self.rows.shape[1] - kernel.HEADING

    def _diagnose(self) -> str:
        return _doubt(self.doubts, self.points)

    def _filter(self) -> Belief:
        return self._summary(self.rows, self.doubts)

    def _smooth(self) -> Belief:
        rows, doubts = self.rows.copy(), self.doubts.copy()
        _sweep("smooth", self.problem, self.points, rows, doubts, backwards=True)
        return self._summary(rows, doubts)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        problem, rows, doubts, done = self.problem, self.rows.copy(), self.doubts.copy(), 0
        for horizon in horizons:
            for _ in range(done, done := min(horizon, len(rows))):
                _sweep("advance", problem, self.points, self.start, rows, doubts, backwards=True)
            state = self._summary(rows, doubts)
            observed = np.zeros((len(rows), 2, problem.symbolic.observation.size))
            call(kernel.library(problem.symbolic).observe, problem, self.points, rows, observed)
            seen = Belief(observed[:, 0], observed[:, 1], unreliable=state.unreliable)
            yield Prediction(state, seen)

    def _summary(self, rows: Array, doubts: Array) -> Belief:
        table = np.empty((len(rows), 4, 1))
        call(
            kernel.library(self.problem.symbolic).summarise, self.problem, self.points, rows, table
        )
        mean, variance, lower, upper = table.swapaxes(0, 1)
        return Belief(mean, variance, lower, upper, _doubt(doubts, self.points))


def grid_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    points: int | None = None,
) -> GridRun:
    """Filter a model with one state, called like `kalman_filter`.

    By default the grid is refined until it resolves every row, or the series is refused. With a
    given number of `points`, the run's `unreliable` says whether they were enough.
    """
    problem = prepare(model, y, inputs, times)
    if points is not None:
        return run_grid(problem, points)
    run = run_grid(problem, 128)
    while run.unreliable:
        if not (run.doubts[:, 0] > COARSE).any() or not affordable(problem.steps, 2 * run.points):
            raise InputError(f"{run.unreliable}; a Kalman or particle filter needs no grid")
        run = run_grid(problem, 2 * run.points)
    return run


def run_grid(problem: Problem, points: int) -> GridRun:
    if reason := grid_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if (
        not isinstance(points, int | np.integer)
        or not FEWEST_POINTS <= points <= kernel.MOST_POINTS
    ):
        raise InputError(
            f"points must be from {FEWEST_POINTS} to {kernel.MOST_POINTS}, not {points}"
        )
    if not affordable(problem.steps, points):
        raise InputError(
            f"steps x points is past the limit of {limits.SERIES_VALUES:,}; use fewer points"
        )
    points = int(points + -points % kernel.POINTS_MULTIPLE)
    start = kernel.initial_grid(problem.symbolic, problem.parameters)
    rows = np.empty((problem.steps, kernel.HEADING + points))
    doubts, log_densities = np.empty((problem.steps, 2)), np.empty(problem.steps)
    _sweep("filter", problem, points, start, rows, doubts, log_densities)
    return GridRun(problem, start, rows, doubts, log_densities)


def affordable(steps: int, points: int) -> bool:
    return points <= kernel.MOST_POINTS and steps * points <= limits.SERIES_VALUES


def grid_objection(symbolic: SymbolicModel, parameters: Array) -> str:
    if len(symbolic.state) > 1:
        return (
            f"a grid takes one state, and {symbolic.name} has {len(symbolic.state)}; use particles"
        )
    if any(
        isinstance(distribution, StudentT)
        for distribution in (symbolic.initial, symbolic.transition)
    ):
        return f"the tails of {symbolic.name}'s state are too heavy for a grid; use particles"
    for name in ("transition", "observation"):
        if 0 in symbolic.fixed_variances(getattr(symbolic, name), parameters):
            return f"{symbolic.name}'s {name} has no noise, so it has no density on a grid"
    return ""


def _sweep(
    function: str, problem: Problem, points: int, *arrays: Array, backwards: bool = False
) -> None:
    sweep, block = getattr(kernel.library(problem.symbolic), function), WORK // points**2
    for begin in range(0, problem.steps, block)[:: -1 if backwards else 1]:
        if row := call(sweep, problem, points, *arrays, begin, min(begin + block, problem.steps)):
            raise InputError(
                f"no grid holds the state at row {row}: {problem.symbolic.name}'s transition "
                "diverges "
                "there, or its variance is not above zero"
            )


def _doubt(doubts: Array, points: int) -> str:
    coarse, faint = (doubts > (COARSE, FAINT)).T
    if faint.any():
        return f"row {faint.argmax() + 1} is too far out in the model's tail for a grid to follow"
    if coarse.any():
        return f"{points} points are too few to resolve the state at row {coarse.argmax() + 1}"
    return ""
