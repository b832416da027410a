"""Networks with feedback. u is a row, x the state before it, and [ , ] joins vectors."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from signalbench.networks.architectures.initialisation import shrink
from signalbench.networks.stateful import Recurrent


class Layered(Recurrent):
    """Layers that each feed back their own output: x_l = tanh(W [x_{l-1}, x_l] + b), x_0 = u.

    That is Elman's network, with a linear read-out of the last layer. With `output_layer`, the
    read-out is a layer with feedback too, as in the recurrent multilayer perceptron.
    """

    def __init__(
        self, inputs: int, hidden: list[int], outputs: int, output_layer: bool = False
    ) -> None:
        super().__init__()
        self.sizes = [*hidden, outputs] if output_layer else hidden
        self.state_size, self.squashed = sum(self.sizes), len(hidden)
        self.layers = nn.ModuleList(nn.Linear(a + b, b) for a, b in pairwise([inputs, *self.sizes]))
        self.output = nn.Identity() if output_layer else nn.Linear(hidden[-1], outputs)
        shrink(self.layers[0])

    def advance(self, row: Tensor, state: Tensor) -> Tensor:
        parts, layers = [], zip(self.layers, _cut(state, self.sizes), strict=True)
        for depth, (layer, own) in enumerate(layers):
            row = layer(torch.cat([row, own], dim=-1))
            parts.append(row := torch.tanh(row) if depth < self.squashed else row)
        return _join(parts)

    def read_out(self, state: Tensor) -> Tensor:
        return self.output(_cut(state, self.sizes)[-1])


class Bilinear(Recurrent):
    """x_k = tanh(sum_ij w_kij x_i u_j + W [u, x] + b): the input chooses the state's transition."""

    def __init__(self, inputs: int, units: int, outputs: int) -> None:
        super().__init__()
        self.state_size = units
        self.layer = nn.Linear(inputs + units + units * inputs, units)
        self.output = nn.Linear(units, outputs)
        shrink(self.layer)
        self.i = [i for i in range(units) for _ in range(inputs)]
        self.j = list(range(inputs)) * units

    def advance(self, row: Tensor, state: Tensor) -> Tensor:
        products = state[..., self.i] * row[..., self.j]
        return torch.tanh(self.layer(torch.cat([row, state, products], dim=-1)))

    def read_out(self, state: Tensor) -> Tensor:
        return self.output(state)


class OutputFeedback(Recurrent):
    """A perceptron of the row and of its own last `delays` outputs, which are its state."""

    def __init__(self, inputs: int, units: int, outputs: int, delays: int) -> None:
        super().__init__()
        self.state_size, self.outputs = delays * outputs, outputs
        self.hidden = nn.Linear(inputs + self.state_size, units)
        self.output = nn.Linear(units, outputs)
        shrink(self.hidden)

    def advance(self, row: Tensor, state: Tensor) -> Tensor:
        output = self.output(torch.tanh(self.hidden(torch.cat([row, state], dim=-1))))
        return torch.cat([output, state[..., : -self.outputs]], dim=-1)

    def read_out(self, state: Tensor) -> Tensor:
        return state[..., : self.outputs]


class Gated(Recurrent):
    """Stacked gated recurrent units (Cho et al. 2014), in the form that torch gives them.

    r, z = sigmoid(W [u, x] + b);   n = tanh(U u + c + r (V x + d));   x = (1 - z) n + z x
    """

    def __init__(self, inputs: int, units: int, layers: int, outputs: int) -> None:
        super().__init__()
        hidden = [units] * layers
        self.sizes, self.state_size = hidden, sum(hidden)
        pairs = list(pairwise([inputs, *hidden]))
        self.from_row = nn.ModuleList(nn.Linear(a, 3 * b) for a, b in pairs)
        self.from_state = nn.ModuleList(nn.Linear(b, 3 * b) for _, b in pairs)
        self.output = nn.Linear(hidden[-1], outputs)

    def advance(self, row: Tensor, state: Tensor) -> Tensor:
        parts = []
        layers = zip(self.from_row, self.from_state, _cut(state, self.sizes), strict=True)
        for (from_row, from_state, own), size in zip(layers, self.sizes, strict=True):
            gates, proposal = from_row(row).split([2 * size, size], dim=-1)
            own_gates, own_proposal = from_state(own).split([2 * size, size], dim=-1)
            reset, keep = torch.sigmoid(gates + own_gates).split([size, size], dim=-1)
            new = torch.tanh(proposal + reset * own_proposal)
            parts.append(row := new + keep * (own - new))
        return _join(parts)

    def read_out(self, state: Tensor) -> Tensor:
        return self.output(_cut(state, self.sizes)[-1])

    def forward(
        self, windows: Tensor, state: Tensor | None = None, teacher: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The same by torch's own loop over time, which is quicker."""
        if state is None:
            state = windows.new_zeros(len(windows), self.state_size)
        layers: Any = zip(self.from_row, self.from_state, strict=True)
        outputs, last = torch.gru(
            windows.flatten(2),
            torch.stack(_cut(state, self.sizes)),
            [part for a, b in layers for part in (a.weight, b.weight, a.bias, b.bias)],
            has_biases=True,
            num_layers=len(self.sizes),
            dropout=0.0,
            train=self.training,
            bidirectional=False,
            batch_first=True,
        )
        return self.output(outputs), _join(list(last))


def _cut(state: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
    return state.split(sizes, dim=-1) if len(sizes) > 1 else (state,)


def _join(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
