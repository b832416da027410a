"""The passes of recursions.h, which hybrid/corrected.c runs."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from signalbench import limits
from signalbench.backends.c import build
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.inflation import check_inflation
from signalbench.filters.result import FilterResult, carries_covariance
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel


@dataclass(frozen=True)
class Kernel:
    """A C file that includes recursions.h and defines `linearise`, with what it is to be given."""

    name: str  # of the filter that it makes
    source: Path
    header: str  # its "generated.h", which holds `definitions`
    parameters: Array  # its `row.p`

    def library(self, filtering: bool) -> ctypes.CDLL:
        """The filter, or else the passes that follow it."""
        return _library(self.source, self.header, filtering)


def definitions(symbolic: SymbolicModel, invariant: bool = False) -> str:
    """What recursions.h needs to know of a model, besides its sizes."""
    state_periods = (0.0,) if symbolic.has_matrices else symbolic.transition.periods
    return (
        f"#define STATE_PERIODS {_listed(state_periods)}\n"
        f"#define OBSERVED_PERIODS {_listed(symbolic.periods)}\n"
        f"#define INVARIANT {invariant:d}\n"
    )


@cache
def _library(source: Path, header: str, filtering: bool) -> ctypes.CDLL:
    return build.load(source, f"#define FILTERING {filtering:d}\n{header}")


def _listed(values: Sequence[float]) -> str:
    return ", ".join(repr(float(value)) for value in values)


MOST_ENTRIES = 5 * limits.SERIES_VALUES  # of the covariances of one pass: 4 GB
WORK = 2**33  # rows x size³ in one call into C, so that Ctrl-C is prompt
NULL = 0
FULL = -1  # mirrored in recursions.h


class Track:
    """A Gaussian for x_0 and for each row, laid out as in recursions.h.

    Rows whose covariance has settled share one factor. Memory is taken only as it is written.
    """

    def __init__(self, steps: int, states: int) -> None:
        self._steps, self._states = steps, states
        self._factors = 1 + (1 + steps) * (1 + states)  # where they begin
        capacity = min(1 + steps, MOST_ENTRIES // states**2)
        self.block: np.ndarray = np.empty(self._factors + capacity * states**2, np.int64)
        self.block[0] = capacity

    def means(self) -> Array:
        """(steps, states)"""
        rows = self.block[2 + self._steps : self._factors].view(float)
        return rows.reshape(-1, self._states)[1:].copy()

    def __getstate__(self) -> dict[str, Any]:
        """Without the room that was never used."""
        used = 1 + self.block[1 : 2 + self._steps].max()
        return vars(self) | {"block": self.block[: self._factors + used * self._states**2]}


class KalmanRun(FilterResult):
    """A pass of a Kalman filter; see `run_filter`."""

    def __init__(
        self, problem: Problem, kernel: Kernel, start: Array | None = None, inflation: float = 1
    ) -> None:
        check_inflation(inflation)
        self.problem, self.name = problem, kernel.name
        self._kernel, self._inflation = kernel, np.array([inflation], float)
        self._states = states = problem.symbolic.state_size
        own = kernel.parameters is problem.parameters
        self._given = problem if own else replace(problem, parameters=kernel.parameters)
        self._track = Track(problem.steps, states)
        self.log_densities = np.empty(problem.steps)
        self._expected = np.empty((2, *problem.y.shape))  # one-step means and variances
        first = NULL if start is None else np.array(start, float).reshape(states + states**2)
        outputs = self._track.block, self.log_densities, self._expected
        self._sweep(kernel.library(filtering=True).filter, first, self._inflation, *outputs)

    @cached_property
    def mean(self) -> Array:
        return self._track.means()

    @cached_property
    def variance(self) -> Array:
        return self._describe(self._track, full=False)[0]

    @property
    def covariance(self) -> Array:
        """(steps, states, states)"""
        if self.problem.steps * self._states**2 > MOST_ENTRIES:
            raise InputError(f"{self._too_large}; read .variance instead")
        return self._describe(self._track, full=True)[1]

    @property
    def innovations(self) -> Array:
        """(steps, observed): each observation's one-step error, in standard deviations."""
        mean, variance = self._expected
        with np.errstate(divide="ignore", invalid="ignore"):
            return wrapped(self.problem.y - mean, self.problem.symbolic.periods) / np.sqrt(variance)

    def _diagnose(self) -> str:
        mean, variance = self._expected
        lost = lost_signal(self.problem.y, mean, variance, self.problem.symbolic.periods)
        return lost or impossible_row(self.log_densities)

    def _filter(self) -> Belief:
        return self._belief(self._track)

    def _smooth(self) -> Belief:
        smooth = self._kernel.library(filtering=False).smooth
        smoothed = Track(self.problem.steps, self._states)
        self._sweep(smooth, self._inflation, self._track.block, smoothed.block, backwards=True)
        return self._belief(smoothed)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        library, steps = self._kernel.library(filtering=False), self.problem.steps
        track, reached = self._track, 0
        for horizon in horizons:
            while reached < min(horizon, steps):
                inflation = np.ones(1) if reached else self._inflation
                ahead = Track(steps, self._states)
                self._sweep(library.advance, inflation, track.block, ahead.block)
                track, reached = ahead, reached + 1
            expected = self._expected.copy()
            if reached > 1 or not np.isfinite(expected[0]).all():
                self._sweep(library.observe, track.block, expected)
            yield Prediction(self._belief(track), Belief(*expected))

    def _belief(self, track: Track) -> Belief:
        full = carries_covariance(self.problem.steps, self._states)
        variance, covariance = self._describe(track, full)
        return Belief(track.means(), variance, covariance=covariance if full else None)

    def _describe(self, track: Track, full: bool) -> tuple[Array, Array]:
        steps, states = self.problem.steps, self._states
        moments = np.empty((steps, states)), np.empty((steps if full else 0, states, states))
        call(
            self._kernel.library(filtering=True).describe, self._given, track.block, *moments, full
        )
        return moments

    def _sweep(self, function: Any, *arguments: Any, backwards: bool = False) -> None:
        steps = self.problem.steps
        block = max(WORK // max(self._states, self.problem.y.shape[1]) ** 3, 64)
        for begin in range(0, steps, block)[:: -1 if backwards else 1]:
            self._check(call(function, self._given, *arguments, begin, min(begin + block, steps)))

    def _check(self, status: int) -> None:
        if status == FULL:
            raise InputError(f"{self._too_large}; use sb.ensemble_kalman_filter, or fewer rows")
        if status:
            raise InputError(
                f"the {self.name} of {self.problem.symbolic.name} has no finite value at row "
                f"{status}: it diverged, or met a negative or infinite variance. Check the "
                "parameters, or use a grid or particles"
            )

    @property
    def _too_large(self) -> str:
        return f"{self.problem.steps:,} covariances of {self._states} states would not fit in 4 GB"
