"""KalmanNet's gain network: architecture 2 of Revach et al. (2022), at its published widths."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from signalbench.hybrid.sizes import HIDDEN_WIDTH, INPUT_WIDTH


class Covariances(NamedTuple):
    """What stands for the covariances of the process noise, the state and the innovation."""

    process: Tensor
    state: Tensor
    innovation: Tensor


class GainNetwork(nn.Module):
    """Three GRUs in the order of the Kalman filter's covariances, and a head for the gain."""

    def __init__(self, states: int, observed: int) -> None:
        super().__init__()
        self.shape = states, observed
        square, seen, entries = states**2, observed**2, states * observed
        self.of_update = _dense(states, INPUT_WIDTH * states)
        self.of_evolution = _dense(states, INPUT_WIDTH * states)
        self.of_observation = _dense(2 * observed, INPUT_WIDTH * 2 * observed)
        self.process = nn.GRUCell(INPUT_WIDTH * states, square)
        self.state = nn.GRUCell(square + INPUT_WIDTH * states, square)
        self.of_state = _dense(square, seen)
        self.innovation = nn.GRUCell(seen + INPUT_WIDTH * 2 * observed, seen)
        self.head = _dense(square + seen, HIDDEN_WIDTH * (square + seen))
        self.gain = nn.Linear(HIDDEN_WIDTH * (square + seen), entries)
        self.of_gain = _dense(seen + entries, square)
        self.posterior = _dense(2 * square, square)

    @torch.no_grad()
    def start_at(self, gain: Tensor) -> None:
        """Begin near a constant gain. A random one makes the filter, and the loss, explode."""
        self.gain.weight *= 0.01
        self.gain.bias.copy_(gain.ravel())

    def first_memory(self, streams: int) -> Covariances:
        states, observed = (torch.eye(size).ravel().expand(streams, -1) for size in self.shape)
        return Covariances(states, torch.zeros_like(states), observed)

    def forward(
        self,
        change: Tensor,
        innovation: Tensor,
        evolution: Tensor,
        update: Tensor,
        memory: Covariances,
    ) -> tuple[Tensor, Covariances]:
        """The gain, (streams, states, observed), from the directions of four differences.

        They are the observation less the one before and less its prediction, and the last estimate
        less the one before and less its own prediction.
        """
        process = self.process(self.of_update(_direction(update)), memory.process)
        state = self.state(_joined(process, self.of_evolution(_direction(evolution))), memory.state)
        seen = self.of_observation(_joined(_direction(change), _direction(innovation)))
        spread = self.innovation(_joined(self.of_state(state), seen), memory.innovation)
        gain = self.gain(self.head(_joined(state, spread)))
        state = self.posterior(_joined(state, self.of_gain(_joined(spread, gain))))
        return gain.view(-1, *self.shape), Covariances(process, state, spread)


def _dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def _direction(vectors: Tensor) -> Tensor:
    return normalize(vectors, eps=1e-3).float()


def _joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=1)
