"""The hidden-Markov forward-backward recursions: on a grid, or exactly on a finite state."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.divergence import lost_signal
from signalbench.filters.finite.chain import ChainRun, discrete_belief
from signalbench.filters.grid import kernel
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import SymbolicModel

FEWEST_POINTS = 32
FIRST_POINTS = 128  # where refining starts
# Neighbouring points disagree by this much where a sum over a Gaussian is off by at most 0.1%.
COARSE = 0.3
FAINT = 0.1
WORK = 2**27  # pairs of points in one call into C, so that Ctrl-C is prompt


class GridRun(FilterResult):
    """A pass on grids of `points` values, one grid for each row."""

    name = "grid filter"

    def __init__(self, problem: Problem, points: int) -> None:
        self.problem, self.points = problem, points + -points % kernel.POINTS_MULTIPLE
        regimes = np.array(self._layout.regimes)
        self.regimes = regimes if regimes.size else None
        self._start = self._layout.initial_grid(problem)
        # Each row's grid, as its heading and then its weights; and its Doubt. See grid.c.
        self._rows = np.empty((problem.steps, kernel.HEADING + len(regimes) * self.points))
        self._doubts, self.log_densities = np.empty((problem.steps, 2)), np.empty(problem.steps)
        self._sweep("filter", self._start, self._rows, self._doubts, self.log_densities)

    @property
    def coarse(self) -> bool:
        """Whether more points would help."""
        return bool((self._doubts[:, 0] > COARSE).any())

    @property
    def unresolved(self) -> str:
        """Where the grid failed to hold the belief, or nothing."""
        return _unresolved(self._doubts, self.points)

    def _diagnose(self) -> str:
        problem = self.problem
        if self.unresolved or problem.symbolic.lacks("observation", "moments"):
            return self.unresolved
        expected = np.empty((problem.steps, 2, problem.y.shape[1]))
        call(self._layout.library.expect, problem, self.points, self._start, self._rows, expected)
        return lost_signal(problem.y, expected[:, 0], expected[:, 1], problem.symbolic.periods)

    def _filter(self) -> Belief:
        return self._belief(self._rows, self._doubts)

    def _smooth(self) -> Belief:
        return self._belief(*self._smoothed)

    def _probabilities(self, smoothed: bool) -> Array:
        return self._by_regime(self._smoothed[0] if smoothed else self._rows)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        if reason := self.problem.symbolic.lacks("observation", "moments"):
            raise InputError(f"{reason}; predict it with particles")
        problem, rows, doubts, reached = self.problem, self._rows.copy(), self._doubts.copy(), 0
        for horizon in horizons:
            while reached < min(horizon, problem.steps):
                self._sweep("advance", self._start, rows, doubts, backwards=True)
                reached += 1
            state = self._belief(rows, doubts)
            observed = np.empty((problem.steps, 2, problem.y.shape[1]))
            call(self._layout.library.observe, problem, self.points, rows, observed)
            seen = Belief(observed[:, 0], observed[:, 1], unreliable=state.unreliable)
            yield Prediction(state, seen)

    @property
    def _layout(self) -> kernel.Layout:
        return kernel.layout(self.problem.symbolic)

    @cached_property
    def _smoothed(self) -> tuple[Array, Array]:
        rows, doubts = self._rows.copy(), self._doubts.copy()
        self._sweep("smooth", rows, doubts, backwards=True)
        return rows, doubts

    def _by_regime(self, rows: Array) -> Array:
        return rows[:, kernel.HEADING :].reshape(len(rows), -1, self.points).sum(axis=2)

    def _belief(self, rows: Array, doubts: Array) -> Belief:
        layout, reason = self._layout, _unresolved(doubts, self.points)
        moments = np.empty((len(rows), 2, self.problem.symbolic.state_size))
        quantiles = np.empty((len(rows), 1, len(LEVELS)))
        call(layout.library.summarise, self.problem, self.points, rows, moments, quantiles)
        mean, variance = moments.swapaxes(0, 1)
        if layout.period:  # a circle has no lowest value to count quantiles from
            return Belief(mean, variance, unreliable=reason)
        if self.regimes is not None:
            others = discrete_belief(self.regimes, self._by_regime(rows)).quantiles
            assert others is not None
            quantiles = np.insert(others, [layout.axis], quantiles, axis=1)
        return Belief(mean, variance, quantiles[..., 0], quantiles[..., -1], reason, quantiles)

    def _sweep(self, function: str, *arrays: Array, backwards: bool = False) -> None:
        problem, sweep = self.problem, getattr(self._layout.library, function)
        block = max(WORK // pairs_per_row(problem.symbolic, self.points), 1)
        for begin in range(0, problem.steps, block)[:: -1 if backwards else 1]:
            end = min(begin + block, problem.steps)
            if row := call(sweep, problem, self.points, *arrays, begin, end):
                raise InputError(
                    f"no grid holds the state at row {row}: {problem.symbolic.name}'s transition "
                    "diverges there, or its variance is zero or tiny beside that of the state, as "
                    "after a very wide start; a Kalman filter needs no grid"
                )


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


def run_grid(problem: Problem, points: int | None = None) -> GridRun | ChainRun:
    if reason := grid_objection(problem.symbolic, problem.parameters):
        raise InputError(reason)
    if points is not None and not (
        isinstance(points, int | np.integer) and FEWEST_POINTS <= points <= kernel.MOST_POINTS
    ):
        raise InputError(
            f"points must be from {FEWEST_POINTS} to {kernel.MOST_POINTS}, not {points}"
        )
    if is_finite_chain(problem.symbolic):
        return ChainRun(problem)
    if not affordable(problem, points or FIRST_POINTS):
        raise InputError(
            f"steps x points is past the limit of {limits.SERIES_VALUES:,}; use fewer points"
        )
    run = GridRun(problem, int(points or FIRST_POINTS))
    while points is None and run.unresolved:
        if not (run.coarse and affordable(problem, 2 * run.points)):
            raise InputError(f"{run.unresolved}; a Kalman or particle filter needs no grid")
        run = GridRun(problem, 2 * run.points)
    return run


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


def _unresolved(doubts: Array, points: int) -> str:
    coarse, faint = (doubts > (COARSE, FAINT)).T
    if faint.any():
        return f"row {faint.argmax() + 1} is too far out in the model's tail for a grid to follow"
    if coarse.any():
        return f"{points} points are too few to resolve the state at row {coarse.argmax() + 1}"
    return ""
