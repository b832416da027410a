"""The hidden-Markov forward-backward recursions: on a grid, or exactly on a finite state."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.backends.c.series import call, sweep
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.divergence import lost_signal
from signalbench.filters.finite.chain import ChainRun, ChainStepper, PointsStepper, drawn_points
from signalbench.filters.finite.readings import reading_belief
from signalbench.filters.grid import kernel
from signalbench.filters.grid.kernel import COARSE, FAINT, HEADING
from signalbench.filters.result import FilterResult
from signalbench.filters.stepping import Kernel, Status
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import SymbolicModel

NAME = "grid filter"
FEWEST_POINTS = 32
FIRST_POINTS = 128  # where refining starts
PATH_POINTS = 512  # paths lie on the points, so they take at least so many
WORK = 2**27  # pairs of points in one call into C, so that Ctrl-C is prompt


class GridRun(FilterResult):
    """A pass on grids of `points` values, one grid for each row.

    Unless it `keeps` a grid that still serves, each is laid afresh. Without `exact_bands`, those of
    the observation are a Gaussian's.
    """

    name = NAME

    def __init__(
        self, problem: Problem, points: int, keeps: bool = True, exact_bands: bool = True
    ) -> None:
        self.problem, self.points = problem, _rounded(points)
        regimes = np.array(self._layout.regimes)
        self.regimes = regimes if regimes.size else None
        self._start, self._keeps = self._layout.initial_grid(problem), int(keeps)
        self._exact_bands = exact_bands
        # Each row's grid, as its heading and then its weights; and its `Diagnostics`. See grid.c.
        self._rows = np.empty((problem.steps, HEADING + len(regimes) * self.points))
        self._found, self.log_densities = np.empty((problem.steps, 2)), np.empty(problem.steps)
        self._sweep("filter", self._rows, self._keeps, self._start, self._found, self.log_densities)

    @property
    def coarse(self) -> bool:
        """Whether more points would help."""
        return bool((self._found[:, 0] > COARSE).any())

    @property
    def unresolved(self) -> str:
        """Where the grid failed to hold the belief, or nothing."""
        return _unresolved(self._found, self.points)

    def last(self, count: int, seed: int = 0) -> Array:
        x, weights = self._layout.states(self._rows[-1:])[0], self._rows[-1, HEADING:]
        return np.random.default_rng(seed).choice(x.T, count, p=weights)

    def _diagnose(self) -> str:
        problem = self.problem
        if self.unresolved:
            return self.unresolved
        mean, variance = np.empty((2, *problem.y.shape))
        self._sweep("expect", self._rows, self._start, mean, variance)
        periods = problem.symbolic.periods
        return lost_signal(problem.y, mean, variance, periods, problem.first_scored)

    def _filter(self) -> Belief:
        return self._belief(self._rows, self._found)

    def _smooth(self) -> Belief:
        return self._belief(*self._smoothed)

    def _probabilities(self, smoothed: bool) -> Array:
        return self._layout.by_regime(self._smoothed[0] if smoothed else self._rows)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        problem, rows, found, reached = self.problem, self._rows.copy(), self._found.copy(), 0
        layout = self._layout
        for horizon in horizons:
            while reached < min(horizon, problem.steps):
                self._sweep("advance", rows, self._keeps, self._start, found, backwards=True)
                reached += 1
            state, (mean, variance) = self._belief(rows, found), np.empty((2, *problem.y.shape))
            self._sweep("observe", rows, 0, mean, variance)
            seen = Belief(mean, variance)
            if self._exact_bands:
                seen = reading_belief(problem, seen, lambda at: layout.cells(rows[at]), layout.axis)
            yield Prediction(state, replace(seen, unreliable=state.unreliable))

    def _paths(self, count: int, seed: int) -> Array:
        if self.points < PATH_POINTS and affordable(self.problem, PATH_POINTS):
            return GridRun(self.problem, PATH_POINTS)._paths(count, seed)
        weights = self._rows[:, HEADING:]
        branches = np.empty((weights.shape[1], len(self._layout.transition), 3))

        def retrace(*arguments: Array | int) -> None:
            self._sweep("retrace", self._rows, branches, *arguments, backwards=True)

        points = drawn_points(weights, count, seed, retrace)
        x = np.take_along_axis(self._layout.states(self._rows), points[:, None], axis=2)
        return x.transpose(2, 0, 1)

    @property
    def _layout(self) -> kernel.Layout:
        return kernel.layout(self.problem.symbolic)

    @cached_property
    def _smoothed(self) -> tuple[Array, Array]:
        rows, found = self._rows.copy(), self._found.copy()
        self._sweep("smooth", rows, found, backwards=True)
        return rows, found

    def _belief(self, rows: Array, found: Array) -> Belief:
        return replace(self._layout.belief(rows), unreliable=_unresolved(found, self.points))

    def _sweep(self, function: str, *arguments: Array | int, backwards: bool = False) -> None:
        problem, entry = self.problem, getattr(self._layout.library, function)
        most = max(WORK // pairs_per_row(problem.symbolic, self.points), 1)
        if row := sweep(entry, problem, self.points, *arguments, backwards=backwards, most=most):
            raise InputError(
                f"no grid holds the state at row {row}: {problem.symbolic.name}'s transition "
                "diverges there, or its variance is zero or tiny beside that of the state, as "
                "after a very wide start; a Kalman filter needs no grid"
            )


class GridStepper(PointsStepper):
    """`GridRun`, a row at a time."""

    def __init__(self, problem: Problem, points: int, keeps: bool, exact_bands: bool) -> None:
        self._layout, self._count = kernel.layout(problem.symbolic), _rounded(points)
        self._start, self._axis = self._layout.initial_grid(problem), self._layout.axis
        self._size = HEADING + len(self._layout.regimes) * self._count
        numbers = np.append(problem.parameters, self._start), np.array([self._count, keeps], float)
        step = Kernel(NAME, kernel.SOURCE, self._layout.header, *numbers)
        described = 2 * problem.symbolic.state_size + self._size
        super().__init__(step, problem, described, exact_bands, room=2 * 8 * self._size)

    def _grid(self, described: Array) -> Array:
        return (described[-self._size :] if self.rows else self._start)[None]

    def _belief(self, described: Array) -> Belief:
        return self._layout.belief(self._grid(described))[0]

    def _points(self, described: Array) -> tuple[Array, Array]:
        return self._layout.cells(self._grid(described))

    def _moments(self, described: Array, row: Problem) -> Belief:
        mean, variance = np.empty((2, *row.y.shape))
        given = self._count, self._grid(described), self.rows - 1
        call(self.library.observe, row, *given, mean, variance, 0, 1)
        return Belief(mean, variance)

    def _warning(self, status: Status, row: int) -> str:
        if status == Status.COLLAPSED:
            return f"{self._count} points could not resolve or follow the state at row {row}"
        return super()._warning(status, row)


def grid_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    points: int | None = None,
) -> GridRun | ChainRun:
    """Filter a model with one continuous state, with regimes, or with both.

    A state that takes finitely many values needs no grid, and is filtered exactly.

    Parameters
    ----------
    model, y, inputs, times, start_time : as for `kalman_filter`.
    points : the size of each row's grid; the result's `unreliable` says whether it was enough.
        By default the grid is refined until it resolves every row, or the series is refused.

    >>> import signalbench as sb
    >>> round(sb.grid_filter(sb.NoisyAR1(initial_variance=0), [1.0, 2.0]).log_likelihood, 4)
    -3.3426
    """
    return run_grid(prepare(model, y, inputs, times, start_time), points)


def run_grid(
    problem: Problem, points: int | None = None, keeps: bool = True, exact_bands: bool = True
) -> GridRun | ChainRun:
    if reason := grid_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if points is not None and not (
        isinstance(points, int | np.integer) and FEWEST_POINTS <= points <= kernel.MOST_POINTS
    ):
        raise InputError(
            f"points must be from {FEWEST_POINTS} to {kernel.MOST_POINTS}, not {points}"
        )
    if is_finite_chain(problem.symbolic):
        return ChainRun(problem, exact_bands)
    if not affordable(problem, points or FIRST_POINTS):
        raise InputError(
            f"steps x points is past the limit of {limits.SERIES_VALUES:,}; use fewer points"
        )
    run = GridRun(problem, int(points or FIRST_POINTS), keeps, exact_bands)
    while points is None and run.unresolved:
        if not (run.coarse and affordable(problem, 2 * run.points)):
            raise InputError(f"{run.unresolved}; a Kalman or particle filter needs no grid")
        run = GridRun(problem, 2 * run.points, keeps, exact_bands)
    return run


class GridLikelihood:
    """A pass that keeps only the `log_densities`, each row on as few points as resolve it.

    It is refused once it has taken more work than a grid of `usual` points would have.
    """

    def __init__(self, problem: Problem, usual: int) -> None:
        layout = kernel.layout(problem.symbolic)
        # Where a transition is steep, a sparse grid can step over a fault without a sign.
        fewest = FIRST_POINTS // 2 if problem.symbolic.linear_dynamics else FIRST_POINTS
        effort = np.array([fewest, 0, 0, 0], np.int64)  # `Effort` in grid.c
        self.log_densities = np.empty(problem.steps)
        rows = np.empty((3, HEADING + len(layout.regimes) * kernel.MOST_POINTS))
        given = usual, rows, layout.initial_grid(problem), effort, self.log_densities
        most = max(WORK // pairs_per_row(problem.symbolic, usual), 1)
        if row := sweep(layout.library.likelihood, problem, *given, most=most):
            raise InputError(f"{usual} points are too few to resolve the state at row {row}")


def grid_stepper(problem: Problem, points: int, keeps: bool, exact_bands: bool) -> PointsStepper:
    if reason := grid_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if is_finite_chain(problem.symbolic):
        return ChainStepper(problem, exact_bands)
    return GridStepper(problem, points, keeps, exact_bands)


def is_finite_chain(symbolic: SymbolicModel) -> bool:
    """Whether the state takes so few values that it is filtered exactly, with no grid."""
    return symbolic.finite_states is not None


def pairs_per_row(symbolic: SymbolicModel, points: int) -> int:
    """The work of one row of one pass."""
    layout = kernel.layout(symbolic)
    return points**2 * len(layout.regimes) * len(layout.transition)


def affordable(problem: Problem, points: int) -> bool:
    weights = problem.steps * points * len(kernel.layout(problem.symbolic).regimes)
    return points <= kernel.MOST_POINTS and weights <= limits.SERIES_VALUES


def grid_objection(symbolic: SymbolicModel, parameters: Array) -> str:
    """Why no grid holds this model, or nothing if one does. Unknown parameters are NaN."""
    if not is_finite_chain(symbolic):
        try:
            kernel.layout(symbolic)
        except InputError as error:
            return str(error)
    for name in ("transition", "observation"):
        distribution = getattr(symbolic, name)
        continuous = not any(support.discrete for support in distribution.support)
        if continuous and 0 in symbolic.fixed_variances(distribution, parameters):
            return f"{symbolic.name}'s {name} has no noise, so it has no density on a grid"
    return symbolic.lacks("observation", "density")


def _rounded(points: int) -> int:
    return points + -points % kernel.POINTS_MULTIPLE


def _unresolved(found: Array, points: int) -> str:
    coarse, faint = (found > (COARSE, FAINT)).T
    if faint.any():
        return f"row {faint.argmax() + 1} is too far out in the model's tail for a grid to follow"
    if coarse.any():
        return f"{points} points are too few to resolve the state at row {coarse.argmax() + 1}"
    return ""
