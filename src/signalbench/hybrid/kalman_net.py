"""KalmanNet (Revach et al. 2022): the model predicts, and a recurrent network gives the gain.

x_t = f(x_{t-1}) + K_t (y_t - h(f(x_{t-1})))
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalbench.backends.torch import mean
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.gaps import age, shifted
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError
from signalbench.filters import divergence
from signalbench.filters.angles import wrapped
from signalbench.hybrid.gain import Covariances, GainNetwork
from signalbench.hybrid.rows import Indices, Rows
from signalbench.models.problem import Problem
from signalbench.networks.devices import isolated

ASTRAY = 1e6  # standard deviations from the training states, at which the filter starts afresh
RESTARTED = "the filter diverged at row {}, and started afresh"


class Scales(NamedTuple):
    """Of each component, in the training rows."""

    centre: Array  # of the states
    spread: Array  # their standard deviation
    state: Array  # the unit of the network's differences of states, and of its errors
    observation: Array  # and that of observations


class Streams(NamedTuple):
    """What many filters carry from row to row. Differences are in the units of `Scales`."""

    x: Tensor
    evolution: Tensor
    update: Tensor
    process: Tensor
    state: Tensor
    innovation: Tensor


class Recursion:
    """The filter, on many streams at once that are each at a row of their own."""

    def __init__(self, network: GainNetwork, scales: Scales, rows: Rows) -> None:
        self.network, self.scales, self.rows = network, scales, rows
        changes = wrapped(rows.y - rows.previous(rows.y, np.nan), rows.periods)
        self._changes = np.nan_to_num(changes / scales.observation)
        self._y, self._weights = np.nan_to_num(rows.y), np.isfinite(rows.y) / scales.observation
        self._unit = torch.tensor(scales.state)
        self.restarted: list[int] = []  # the rows at which a stream went astray

    def start(self, x: Array) -> Streams:
        still = torch.zeros(x.shape, dtype=torch.float64)
        return Streams(torch.tensor(x), still, still, *self.network.first_memory(len(x)))

    def restart(self, streams: Streams, chosen: NDArray[np.bool_], x: Array) -> Streams:
        """With the chosen ones back at the start, at `x`."""
        if not chosen.any():
            return streams
        fresh = self.start(np.broadcast_to(x, streams.x.shape))
        pairs, where = zip(fresh, streams, strict=True), torch.from_numpy(chosen)[:, None]
        return Streams(*(torch.where(where, new, old) for new, old in pairs))

    def run(self, streams: Streams, t: Indices) -> tuple[Tensor, Streams]:
        """The estimates, (steps, streams, states), at the rows `t`, (steps, streams)."""
        estimates = []
        for now in t:
            streams = self.restart(streams, self.rows.positions[now] == 0, self.rows.x0)
            streams = self._step(streams, now)
            if (astray := self.astray(streams.x.detach().numpy())).any():
                self.restarted += now[astray].tolist()
                streams = self.restart(streams, astray, self.scales.centre)
            estimates.append(streams.x)
        return torch.stack(estimates), streams

    def astray(self, x: Array) -> NDArray[np.bool_]:
        near = np.abs(x - self.scales.centre) < ASTRAY * self.scales.spread
        return np.logical_not(near.all(axis=1))

    def ahead(self, x: Array, t: Indices) -> Iterator[Array]:
        """The estimates of the consecutive rows `t` from one row fewer each time, the first `x`."""
        rows = self.rows
        while True:
            yield x
            before = np.where(rows.positions[t, None] > 0, shifted(x, 1), rows.x0)
            x = self.moved(before, t)

    def moved(self, x: Array, t: Indices) -> Array:
        """To the rows `t` from the ones before, by the model alone."""
        x = self.rows.transition.mean(x, self.rows[t])
        x[self.astray(x)] = self.scales.centre
        return x

    def _step(self, streams: Streams, t: Indices) -> Streams:
        rows, row = self.rows, self.rows[t]
        prior = mean(rows.transition, streams.x, row)
        error = torch.from_numpy(self._y[t]) - mean(rows.observation, prior, row)
        innovation = unwound(error, rows.periods) * torch.from_numpy(self._weights[t])
        change, memory = torch.from_numpy(self._changes[t]), Covariances(*streams[3:])
        gain, memory = self.network(change, innovation, streams.evolution, streams.update, memory)
        update = (gain * innovation[:, None]).sum(dim=2)
        x = unwound(prior + update * self._unit, rows.state_periods)
        return Streams(x, unwound(x - streams.x, rows.state_periods) / self._unit, update, *memory)


def unwound(values: Tensor, periods: Array) -> Tensor:
    """`wrapped`, for a tensor."""
    if not periods.any():
        return values
    plain = values.detach().numpy()
    return values + torch.from_numpy(wrapped(plain, periods) - plain)


@dataclass(frozen=True)
class FittedKalmanNet:
    """The network has no covariance, so the variances are its squared errors in validation."""

    weights: Learned
    scales: Scales
    state_variances: Array  # (ages, states): by the rows since the last observation used
    observation_variances: Array  # (ages, observed)
    parameters: Array | None = None  # the model's, where priors stood in for some in training

    def network(self) -> GainNetwork:
        network = GainNetwork(len(self.scales.state), len(self.scales.observation))
        network.load_state_dict({name: torch.tensor(one) for name, one in self.weights.items()})
        return network

    def rows(self, problem: Problem, first: int = 0) -> Rows:
        known = problem.parameters if self.parameters is None else self.parameters
        return Rows([replace(problem, parameters=known)], first)

    def beliefs(self, rows: Rows, x: Array, t: Indices, ages: Indices) -> tuple[Belief, Belief]:
        """About the states and the observations of the rows `t`, so long after the last reading."""
        ages = np.minimum(ages, len(self.state_variances) - 1)
        y = wrapped(rows.observation.mean(x, rows[t]), rows.periods)
        state = Belief(wrapped(x, rows.state_periods), self.state_variances[ages])
        return state, Belief(y, self.observation_variances[ages])

    def estimates(self, problem: Problem, horizons: Sequence[int]) -> list[Estimate]:
        """For one sequence. At a horizon of 0 it filters."""
        rows, t = self.rows(problem), np.arange(problem.steps)
        recursion = Recursion(self.network(), self.scales, rows)
        with torch.inference_mode():
            filtered = recursion.run(recursion.start(rows.x0[None]), t[:, None])[0][:, 0].numpy()
        steps = {horizon: min(horizon, len(t)) for horizon in (1, *horizons)}
        ahead = enumerate(islice(recursion.ahead(filtered, t), max(steps.values()) + 1))
        means = {horizon: x for horizon, x in ahead if horizon in steps.values()}
        seen = np.where(np.isnan(rows.y).all(axis=1, keepdims=True), np.nan, 0)

        def beliefs(horizon: int) -> tuple[Belief, Belief]:
            return self.beliefs(rows, means[steps[horizon]], t, age(seen, horizon)[:, 0])

        expected = beliefs(1)[1]
        assert expected.variance is not None
        moments, periods = (expected.mean, expected.variance), rows.periods.tolist()
        reason = divergence.lost_signal(rows.y, *moments, periods, problem.first_scored)
        if recursion.restarted:
            reason = RESTARTED.format(recursion.restarted[0] + 1)
        pairs = zip(horizons, map(beliefs, horizons), strict=True)
        return [Estimate(x, y if horizon else None, reason) for horizon, (x, y) in pairs]


class LiveKalmanNet(Stepper):
    """The same `Recursion`, on each new row and the one before it."""

    def __init__(self, fitted: FittedKalmanNet, problem: Problem) -> None:
        self._fitted, self._problem = fitted, problem
        with isolated(0):
            self._network, rows = fitted.network(), fitted.rows(problem)
        streams = Recursion(self._network, fitted.scales, rows).start(rows.x0[None])
        watches = np.zeros((problem.y.shape[1], divergence.WATCH_SIZE))
        self._kept = self._arrays(streams, problem.y[0], watches, 0, 0, 0)

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        kept, (row, age, restarted) = self._kept, self._kept["counts"]
        watches, periods = kept["watches"].copy(), self._problem.symbolic.periods
        expected: Any = self.predict(inputs[None], np.array([dt])).observation
        divergence.watch(watches, row, y[None], expected.mean, expected.variance, periods)
        both = np.stack([kept["y"], y]), np.stack([inputs, inputs]), np.full(2, dt)
        rows = self._rows(*both, row - 1)
        recursion = Recursion(self._network, self._fitted.scales, rows)
        with torch.inference_mode():
            streams = Streams(*(torch.tensor(kept[name]) for name in Streams._fields))
            streams = recursion.run(streams, np.ones((1, 1), int))[1]
        restarted = restarted or (row + 1) * len(recursion.restarted)
        age = (age + 1) * np.isnan(y).all()
        self._kept = self._arrays(streams, y, watches, row + 1, age, restarted)

    def filtered(self) -> Belief:
        fitted, periods = self._fitted, self._problem.symbolic.state_periods
        age = min(self._kept["counts"][1], len(fitted.state_variances) - 1)
        return Belief(
            wrapped(self._kept["x"][0].copy(), periods), fitted.state_variances[age].copy()
        )

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        x, (row, age, _), steps = self._kept["x"], self._kept["counts"], len(dt)
        rows = self._rows(self._problem.y.repeat(steps, axis=0), inputs, dt, row)
        recursion = Recursion(self._network, self._fitted.scales, rows)
        for t in np.arange(steps)[:, None]:
            x = recursion.moved(x, t)
        state, observation = self._fitted.beliefs(rows, x, t, np.array([age + steps]))
        return Estimate(state[0], observation[0], self.unreliable)

    def state(self) -> Learned:
        return {name: part.copy() for name, part in self._kept.items()}

    def restore(self, state: Learned) -> None:
        if any(np.shape(state.get(name, [])) != part.shape for name, part in self._kept.items()):
            raise InputError("that state is not this filter's")
        self._kept = {name: np.array(state[name], part.dtype) for name, part in self._kept.items()}

    @property
    def unreliable(self) -> str:
        row = self._kept["counts"][2]
        return RESTARTED.format(row) if row else divergence.verdict(self._kept["watches"])

    def _rows(self, y: Array, inputs: Array, dt: Array, first: int) -> Rows:
        return self._fitted.rows(replace(self._problem, y=y, inputs=inputs, dt=dt), first)

    @staticmethod
    def _arrays(streams: Streams, y: Array, watches: Array, *counts: int) -> Learned:
        """The counts are the rows read, those since a reading, and the first to diverge."""
        arrays = {name: np.array(part.numpy()) for name, part in streams._asdict().items()}
        return arrays | {"y": y.copy(), "watches": watches, "counts": np.array(counts)}
