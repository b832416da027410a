"""Networks without feedback. Each maps windows (batch, taps, inputs) to (batch, outputs)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from signalbench.networks.architectures.initialisation import shrink


class Focused(nn.Module):
    """A static network behind the memory: tanh layers of the sizes `hidden`, then a linear one.

    With no hidden layer it is one neuron for each output. A `bounded` neuron is a tanh, stretched
    to cover the range of a scaled target.
    """

    BOUND = 5.0

    def __init__(self, inputs: int, hidden: list[int], outputs: int, bounded: bool = False) -> None:
        super().__init__()
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.output = nn.Linear(sizes[-1], outputs)
        self.bounded = bounded
        shrink(self.hidden[0] if hidden else self.output)

    def forward(self, windows: Tensor) -> Tensor:
        values = windows.flatten(1)
        for layer in self.hidden:
            values = torch.tanh(layer(values))
        values = self.output(values)
        return torch.tanh(values * (1 / self.BOUND)) * self.BOUND if self.bounded else values


class Distributed(nn.Module):
    """Wan's network: every synapse is an FIR filter, so every layer has a memory of its own.

    Layer l has `taps[l]` taps. Its weights are a linear map of its input's last rows, oldest first.
    """

    def __init__(self, sizes: list[int], taps: list[int]) -> None:
        super().__init__()
        self.taps, self.receptive_field = taps, sum(taps) - len(taps) + 1
        shapes = zip(taps, pairwise(sizes), strict=True)
        self.layers = nn.ModuleList(nn.Linear(count * a, b) for count, (a, b) in shapes)
        shrink(self.layers[0])

    def forward(self, windows: Tensor) -> Tensor:
        values = windows
        for depth, (taps, layer) in enumerate(zip(self.taps, self.layers, strict=True)):
            values = values.tanh() if depth else values
            values = layer(values.unfold(1, taps, 1).transpose(2, 3).flatten(2))
        return values[:, -1]


class Zero(nn.Module):
    """No network at all, which leaves the data path's own estimate as it is."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.zeros = nn.Parameter(torch.zeros(outputs))

    def forward(self, windows: Tensor) -> Tensor:
        return self.zeros.expand(len(windows), -1)
