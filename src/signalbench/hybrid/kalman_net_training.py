"""Train KalmanNet on the true states, by truncated backpropagation through the filter."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.gaps import centre_and_scale
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.hybrid.gain import GainNetwork
from signalbench.hybrid.kalman_net import FittedKalmanNet, Recursion, Scales, Streams, unwound
from signalbench.hybrid.rows import Rows
from signalbench.models.problem import Problem
from signalbench.networks.descent import Descent
from signalbench.networks.heads import MeanHead
from signalbench.networks.sources import Simulator, batches
from signalbench.networks.training import Schedule, train

UPDATES = 20  # in a round
STREAM_ROWS = 200  # that a stream runs for, on average, before it moves to another row
VALIDATION_SHARE, MOST_VALIDATION_ROWS = 0.2, 10_000
AGES = 100  # for which variances are measured, unless a horizon is longer


@dataclass(frozen=True)
class Settings:
    """Those of `methods.kalman_net.KalmanNet`, which documents them."""

    rounds: int
    patience: int
    learning_rate: float
    weight_decay: float
    streams: int
    sequence_length: int


@dataclass(frozen=True)
class Course:
    """Rows to train on."""

    rows: Rows
    states: Array  # NaN where there is no truth
    filled: Array  # with a filter's estimates there, from which a stream can start

    @classmethod
    def recorded(cls, problems: Sequence[Problem], states: Array, guess: Belief | None) -> "Course":
        filled = np.where(np.isnan(states), guess.mean, states) if guess else states
        return cls(Rows(problems), states, filled)

    @classmethod
    def simulated(
        cls, simulator: Simulator, rows: int, random: np.random.Generator
    ) -> Iterator["Course"]:
        """Ever new ones. The filter is told the priors' typical values, not each sequence's own."""
        like = replace(simulator.problem, parameters=simulator.typical)
        for draws in batches(simulator, max(math.ceil(rows / simulator.steps), 16), random):
            y, inputs, states, dt = (part.swapaxes(0, 1) for part in draws)
            problems = [replace(like, y=y[k], inputs=inputs[k], dt=dt[k]) for k in range(len(y))]
            truth = np.concatenate(states)
            yield cls(Rows(problems), truth, truth)


def fit_kalman_net(
    course: Course,
    settings: Settings,
    horizon: int,
    random: np.random.Generator,
    report: Callable[[int, float], None],
    simulator: Simulator | None = None,
    unknown_variance: Array | None = None,
) -> FittedKalmanNet:
    """With the weights that did best on the last rows. `horizon` is the longest to be asked for.

    With a `simulator`, each round has fresh rows. A state with no truth has its `unknown_variance`.
    """
    if (~np.isnan(course.states)).any(axis=1).sum() < 5:
        raise InputError("kalman_net needs at least 5 training rows with a true state")

    needed = UPDATES * settings.streams * settings.sequence_length
    courses = simulator and Course.simulated(simulator, needed, random)

    def prepare() -> None:
        if courses:
            descent.feed(fresh := next(courses), len(fresh.rows))

    with np.errstate(all="ignore"):
        descent = _ThroughFilter(course, settings, random)
        schedule = Schedule(settings.rounds, settings.patience, anneals=True)
        train(descent, schedule, lambda: descent.validate()[0], report, prepare)
        weights = {name: part.numpy() for name, part in descent.network.state_dict().items()}
        scales = descent.held_out.scales
        otherwise = scales.spread if unknown_variance is None else np.sqrt(unknown_variance)
        parameters = simulator.typical if simulator and simulator.priors else None
        return FittedKalmanNet(weights, scales, *descent.variances(horizon, otherwise), parameters)


class _ThroughFilter(Descent):
    """Streams run on through the training rows. One that moves starts from the true state."""

    def __init__(self, course: Course, settings: Settings, random: np.random.Generator) -> None:
        self.rows, self.states = course.rows, course.states
        self.settings, self.random = settings, random
        self.centre, spread = centre_and_scale(course.filled)
        self.before = self._before(course)
        scales, gain = self._scales_and_gain(course.filled, spread)
        network = GainNetwork(*gain.shape)
        network.start_at(torch.tensor(gain))
        super().__init__(network, "adam", settings.learning_rate, settings.weight_decay)
        self.held_out = Recursion(network, scales, self.rows)
        usable = np.flatnonzero((~np.isnan(self.states)).any(axis=1))
        stop, share = usable[-1] + 1, math.ceil(VALIDATION_SHARE * len(usable))
        held = min(stop - usable[-share], MOST_VALIDATION_ROWS)
        length = min(held, STREAM_ROWS)
        self.validation = np.arange(stop - held // length * length, stop).reshape(-1, length).T
        self.feed(course, self.validation[0, 0])

    def feed(self, course: Course, end: int) -> None:
        """Train on its rows before `end` from now on."""
        self.recursion = Recursion(self.held_out.network, self.held_out.scales, course.rows)
        self.truth, self.starts, self.end = course.states, self._before(course), end
        self.t = self.random.integers(end, size=self.settings.streams)
        self.streams = self.recursion.start(self.starts[self.t])

    def _train(self, round: int) -> None:
        length = min(self.settings.sequence_length, self.end)
        for _ in range(UPDATES):
            moves = self.random.random(len(self.t)) < length / STREAM_ROWS
            moves |= self.t + length > self.end
            # Starts before the first row count as the first, which would otherwise be seldom met.
            starts = self.random.integers(-length, self.end - length + 1, size=len(self.t))
            self.t = np.where(moves, np.maximum(starts, 0), self.t)
            streams = self.recursion.restart(self.streams, moves, self.starts[self.t])
            t = self.t + np.arange(length)[:, None]
            estimates, streams = self.recursion.run(streams, t)
            self.streams, self.t = Streams(*(one.detach() for one in streams)), self.t + length
            gradient = self._backward(self._squared_error(estimates, self.truth[t]).log())
            self._descend(gradient if gradient.isfinite().all() else None)

    @torch.inference_mode()
    def validate(self) -> tuple[float, Array]:
        """The squared error on the held-out rows, and their estimates in order."""
        t = self.validation
        estimates, _ = self.held_out.run(self.held_out.start(self.before[t[0]]), t)
        loss = float(self._squared_error(estimates, self.states[t]))
        return loss, estimates.transpose(0, 1).flatten(0, 1).numpy()

    def variances(self, horizon: int, otherwise: Array) -> tuple[Array, Array]:
        """Of the states and of the observations, from 0, 1, 2, ... rows back."""
        rows, t, scales = self.rows, self.validation.T.ravel(), self.held_out.scales
        ages = min(max(horizon, AGES), max(len(t) // 2, 1))
        states, observations = [], []
        for age, x in enumerate(islice(self.held_out.ahead(self.validate()[1], t), ages + 1)):
            y, known = rows.observation.mean(x, rows[t]), slice(min(age, len(t) - 1), None)
            errors = wrapped(x - self.states[t], rows.state_periods)
            states.append(_size(errors[known], otherwise) ** 2)
            errors = wrapped(y - rows.y[t], rows.periods)
            observations.append(_size(errors[known], scales.observation) ** 2)
        return np.maximum.accumulate(states), np.maximum.accumulate(observations)

    def _squared_error(self, estimates: Tensor, truth: Array) -> Tensor:
        errors = unwound(
            estimates - torch.from_numpy(np.nan_to_num(truth)), self.rows.state_periods
        )
        errors = errors / torch.from_numpy(self.held_out.scales.state)
        return MeanHead().squared_error(errors, torch.from_numpy(0 * truth)) + 1e-30

    def _before(self, course: Course) -> Array:
        """The state before each row."""
        filled = np.where(np.isfinite(course.filled), course.filled, self.centre)
        return course.rows.previous(filled, course.rows.x0)

    def _scales_and_gain(self, states: Array, spread: Array) -> tuple[Scales, Array]:
        """Units in which a gain is about 1, and the gain that trusts both sides alike."""
        rows = self.rows
        t = np.arange(0, len(rows), len(rows) // 2000 + 1)
        prior = rows.transition.mean(self.before[t], rows[t])
        errors = wrapped(rows.y[t] - rows.observation.mean(prior, rows[t]), rows.periods)
        observation = _size(errors, np.ones(errors.shape[1]))
        state = _size(wrapped(states[t] - self.before[t], rows.state_periods), spread)
        slopes = rows.observation.jacobian(prior, rows[t]) * state / observation[:, None]
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        steepest = np.sqrt((slopes**2).mean(axis=0).max()) or 1
        slope = slopes.mean(axis=0) / steepest
        gain = np.linalg.solve(slope @ slope.T + np.eye(len(slope)), slope).T
        return Scales(self.centre, spread, state / steepest, observation), gain


def _size(errors: Array, otherwise: Array) -> Array:
    """The root mean square of each column's finite values, where that is above zero."""
    seen = np.isfinite(errors)
    size = np.sqrt((np.where(seen, errors, 0) ** 2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    return np.where(size > 0, size, otherwise)
