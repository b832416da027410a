"""The hidden-Markov forward-backward recursions on a discretised one-dimensional state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.errors import InputError
from signalbench.inference.moments import Moments, Prediction, check_horizon
from signalbench.kernels import grid
from signalbench.kernels.series import call
from signalbench.models.base import Model
from signalbench.models.distributions import StudentT
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import Array, Form

FEWEST_POINTS = 32
# Neighbouring points disagree by this much where a sum over a Gaussian is off by at most 0.1%.
COARSE = 0.3
FAINT = 0.1
WORK = 2**27  # pairs of points in one call into C, so that Ctrl-C is prompt


@dataclass(frozen=True, repr=False)
class GridRun:
    """The belief about each row's state, given the rows up to it."""

    problem: Problem
    start: Array  # the grid of x_0
    rows: Array  # each row's grid: its heading, then its weights
    doubts: Array  # (steps, 2): see Doubt in grid.c
    log_densities: Array  # (steps,): log p(y_t | earlier rows); 0 where all of y_t is missing

    @property
    def points(self) -> int:
        return self.rows.shape[1] - grid.HEADING

    @property
    def log_likelihood(self) -> float:
        """log p(y_1, ..., y_T), with every row and every constant."""
        return float(self.log_densities.sum())

    @property
    def mean(self) -> Array:
        """(steps, 1)"""
        return self._filtered.mean

    @property
    def variance(self) -> Array:
        """(steps, 1)"""
        return self._filtered.variance

    @property
    def unreliable(self) -> str:
        """Why the grid cannot be trusted, or nothing if it can."""
        return _doubt(self.doubts, self.points)

    def filtered(self) -> Moments:
        return self._filtered

    def smooth(self) -> Moments:
        """Each row's state given all rows."""
        rows, doubts = self.rows.copy(), self.doubts.copy()
        _sweep("smooth", self.problem, self.points, rows, doubts, backwards=True)
        return self._summary(rows, doubts)

    def predict(self, horizon: int = 1) -> Prediction:
        """Each row's state and observation, given the rows up to `horizon` before it."""
        check_horizon(horizon)
        problem, rows, doubts = self.problem, self.rows.copy(), self.doubts.copy()
        for _ in range(min(horizon, len(rows))):
            _sweep("advance", problem, self.points, self.start, rows, doubts, backwards=True)
        state = self._summary(rows, doubts)
        observed = np.zeros((len(rows), 2, problem.form.observation.size))
        call(grid.library(problem.form).observe, problem, self.points, rows, observed)
        seen = Moments(observed[:, 0], observed[:, 1], unreliable=state.unreliable)
        return Prediction(state, seen)

    @cached_property
    def _filtered(self) -> Moments:
        return self._summary(self.rows, self.doubts)

    def _summary(self, rows: Array, doubts: Array) -> Moments:
        table = np.empty((len(rows), 4, 1))
        call(grid.library(self.problem.form).summarise, self.problem, self.points, rows, table)
        mean, variance, lower, upper = table.swapaxes(0, 1)
        return Moments(mean, variance, lower, upper, _doubt(doubts, self.points))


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
    if reason := grid_objection(problem.form, problem.parameters):
        raise InputError(reason)
    if not isinstance(points, int | np.integer) or not FEWEST_POINTS <= points <= grid.MOST_POINTS:
        raise InputError(f"points must be from {FEWEST_POINTS} to {grid.MOST_POINTS}, not {points}")
    if not affordable(problem.steps, points):
        raise InputError(
            f"steps x points is past the limit of {limits.SERIES_VALUES:,}; use fewer points"
        )
    points = int(points + -points % grid.POINTS_MULTIPLE)
    start = grid.initial_grid(problem.form, problem.parameters)
    rows = np.empty((problem.steps, grid.HEADING + points))
    doubts, log_densities = np.empty((problem.steps, 2)), np.empty(problem.steps)
    _sweep("filter", problem, points, start, rows, doubts, log_densities)
    return GridRun(problem, start, rows, doubts, log_densities)


def affordable(steps: int, points: int) -> bool:
    return points <= grid.MOST_POINTS and steps * points <= limits.SERIES_VALUES


def grid_objection(form: Form, parameters: Array) -> str:
    if len(form.state) > 1:
        return f"a grid takes one state, and {form.name} has {len(form.state)}; use particles"
    if any(isinstance(law, StudentT) for law in (form.initial, form.transition)):
        return f"the tails of {form.name}'s state are too heavy for a grid; use particles"
    for name in ("transition", "observation"):
        if 0 in form.fixed_variances(getattr(form, name), parameters):
            return f"{form.name}'s {name} has no noise, so it has no density on a grid"
    return ""


def _sweep(
    function: str, problem: Problem, points: int, *arrays: Array, backwards: bool = False
) -> None:
    kernel, block = getattr(grid.library(problem.form), function), WORK // points**2
    for begin in range(0, problem.steps, block)[:: -1 if backwards else 1]:
        if row := call(kernel, problem, points, *arrays, begin, min(begin + block, problem.steps)):
            raise InputError(
                f"no grid holds the state at row {row}: {problem.form.name}'s transition diverges "
                "there, or its variance is not above zero"
            )


def _doubt(doubts: Array, points: int) -> str:
    coarse, faint = (doubts > (COARSE, FAINT)).T
    if faint.any():
        return f"row {faint.argmax() + 1} is too far out in the model's tail for a grid to follow"
    if coarse.any():
        return f"{points} points are too few to resolve the state at row {coarse.argmax() + 1}"
    return ""
