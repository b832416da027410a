"""Train KalmanNet on the true states, by truncated backpropagation through the filter."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from signalbench.core.arrays import Array
from signalbench.core.gaps import centre_and_scale
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.hybrid.gain import GainNetwork
from signalbench.hybrid.kalman_net import (
    FittedKalmanNet,
    Recursion,
    Scales,
    Streams,
    unwound,
)
from signalbench.hybrid.rows import Indices, Rows
from signalbench.models.problem import Problem
from signalbench.networks import lightning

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


def train(
    problems: Sequence[Problem],
    states: Array,
    settings: Settings,
    horizon: int,
    seed: int,
    report: Callable[[int, float], None],
) -> FittedKalmanNet:
    """With the weights that did best on the last rows. `horizon` is the longest to be asked for."""
    rows = Rows(problems)
    if len(rows) < 5 or not np.isfinite(states).all(axis=1).any():
        raise InputError("kalman_net needs at least 5 training rows, and their true states")
    with np.errstate(all="ignore"):
        trainer = _Trainer(rows, states, settings, np.random.default_rng(seed))
        network = trainer.recursion.network
        best, lowest, stale = copy.deepcopy(network.state_dict()), trainer.validate()[0], 0

        def train_round(round: int) -> bool:
            nonlocal best, lowest, stale
            trainer.train((1 + math.cos(math.pi * round / settings.rounds)) / 2)
            loss, stale = trainer.validate()[0], stale + 1
            if loss < lowest:
                best, lowest, stale = copy.deepcopy(network.state_dict()), loss, 0
            report(round, loss)
            return stale >= settings.patience

        lightning.run(network, train_round, settings.rounds)
        network.load_state_dict(best)
        weights = {name: tensor.numpy() for name, tensor in best.items()}
        return FittedKalmanNet(weights, trainer.recursion.scales, *trainer.variances(horizon))


class _Trainer:
    """Streams run on through the training rows. One that moves starts from the true state."""

    def __init__(
        self, rows: Rows, states: Array, settings: Settings, random: np.random.Generator
    ) -> None:
        self.rows, self.states, self.settings, self.random = rows, states, settings, random
        centre, spread = centre_and_scale(states)
        self.before = rows.previous(np.where(np.isnan(states), centre, states), rows.x0)
        scales, gain = self._scales_and_gain(centre, spread)
        network = GainNetwork(*gain.shape)
        network.start_at(torch.tensor(gain))
        self.recursion = Recursion(network, scales, rows)
        self.optimizer = torch.optim.AdamW(
            network.parameters(), weight_decay=settings.weight_decay, fused=True
        )
        held = min(math.ceil(VALIDATION_SHARE * len(rows)), MOST_VALIDATION_ROWS)
        length = min(held, STREAM_ROWS)
        self.end = len(rows) - held // length * length  # of the rows that it trains on
        self.validation = np.arange(self.end, len(rows)).reshape(-1, length).T
        self.t = random.integers(self.end, size=settings.streams)
        self.streams = self.recursion.start(self.before[self.t])

    def train(self, pace: float) -> None:
        """One round, at this share of the learning rate."""
        length, network = min(self.settings.sequence_length, self.end), self.recursion.network
        self.optimizer.param_groups[0]["lr"] = pace * self.settings.learning_rate
        for _ in range(UPDATES):
            moves = self.random.random(len(self.t)) < length / STREAM_ROWS
            moves |= self.t + length > self.end
            # Starts before the first row count as the first, which would otherwise be seldom met.
            starts = self.random.integers(-length, self.end - length + 1, size=len(self.t))
            self.t = np.where(moves, np.maximum(starts, 0), self.t)
            streams = self.recursion.restart(self.streams, moves, self.before[self.t])
            t = self.t + np.arange(length)[:, None]
            estimates, streams = self.recursion.run(streams, t)
            self.streams, self.t = Streams(*(one.detach() for one in streams)), self.t + length
            self.optimizer.zero_grad()
            self._squared_error(estimates, t).log().backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                self.optimizer.step()

    @torch.no_grad()
    def validate(self) -> tuple[float, Array]:
        """The squared error on the held-out rows, and their estimates in order."""
        t = self.validation
        estimates, _ = self.recursion.run(self.recursion.start(self.before[t[0]]), t)
        return float(self._squared_error(estimates, t)), estimates.transpose(0, 1).flatten(
            0, 1
        ).numpy()

    def variances(self, horizon: int) -> tuple[Array, Array]:
        """Of the states and of the observations, from 0, 1, 2, ... rows back."""
        rows, t, scales = self.rows, np.arange(self.end, len(self.rows)), self.recursion.scales
        ages = min(max(horizon, AGES), max(len(t) // 2, 1))
        states, observations = [], []
        for age, x in enumerate(islice(self.recursion.ahead(self.validate()[1], t), ages + 1)):
            y, known = rows.observation.mean(x, rows[t]), slice(min(age, len(t) - 1), None)
            errors = wrapped(x - self.states[t], rows.state_periods)
            states.append(_size(errors[known], scales.spread) ** 2)
            errors = wrapped(y - rows.y[t], rows.periods)
            observations.append(_size(errors[known], scales.observation) ** 2)
        return np.maximum.accumulate(states), np.maximum.accumulate(observations)

    def _squared_error(self, estimates: Tensor, t: Indices) -> Tensor:
        truth = self.states[t]
        errors = unwound(
            estimates - torch.from_numpy(np.nan_to_num(truth)), self.rows.state_periods
        )
        weights = np.isfinite(truth) / self.recursion.scales.state
        return (errors * torch.from_numpy(weights)).square().mean() + 1e-30

    def _scales_and_gain(self, centre: Array, spread: Array) -> tuple[Scales, Array]:
        """Units in which a gain is about 1, and the gain that trusts both sides alike."""
        rows = self.rows
        t = np.arange(0, len(rows), len(rows) // 2000 + 1)
        prior = rows.transition.mean(self.before[t], rows[t])
        errors = wrapped(rows.y[t] - rows.observation.mean(prior, rows[t]), rows.periods)
        observation = _size(errors, np.ones(errors.shape[1]))
        state = _size(wrapped(self.states[t] - self.before[t], rows.state_periods), spread)
        slopes = rows.observation.jacobian(prior, rows[t]) * state / observation[:, None]
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        steepest = np.sqrt((slopes**2).mean(axis=0).max()) or 1
        slope = slopes.mean(axis=0) / steepest
        gain = np.linalg.solve(slope @ slope.T + np.eye(len(slope)), slope).T
        return Scales(centre, spread, state / steepest, observation), gain


def _size(errors: Array, otherwise: Array) -> Array:
    """The root mean square of each column's finite values, where that is above zero."""
    seen = np.isfinite(errors)
    size = np.sqrt((np.where(seen, errors, 0) ** 2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    return np.where(size > 0, size, otherwise)
