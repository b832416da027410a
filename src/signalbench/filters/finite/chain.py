"""The exact filter and smoother of a state that takes finitely many values."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from signalbench import limits
from signalbench.backends.c import build, scalar
from signalbench.backends.c.series import call, sweep
from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.finite.arrays import discrete_belief
from signalbench.filters.finite.readings import moment_formulas, reading_belief
from signalbench.filters.particles.header import defined
from signalbench.filters.result import FilterResult
from signalbench.filters.stepping import Kernel, KernelStepper
from signalbench.models.formulas import depends, symbols
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, SymbolicModel

NAME = "exact finite-state filter"
SOURCE = Path(__file__).with_name("chain.c")


class ChainRun(FilterResult):
    """A pass over a hidden Markov chain. Its `regimes` are the values of the whole state."""

    name = NAME
    regimes: Array
    coarse = False

    def __init__(self, problem: Problem, exact_bands: bool = True) -> None:
        states = problem.symbolic.finite_states
        assert states is not None
        self.problem, self.regimes, self._exact_bands = problem, states, exact_bands
        if problem.steps * len(states) > limits.SERIES_VALUES:
            raise InputError(
                f"{problem.steps:,} rows of {len(states):,} probabilities are past the limit of "
                f"{limits.SERIES_VALUES:,}; use particles"
            )
        self._series = replace(problem, parameters=_with_matrix(problem))
        self._rows = np.empty((1 + problem.steps, len(states)))  # of x_0, and then of each row
        self._predicted = np.empty((problem.steps, len(states)))
        self.log_densities = np.empty(problem.steps)
        if row := self._sweep("filter", self._rows, self._predicted, self.log_densities):
            cause = why_impossible(problem) or "check its parameters"
            raise InputError(
                f"the probabilities of {problem.symbolic.name}'s state do not sum to 1 at row "
                f"{row}: {cause}"
            )

    def last(self, count: int, seed: int = 0) -> Array:
        return np.random.default_rng(seed).choice(self.regimes, count, p=self._rows[-1])

    def _diagnose(self) -> str:
        problem, first = self.problem, self.problem.first_scored
        return impossible_row(self.log_densities, first) or lost_signal(
            problem.y, *self._observed(self._predicted), problem.symbolic.periods, first
        )

    def _filter(self) -> Belief:
        return discrete_belief(self.regimes, self._rows[1:])

    def _smooth(self) -> Belief:
        return discrete_belief(self.regimes, self._smoothed)

    def _probabilities(self, smoothed: bool) -> Array:
        return (self._smoothed if smoothed else self._rows[1:]).copy()

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        rows, x, reached = self._rows.copy(), self.regimes.T[None], 0
        for horizon in horizons:
            while reached < min(horizon, self.problem.steps):
                self._sweep("advance", rows, backwards=True)
                reached += 1
            seen = Belief(*self._observed(rows[1:]))
            if self._exact_bands:
                seen = reading_belief(self.problem, seen, lambda at: (x, rows[1:][at]))
            yield Prediction(discrete_belief(self.regimes, rows[1:]), seen)

    def _paths(self, count: int, seed: int) -> Array:
        def retrace(*arguments: Array | int) -> None:
            self._sweep("retrace", self._rows, *arguments, backwards=True)

        return self.regimes[drawn_points(self._rows[1:], count, seed, retrace).T]

    @cached_property
    def _smoothed(self) -> Array:
        smoothed = self._rows.copy()
        self._sweep("smooth", smoothed, self._predicted, backwards=True)
        return smoothed[1:]

    def _observed(self, probabilities: Array) -> tuple[Array, Array]:
        """The observation's mean and variance in each row."""
        mean, variance = np.empty((2, *self.problem.y.shape))
        self._sweep("observe", probabilities, mean, variance)
        return mean, variance

    def _sweep(self, function: str, *arguments: Array | int, backwards: bool = False) -> int:
        library = _library(self.problem.symbolic)
        return sweep(getattr(library, function), self._series, *arguments, backwards=backwards)


class PointsStepper(KernelStepper):
    """A live filter whose belief is weights on a set of states: a chain's, or a grid's."""

    _axis = -1

    def __init__(
        self, kernel: Kernel, problem: Problem, described: int, exact_bands: bool, room: int = 0
    ) -> None:
        super().__init__(kernel, problem.symbolic, described, room)
        self._problem, self._exact_bands = problem, exact_bands

    def _points(self, described: Array) -> tuple[Array, Array]:
        """The states, as (1, states, count), and their weights, as (1, count)."""
        raise NotImplementedError

    def _moments(self, described: Array, row: Problem) -> Belief:
        """Of the last row's observation, with an axis of time."""
        return Belief(*self._forecast.copy()[:, None])

    def _observed(self) -> Belief:
        row = replace(self._problem, y=self._y[None], inputs=self._inputs[None], dt=self._row[:1])
        belief, points = self._moments(self._described, row), self._points(self._described)
        if self._exact_bands:
            belief = reading_belief(row, belief, lambda _: points, self._axis, self.rows - 1)
        return belief[0]


class ChainStepper(PointsStepper):
    def __init__(self, problem: Problem, exact_bands: bool = True) -> None:
        symbolic = problem.symbolic
        assert symbolic.finite_states is not None
        self._states = symbolic.finite_states
        kernel = Kernel(NAME, SOURCE, header(symbolic), _with_matrix(problem), np.zeros(1))
        super().__init__(kernel, problem, 2 * symbolic.state_size + len(self._states), exact_bands)

    def _points(self, described: Array) -> tuple[Array, Array]:
        return self._states.T[None], described[None, -len(self._states) :]

    def _belief(self, described: Array) -> Belief:
        return discrete_belief(self._states, self._points(described)[1])[0]


def drawn_points(weights: Array, count: int, seed: int, retrace: Callable[..., None]) -> np.ndarray:
    """(steps, count): paths drawn backwards through filtered `weights`, as their points."""
    random, points = np.random.default_rng(seed), weights.shape[1]
    paths = random.random((len(weights), count))
    paths[-1] = random.choice(points, count, p=weights[-1])
    retrace(count, paths, np.empty(points), np.empty(points + count, np.int64))
    return paths.astype(int)


@cache
def header(symbolic: SymbolicModel) -> str:
    sensor, states = symbolic.observation, symbolic.finite_states
    assert states is not None
    value = symbols("value", max(2 * sensor.size, symbolic.state_size))
    state, (y, seen) = value[: symbolic.state_size], (value[: sensor.size], value[sensor.size :])
    formulas = {
        "initial_density": symbolic.initial.log_density(state),
        "transition_density": symbolic.transition.log_density(state),
        "observation_density": sensor.log_density(y, seen[: sensor.size]),
        "observation": moment_formulas(symbolic),
    }
    constants = {
        "REGIMES": len(states),
        "LABELS": states.ravel().tolist(),
        "PARAMETERS": symbolic.parameter_count,
        "VARIES": _varies(symbolic),
        "STATE_PERIODS": [0] * symbolic.state_size,
        "OBSERVED_PERIODS": symbolic.periods,
    }
    return defined(constants) + scalar.header(symbolic, formulas, value)


@cache
def _library(symbolic: SymbolicModel) -> ctypes.CDLL:
    return build.load(SOURCE, header(symbolic))


@cache
def _varies(symbolic: SymbolicModel) -> bool:
    density = symbolic.transition.log_density(symbols("value", symbolic.state_size))
    return depends(density, [*symbolic.inputs, INDEX, DT])


def _with_matrix(problem: Problem) -> Array:
    """The parameters, and then the transition matrix if all rows share one."""
    symbolic, count = problem.symbolic, len(problem.parameters)
    if _varies(symbolic):
        return problem.parameters
    assert symbolic.finite_states is not None
    joined = np.append(problem.parameters, np.empty(len(symbolic.finite_states) ** 2))
    call(_library(symbolic).fill_matrix, problem, joined[count:])
    return joined
