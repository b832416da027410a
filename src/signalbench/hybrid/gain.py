"""KalmanNet's gain network: architecture 2 of Revach et al. (2022), at its published widths."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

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
        self.of_update = _Dense(states, INPUT_WIDTH * states)
        self.of_evolution = _Dense(states, INPUT_WIDTH * states)
        self.of_observation = _Dense(2 * observed, INPUT_WIDTH * 2 * observed)
        self.process = nn.GRUCell(INPUT_WIDTH * states, square)
        self.state = nn.GRUCell(square + INPUT_WIDTH * states, square)
        self.of_state = _Dense(square, seen)
        self.innovation = nn.GRUCell(seen + INPUT_WIDTH * 2 * observed, seen)
        self.head = _Dense(square + seen, HIDDEN_WIDTH * (square + seen))
        self.gain = nn.Linear(HIDDEN_WIDTH * (square + seen), entries)
        self.of_gain = _Dense(seen + entries, square)
        self.posterior = _Dense(2 * square, square)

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


class _Dense(nn.Sequential):
    """A linear layer and a ReLU. Calling each as a module would cost more than its arithmetic."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(layer := nn.Linear(inputs, outputs))
        self._own = layer.weight, layer.bias

    def __call__(self, values: Tensor) -> Tensor:
        return linear(values, *self._own).relu_()


def _direction(vectors: Tensor) -> Tensor:
    return (
        vectors / torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_min(1e-3)
    ).float()


def _joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=1)
