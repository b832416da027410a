"""KalmanNet (Revach et al. 2022): the model predicts, and a recurrent network gives the gain.

x_t = f(x_{t-1}) + K_t (y_t - h(f(x_{t-1})))
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from signalbench.backends.torch import mean
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.gaps import age, shifted
from signalbench.filters.angles import wrapped
from signalbench.filters.divergence import lost_signal
from signalbench.hybrid.gain import GainNetwork, Memory
from signalbench.hybrid.rows import Indices, Rows
from signalbench.models.problem import Problem

ASTRAY = 1e6  # standard deviations from the training states, at which the filter starts afresh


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
            x = rows.transition.mean(before, rows[t])
            x[self.astray(x)] = self.scales.centre

    def _step(self, streams: Streams, t: Indices) -> Streams:
        rows, row = self.rows, self.rows[t]
        prior = mean(rows.transition, streams.x, row)
        error = torch.from_numpy(self._y[t]) - mean(rows.observation, prior, row)
        innovation = unwound(error, rows.periods) * torch.from_numpy(self._weights[t])
        change, memory = torch.from_numpy(self._changes[t]), Memory(*streams[3:])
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

    def estimates(self, problem: Problem, horizons: Sequence[int]) -> list[Estimate]:
        """For one sequence. At a horizon of 0 it filters."""
        rows, t = Rows([problem]), np.arange(problem.steps)
        network = GainNetwork(len(self.scales.state), len(self.scales.observation))
        network.load_state_dict({name: torch.tensor(one) for name, one in self.weights.items()})
        recursion = Recursion(network, self.scales, rows)
        with torch.inference_mode():
            filtered = recursion.run(recursion.start(rows.x0[None]), t[:, None])[0][:, 0].numpy()
        reach = {horizon: min(horizon, len(t)) for horizon in (1, *horizons)}
        ahead = enumerate(islice(recursion.ahead(filtered, t), max(reach.values()) + 1))
        means = {horizon: x for horizon, x in ahead if horizon in reach.values()}
        seen = np.where(np.isnan(rows.y).all(axis=1, keepdims=True), np.nan, 0)

        def beliefs(horizon: int) -> tuple[Belief, Belief]:
            x, last = means[reach[horizon]], len(self.state_variances) - 1
            ages = np.minimum(age(seen, horizon)[:, 0], last)
            y = wrapped(rows.observation.mean(x, rows[t]), rows.periods)
            state = Belief(wrapped(x, rows.state_periods), self.state_variances[ages])
            return state, Belief(y, self.observation_variances[ages])

        expected = beliefs(1)[1]
        assert expected.variance is not None
        reason = lost_signal(rows.y, expected.mean, expected.variance, rows.periods.tolist())
        if recursion.restarted:
            reason = f"the filter diverged at row {recursion.restarted[0] + 1}, and started afresh"
        pairs = zip(horizons, map(beliefs, horizons), strict=True)
        return [Estimate(x, y if horizon else None, reason) for horizon, (x, y) in pairs]
