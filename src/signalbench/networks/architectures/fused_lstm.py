"""LSTMs whose whole forward or backward pass is one call into C."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from signalbench.networks.architectures.lstm_kernel import (
    KEEP_ALL,
    KEEP_NONE,
    KEEP_TILE,
    Shape,
    library,
)
from signalbench.networks.heads import head_for
from signalbench.networks.stateful import Recurrent

# Wider layers than this are faster in torch's own LSTM.
WIDEST_FUSED = 128


class _FusedLSTM(nn.Module):
    """A stacked LSTM and a linear read-out, on rows (batch, time, inputs).

    With no state it starts from zero and is read out at the last time. A state is (batch, layers
    x 2 x units), with h before c; it is then read out at every time.

    `weights` holds the parameters of an `nn.LSTM` and then of an `nn.Linear`, in their order and
    drawn as they draw them. One flat tensor makes an optimizer's step cheap.
    """

    def __init__(self, inputs: int, hidden_units: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.sizes = inputs, hidden_units, layers, outputs
        self.state_size = 2 * layers * hidden_units
        lstm = nn.LSTM(inputs, hidden_units, layers)
        parts = [*lstm.parameters(), *nn.Linear(hidden_units, outputs).parameters()]
        self._shapes = [part.shape for part in parts]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(parts).detach())

    def fused_gradient(
        self, rows: Tensor, targets: Tensor, state: Tensor | None = None
    ) -> Callable[[], Tensor]:
        """A function that gives the gradient of the head's loss, at the current weights.

        It equals a pass through autograd, whose bookkeeping takes as long as a small network does.
        Each call may overwrite the last one's result, and moves a `state` on in place.
        """
        weights, outputs, count = self.weights, self.sizes[-1], targets.shape[-1]
        read = rows.shape[: 1 if state is None else 2]
        if targets.shape[:-1] != read or outputs not in (count, 2 * count):
            raise ValueError(f"targets must be {(*read, outputs)}, not {tuple(targets.shape)}")

        def by_autograd() -> Tensor:
            found, last = self.unfused(rows, None if state is None else state.clone())
            if state is not None:
                state.copy_(last.detach())
            slopes = head_for(outputs > count).slopes(found.detach(), targets)
            return torch.autograd.grad(found, weights, slopes)[0]

        if not self._suits_c(rows, state, targets):
            return by_autograd
        kernel, shape = library(), self._shape(rows, state, KEEP_TILE)
        gradient = torch.empty_like(weights)
        workspace = gradient.new_empty(kernel.lstm_workspace(shape))
        arrays = weights, rows.contiguous(), state, targets.contiguous(), gradient, workspace

        def by_kernel() -> Tensor:
            kernel.lstm_gradient(shape, count, *map(_address, arrays))
            return gradient

        return by_kernel

    def unfused(self, rows: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs and the last state by torch's own LSTM, on any device, in any precision."""
        _, hidden_units, layers, _ = self.sizes
        pieces = self.weights.split([math.prod(shape) for shape in self._shapes])
        *lstm, weight, bias = map(Tensor.view, pieces, self._shapes)
        start = rows.new_zeros(len(rows), self.state_size) if state is None else state
        hidden, *last = torch.lstm(
            rows,
            start.view(-1, layers, 2, hidden_units).permute(2, 1, 0, 3).contiguous().unbind(),
            lstm,
            has_biases=True,
            num_layers=layers,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=True,
        )
        outputs = nn.functional.linear(hidden[:, -1] if state is None else hidden, weight, bias)
        return outputs, torch.stack(last).permute(2, 1, 0, 3).flatten(1)

    def _run(self, rows: Tensor, state: Tensor | None) -> tuple[Tensor, Any]:
        if not self._suits_c(rows, state):
            return self.unfused(rows, state)
        tracked = torch.is_grad_enabled() and (self.weights.requires_grad or rows.requires_grad)
        state = None if state is None else state.detach().clone()
        shape = self._shape(rows, state, KEEP_ALL if tracked else KEEP_NONE)
        return _Fused.apply(self.weights, rows, state, shape), state

    def _shape(self, rows: Tensor, state: Tensor | None, keep: int) -> Shape:
        return Shape(*self.sizes, *rows.shape[:2], keep, state is not None)

    def _suits_c(self, rows: Tensor, state: Tensor | None, *others: Tensor) -> bool:
        """Whether to use the C. That reads raw memory, so a wrong shape is refused here."""
        inputs, hidden_units, _, _ = self.sizes
        if rows.dim() != 3 or rows.shape[1] == 0 or rows.shape[2] != inputs:
            raise ValueError(f"windows must be (batch, lags, {inputs}), not {tuple(rows.shape)}")
        if state is not None:
            if state.shape != (len(rows), self.state_size) or not state.is_contiguous():
                raise ValueError(f"the state must be a contiguous {len(rows), self.state_size}")
            others += (state,)
        arrays = self.weights, rows, *others
        plain = all(array.is_cpu and array.dtype == torch.float32 for array in arrays)
        return plain and hidden_units <= WIDEST_FUSED and not torch.compiler.is_exporting()


class WindowLSTM(_FusedLSTM):
    """Maps windows (batch, lags, inputs) to (batch, outputs), each from a zero state."""

    def forward(self, windows: Tensor) -> Tensor:
        return self._run(windows, None)[0]


class StatefulLSTM(_FusedLSTM, Recurrent):
    """Carries its state on, so that a row costs one step and not a window of them."""

    def forward(
        self, windows: Tensor, state: Tensor | None = None, teacher: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if state is None:
            state = windows.new_zeros(len(windows), self.state_size)
        return self._run(windows.flatten(2), state)


def _address(array: Tensor | None) -> int | None:
    return None if array is None else array.data_ptr()


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weights: Tensor, windows: Tensor, state: Tensor | None, shape: Shape
    ) -> Tensor:
        kernel = library()
        outputs = weights.new_empty(*windows.shape[: 1 + shape.stateful], shape.outputs)
        workspace = weights.new_empty(kernel.lstm_workspace(shape))
        arrays = weights, windows.contiguous(), state, outputs, workspace
        kernel.lstm_forward(shape, *map(_address, arrays))
        ctx.shape = shape
        ctx.save_for_backward(weights, workspace)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, doutputs: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        shape, (weights, workspace) = ctx.shape, ctx.saved_tensors
        dweights, dwindows = torch.empty_like(weights), None
        if ctx.needs_input_grad[1]:
            dwindows = weights.new_empty(shape.windows, shape.lags, shape.inputs)
        arrays = weights, doutputs.contiguous(), dweights, dwindows, workspace
        library().lstm_backward(shape, *map(_address, arrays))
        return dweights, dwindows, None, None
