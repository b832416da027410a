"""The switching Kalman filter, for regimes beside continuous states; see switching.c."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief, Prediction
from signalbench.errors import InputError
from signalbench.filters.gaussian.histories import MOST_NODES, Histories, histories
from signalbench.filters.gaussian.kernel import FOLDER, settings
from signalbench.filters.gaussian.noise import burst
from signalbench.filters.gaussian.run import GaussianRun, GaussianStepper
from signalbench.filters.gaussian.track import Track
from signalbench.filters.stepping import Kernel, KernelStepper
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

GAUSSIANS = 32


class SwitchingRun(GaussianRun):
    """A pass of the switching filter. Its beliefs are the moments of its mixtures."""

    def __init__(self, problem: Problem, kernel: Kernel, graph: Histories) -> None:
        super().__init__(problem, kernel, np.empty(2 * problem.y.size))
        self._graph = graph
        self.regimes = graph.regimes if graph.regimes.size else None
        self._described = self._new_rows()
        outputs = self._new_state(), self.log_densities, self._expected, self._described
        self._sweep(self._library(filtering=True).filter, *outputs)

    def last(self, count: int, seed: int) -> Array:
        return self._paths(count, seed)[:, -1]

    def _again(self, problem: Problem, kernel: Kernel) -> GaussianRun:
        return SwitchingRun(problem, kernel, self._graph)

    def _filter(self) -> Belief:
        return self._belief(self._described)

    def _smooth(self) -> Belief:
        return self._belief(self._smoothed)

    def _probabilities(self, smoothed: bool) -> Array:
        return (self._smoothed if smoothed else self._described)[:, -len(self._graph.regimes) :]

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        for horizon in horizons:
            expected, described = np.empty_like(self._expected), self._new_rows()
            shape = *self.problem.y.shape, len(LEVELS)
            quantiles = np.empty(shape) if self._graph.mixes_gaussians else None
            rows = min(horizon, self.problem.steps)
            given = self._new_state(), rows, expected, quantiles, described
            self._sweep(self._library(filtering=True).predict_rows, *given)
            yield Prediction(
                self._belief(described), Belief(expected[0], expected[1], quantiles=quantiles)
            )

    def _residuals(self) -> Array:
        from scipy.special import ndtri  # slow to import

        scores = ndtri(np.minimum(self._recorded[2], 1))
        # Far out in a tail the probability has no digits left.
        return np.where(
            np.isinf(scores), np.sign(scores) * np.fmax(abs(self.innovations), 8), scores
        )

    def _paths(self, count: int, seed: int) -> Array:
        track, shares, _, weights = self._recorded
        random, steps = np.random.default_rng(seed), self.problem.steps
        nodes = random.choice(len(weights), count, p=weights)
        uniforms = random.random((steps, count))
        drawn = random.standard_normal((steps, count, self._states))
        given = track.block, shares, count, nodes, uniforms, drawn
        self._sweep(self._library(filtering=True).paths, *given, backwards=True)
        return drawn.swapaxes(0, 1)

    @cached_property
    def _smoothed(self) -> Array:
        (track, shares, _, weights), described = self._recorded, self._new_rows()
        given = self._new_state(), track.block, shares, weights, described
        self._sweep(self._library(filtering=True).smooth, *given, backwards=True)
        return described

    @property
    def _recorded(self) -> tuple[Track, Array, Array, Array]:
        """Large, and so not kept."""
        steps, graph = self.problem.steps, self._graph
        track = Track(steps * graph.nodes, self._states)
        found = (
            np.empty((steps, graph.edges)),
            np.empty(self.problem.y.shape),
            np.empty(graph.nodes),
        )
        self._sweep(self._library(filtering=True).record, self._new_state(), track.block, *found)
        return track, *found

    def _new_rows(self) -> Array:
        width = self._states * (2 + self._states) + len(self._graph.regimes)
        return np.empty((self.problem.steps, width))

    def _belief(self, described: Array) -> Belief:
        states = self._states
        rows = described[:, : states * (2 + states)].reshape(len(described), -1, states)
        return Belief(rows[:, 0], rows[:, 1], covariance=rows[:, 2:] if states > 1 else None)


class SwitchingStepper(GaussianStepper):
    def __init__(self, problem: Problem, gaussians: int, robust: bool | None) -> None:
        kernel = switching_kernel(problem, gaussians, robust)
        self._graph = graph = histories(problem.symbolic, gaussians, robust)
        run = partial(SwitchingRun, graph=graph)
        super().__init__(kernel, problem.symbolic, len(graph.regimes), run)

    def _observed(self) -> Belief:
        forecast = KernelStepper._observed(self)
        if not self._graph.mixes_gaussians:
            return forecast
        quantiles = np.empty((len(forecast.mean), len(LEVELS)))
        invoke(self.library.live_quantiles, self.block, quantiles)
        return replace(forecast, quantiles=quantiles)


def switching_kalman_filter(
    model: Model,
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: float | None = None,
    gaussians: int = GAUSSIANS,
    robust: bool | None = None,
) -> SwitchingRun:
    """A Kalman filter for each recent history of the regimes, which gives their probabilities.

    Parameters
    ----------
    model, y, inputs, times, start_time, robust : as for `kalman_filter`.
    gaussians : the most that it carries, unless the regimes alone need more. More of them keep
        longer histories apart.

    >>> import signalbench as sb
    >>> run = sb.switching_kalman_filter(sb.RegimeSwitching(), [3.1, 4.0, 7.5, 10.2])
    >>> run.probabilities[:, 1].round(2).tolist()
    [0.0, 0.0, 0.06, 0.89]
    """
    return run_switching(prepare(model, y, inputs, times, start_time), gaussians, robust)


def run_switching(
    problem: Problem, gaussians: int = GAUSSIANS, robust: bool | None = None
) -> SwitchingRun:
    kernel = switching_kernel(problem, gaussians, robust)
    return SwitchingRun(problem, kernel, histories(problem.symbolic, gaussians, robust))


def switching_kernel(
    problem: Problem, gaussians: int = GAUSSIANS, robust: bool | None = None
) -> Kernel:
    check_count("gaussians", gaussians, 1, MOST_NODES)
    symbolic, given = problem.symbolic, settings(None, 1, robust)
    header, source = histories(symbolic, gaussians, robust).header, FOLDER / "switching.c"
    name = "switching Kalman filter"
    return Kernel(name, source, header, problem.parameters, given, burst(symbolic, robust))


def switching_objection(symbolic: SymbolicModel, gaussians: int = GAUSSIANS) -> str:
    """Why the switching filter cannot take the model, or nothing."""
    try:
        histories(symbolic, gaussians, None)
    except InputError as error:
        return str(error)
    return ""
