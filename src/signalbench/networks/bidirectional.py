"""Smoothing with any architecture: one copy reads up to a row, another back to it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from signalbench.networks.stateful import Recurrent

SUMMARY, JOINT = 8, 16  # the outputs of each direction, and the units that join them


class Bidirectional(nn.Module):
    """From windows whose inputs are those of the past and then those of the future."""

    def __init__(self, direction: Callable[[int], nn.Module], outputs: int) -> None:
        super().__init__()
        size = max(SUMMARY, 2 * outputs)
        self.earlier, self.later = direction(size), direction(size)
        self.joint = nn.Linear(2 * size, max(JOINT, size))
        self.output = nn.Linear(2 * size + self.joint.out_features, outputs)

    def forward(self, windows: Tensor) -> Tensor:
        earlier, later = windows.chunk(2, dim=2)
        both = torch.cat([self.earlier(earlier), self.later(later)], dim=1)
        return self.output(torch.cat([both, self.joint(both).tanh()], dim=1))


class OverWindow(nn.Module):
    """A recurrent network run over `length` rows from a zero state, for its last output."""

    def __init__(self, network: Recurrent, lags: int, length: int) -> None:
        super().__init__()
        self.network, self.lags, self.receptive_field = network, lags, lags + length - 1

    def forward(self, windows: Tensor) -> Tensor:
        return self.network(windows.unfold(1, self.lags, 1).transpose(2, 3))[0][:, -1]
