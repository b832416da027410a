"""A Gaussian filter's pass over a series, and its live form."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.backends.batch import Row, row
from signalbench.backends.c import build
from signalbench.backends.c.series import Argument, aligned, invoke, sweep
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.stepping import LiveBelief
from signalbench.filters.angles import wrapped
from signalbench.filters.divergence import impossible_row, lost_signal
from signalbench.filters.gaussian.forecasts import has_shape, normal_scores, with_quantiles
from signalbench.filters.gaussian.kernel import kalman_kernel
from signalbench.filters.gaussian.track import FULL, MOST_ENTRIES, Track, too_large
from signalbench.filters.gaussian.trial import ROWS, Run, opening, trial
from signalbench.filters.reference import Question, Reference, shortfall
from signalbench.filters.result import FilterResult, bounds_of, carries_covariance
from signalbench.filters.stepping import Kernel, KernelStepper
from signalbench.models.calculus import is_affine
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

WORK = 2**32  # rows x size³ in one call into C, since a settled covariance may come loose again
OVERSHOOT = 100  # in squared error, for each row of the horizon
COMPARED_ROWS, COMPARED_HORIZON = 300, 8  # so that a reference costs little
ALIGNED_FROM = 256  # words of state; a small filter works on no vectors
NO_INFLATION = np.ones(1)


class GaussianRun(FilterResult):
    """What the passes of all kernels that are built on model.h share."""

    def __init__(self, problem: Problem, kernel: Kernel, room: Array) -> None:
        self.problem, self.name, self._kernel = problem, kernel.name, kernel
        self._states = problem.symbolic.state_size
        own = kernel.parameters is problem.parameters
        self._given = problem if own else replace(problem, parameters=kernel.parameters)
        self.log_densities = np.empty(problem.steps)
        self._expected = room.reshape(2, *problem.y.shape)  # one-step means and variances

    @property
    def innovations(self) -> Array:
        """(steps, observed): each observation's one-step error, in standard deviations."""
        mean, variance = self._expected
        with np.errstate(divide="ignore", invalid="ignore"):
            return wrapped(self.problem.y - mean, self.problem.symbolic.periods) / np.sqrt(variance)

    def _diagnose(self) -> str:
        problem, (mean, variance) = self.problem, self._expected
        lost = lost_signal(
            problem.y,
            mean,
            variance,
            problem.symbolic.periods,
            problem.first_scored,
            self._kernel.burst,
        )
        return (
            lost
            or impossible_row(self.log_densities, problem.first_scored)
            or trial(problem, self._kernel, self._again)
        )

    def _again(self, problem: Problem, kernel: Kernel) -> FilterResult:
        """The same filter, on other rows."""
        return KalmanRun(problem, kernel)

    def _library(self, filtering: bool) -> ctypes.CDLL:
        return _library(self._kernel.source, self._kernel.header, filtering)[0]

    def _new_state(self) -> np.ndarray:
        words = _library(self._kernel.source, self._kernel.header, True)[1]
        return np.empty(words) if words < ALIGNED_FROM else aligned(words)

    def _sweep(self, function: Any, *arguments: Argument, backwards: bool = False) -> None:
        most = max(WORK // max(self._states, self.problem.y.shape[1]) ** 3, 16)
        status = sweep(function, self._given, *arguments, backwards=backwards, most=most)
        if status == FULL:
            remedy = "use sb.ensemble_kalman_filter, or fewer rows"
            raise too_large(self.problem.steps, self._states, remedy)
        if status:
            raise self._kernel.failure(self.problem.symbolic, status)


class KalmanRun(GaussianRun):
    """A pass of a filter that carries one Gaussian; see passes.h.

    It is checked against any `references`: always if the sensor is curved or counts, and otherwise
    only where it looks more than a row ahead.
    """

    def __init__(
        self, problem: Problem, kernel: Kernel, references: Sequence[Reference] = ()
    ) -> None:
        self._references = references
        self._track = Track(1 + problem.steps, problem.symbolic.state_size, 2 * problem.y.size)
        super().__init__(problem, kernel, self._track.beside)
        # What `adapt` adds to each number of the track.
        adapts = not (kernel.settings[0] or problem.symbolic.linear_dynamics)
        self._added = np.zeros((1 + problem.steps, self._states)) if adapts else None
        outputs = self._new_state(), self._track.block, self.log_densities, self._expected
        self._sweep(self._library(filtering=True).filter, *self._inflation, *outputs)

    @cached_property
    def mean(self) -> Array:
        return self._track.means()

    @cached_property
    def variance(self) -> Array:
        return self._describe(self._track, full=False)[0]

    @property
    def covariance(self) -> Array | None:
        """(steps, states, states)"""
        if self.problem.steps * self._states**2 > MOST_ENTRIES:
            raise too_large(self.problem.steps, self._states, "read .variance instead")
        return self._describe(self._track, full=True)[1]

    def _diagnose(self) -> str:
        return super()._diagnose() or self._shortfall(lambda run: [run.filtered()])

    def _shortfall(self, ask: Question, ahead: bool = False) -> str:
        if not (self._references and (ahead or _has_curved_sensor(self.problem.symbolic))):
            return ""
        first = opening(self.problem, _compared_rows(self.problem))
        return shortfall(first, ask(type(self)(first, self._kernel)), ask, self._references)

    def _filter(self) -> Belief:
        return self._belief(self._track)

    def _smooth(self) -> Belief:
        belief = self._belief(self._smoothed(*self._to_smooth))
        return self._flagged(belief, lambda: self._shortfall(lambda run: [run.smooth()]))

    def _paths(self, count: int, seed: int) -> Array:
        drawn = np.random.default_rng(seed).standard_normal(
            (self.problem.steps, count, self._states)
        )
        filtered, about = self._to_smooth
        tracks = (
            filtered.block,
            about.block if about else None,
            self._smoothed(filtered, about).block,
        )
        paths = self._library(filtering=False).paths
        self._sweep(paths, *self._inflation, *tracks, count, drawn, backwards=True)
        return drawn.swapaxes(0, 1)

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        @cache
        def falls_short(horizon: int) -> str:
            def ask(run: FilterResult) -> list[Belief]:
                ahead = run.predict(horizon)
                return [ahead.state, ahead.observation]

            return self._shortfall(ask, ahead=True)

        track, reached = self._track, 0
        for horizon in horizons:
            while reached < min(horizon, self.problem.steps):
                inflation = (NO_INFLATION, None) if reached else self._inflation
                track, reached = self._advanced(track, inflation), reached + 1
            expected = self._expected.copy()
            if reached > 1 or not np.isfinite(expected[0]).all():
                self._sweep(self._library(filtering=False).observe, track.block, expected)
            state, observation = self._belief(track), Belief(*expected)
            if _knows_its_sensor(self._kernel, self.problem.symbolic) and self._can_draw(state):
                observation = with_quantiles(observation, self.problem.symbolic, state, self._rows)
            if reached > 1:
                state = replace(state, unreliable=self._overshoot(expected[0], horizon))
                state = self._flagged(state, partial(falls_short, min(horizon, COMPARED_HORIZON)))
                observation = replace(observation, unreliable=state.unreliable)
            yield Prediction(state, observation)

    def _overshoot(self, forecast: Array, horizon: int) -> str:
        """With no readings to hold it, a Gaussian's tail can spread to where a model explodes."""
        y = self.problem.y
        if self.problem.symbolic.linear_gaussian:
            return ""
        with np.errstate(all="ignore"):
            centre = np.nansum(y, axis=0) / np.isfinite(y).sum(axis=0)
            ahead, *plain = (
                np.nansum((y - mean) ** 2, axis=0) for mean in (forecast, self._expected[0], centre)
            )
        if not (ahead > OVERSHOOT * horizon * sum(plain)).any():
            return ""
        return f"its forecasts {horizon} rows ahead are far worse than a constant; use particles"

    def _residuals(self) -> Array:
        if not has_shape(self.problem.symbolic):
            return self.innovations
        state = self._belief(self._advanced(self._track, self._inflation))
        if not self._can_draw(state):
            return self.innovations
        return normal_scores(self.problem.y, self.problem.symbolic, state, self._rows)

    def _can_draw(self, state: Belief) -> bool:
        return has_shape(self.problem.symbolic) and (
            self._states == 1 or state.covariance is not None
        )

    @property
    def _rows(self) -> Row:
        return row(self.problem, np.arange(self.problem.steps))

    def _advanced(self, track: Track, inflation: tuple[Array, Array | None]) -> Track:
        ahead = self._new_track()
        self._sweep(self._library(filtering=False).advance, *inflation, track.block, ahead.block)
        return ahead

    @property
    def _inflation(self) -> tuple[Array, Array | None]:
        return self._kernel.settings, self._added

    @property
    def _to_smooth(self) -> tuple[Track, Track | None]:
        """A filtered track, and that near which its lines fit, if that is another."""
        return self._track, None

    def _smoothed(self, filtered: Track, about: Track | None) -> Track:
        smoothed, smooth = self._new_track(), self._library(filtering=False).smooth
        tracks = filtered.block, about.block if about else None, smoothed.block
        self._sweep(smooth, *self._inflation, *tracks, np.zeros(1, np.int64), backwards=True)
        return smoothed

    def _new_track(self) -> Track:
        return Track(1 + self.problem.steps, self._states)

    def _belief(self, track: Track) -> Belief:
        full = carries_covariance(self.problem.steps, self._states)
        variance, covariance = self._describe(track, full)
        return Belief(track.means(), variance, covariance=covariance)

    def _describe(self, track: Track, full: bool) -> tuple[Array, Array | None]:
        shape = self.problem.steps, self._states
        moments = np.empty(shape), np.empty((*shape, self._states)) if full else None
        self._sweep(self._library(filtering=True).describe_track, track.block, *moments)
        return moments


class GaussianStepper(KernelStepper):
    """For a kernel whose `describe` is `describe_gaussian`, followed by so many `more` numbers.

    `run` is its pass over a series, for the trial.
    """

    def __init__(
        self, kernel: Kernel, symbolic: SymbolicModel, more: int = 0, run: Run = KalmanRun
    ) -> None:
        states, self._run = symbolic.state_size, run
        super().__init__(kernel, symbolic, (2 + states) * states + more)
        self._moments = self._described[: (2 + states) * states].reshape(-1, states)
        bounds = bounds_of(symbolic)
        self._support = bounds and np.stack(bounds, axis=-1)

    @property
    def unreliable(self) -> str:
        return super().unreliable or (self._trial if self.rows and self._row[0] else "")

    @cached_property
    def _trial(self) -> str:
        """At the pace of the last row. Inputs that are yet to come cannot be simulated."""
        symbolic, kernel = self.symbolic, self.kernel
        if symbolic.input_size > len(symbolic.known_inputs):
            return ""
        y, dt = np.zeros((ROWS, symbolic.observation_size)), np.full(ROWS, self._row[0])
        problem = Problem(symbolic, kernel.parameters, y, symbolic.declared_inputs(ROWS), dt)
        return trial(problem, kernel, self._run)

    def answer(self) -> LiveBelief:
        self._describe(self._call)
        return _Answer(self._moments.copy(), self._support)

    def filtered(self) -> Belief:
        self._describe(self._call)
        return _belief_of(self._moments.copy(), self._support)

    def _observed(self) -> Belief:
        forecast, symbolic = super()._observed(), self.symbolic
        if not (_knows_its_sensor(self.kernel, symbolic) and has_shape(symbolic)):
            return forecast
        rows = Row(self.kernel.parameters, self._inputs[None], self.block[:1], self._row[:1])
        state = Belief(self._moments[None, 0], covariance=_covariance_of(self._moments)[None])
        return with_quantiles(Belief(*self._forecast[:, None].copy()), symbolic, state, rows)[0]


class _Answer(LiveBelief):
    """Making a `Belief` takes longer than the step does, so it waits until it is needed."""

    def __init__(self, moments: Array, support: Array | None) -> None:
        self._moments, self._support = moments, support
        self.mean, self.variance = moments[0], moments[1]

    @cached_property
    def _belief(self) -> Belief:  # type: ignore[override]
        return _belief_of(self._moments, self._support)


def _belief_of(moments: Array, support: Array | None) -> Belief:
    covariance = _covariance_of(moments) if len(moments[0]) > 1 else None
    return Belief(moments[0], moments[1], covariance=covariance, support=support)


def _covariance_of(moments: Array) -> Array:
    """From the rows that `describe_gaussian` writes."""
    directions = moments[2:].copy()
    np.fill_diagonal(directions, 1)
    covariance = directions.T * moments[2:].diagonal() @ directions
    np.fill_diagonal(covariance, moments[1])
    return (covariance + covariance.T) / 2


def run_unchecked(problem: Problem, start: Array | None = None) -> KalmanRun:
    """The plain or extended filter with no reference, so that it depends on no other filter."""
    return KalmanRun(problem, kalman_kernel(problem, start=start))


def _compared_rows(problem: Problem) -> int:
    """Curved dynamics do most harm in the longest gap, so the rows go on to the end of that."""
    rows = problem.first_scored + COMPARED_ROWS
    seen = np.flatnonzero(~np.isnan(problem.y).all(axis=1))
    gaps = np.diff(seen, append=problem.steps) - 1
    if problem.symbolic.linear_dynamics or gaps.max(initial=0) < 2:
        return rows
    return max(rows, int((seen + gaps)[gaps.argmax()]) + 2)


@cache
def _has_curved_sensor(symbolic: SymbolicModel) -> bool:
    counts = any(one.discrete for one in symbolic.observation_support)
    return counts or not is_affine(symbolic.observation.mean, symbolic.state)


def _knows_its_sensor(kernel: Kernel, symbolic: SymbolicModel) -> bool:
    """The plain filters take all noise for Gaussian, and so do their forecasts."""
    censored = not symbolic.linear_gaussian and symbolic.observation.is_censored
    return bool(kernel.burst) or censored or kernel.source.stem == "iterated"


@cache
def _library(source: Path, header: str, filtering: bool) -> tuple[ctypes.CDLL, int]:
    """The filter and the words in its State, or else the passes that follow it."""
    library = build.load(source, f"#define FILTERING {filtering:d}\n{header}")
    return library, invoke(library.state_bytes) // 8 if filtering else 0
