"""An LSTM over windows whose whole forward or backward pass is one call into C."""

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

# Wider layers than this are faster in torch's own LSTM.
WIDEST_FUSED = 128


class WindowLSTM(nn.Module):
    """Maps windows (batch, lags, inputs) to (batch, outputs).

    A stacked LSTM runs over each window from a zero state, and a linear map reads out its last
    hidden state. `weights` holds the parameters of an `nn.LSTM` and then of an `nn.Linear`, in
    their order and drawn as they draw them. One flat tensor makes an optimizer's step cheap.
    """

    def __init__(self, inputs: int, hidden_units: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.sizes = (inputs, hidden_units, layers, outputs)
        lstm = nn.LSTM(inputs, hidden_units, layers)
        parts = [*lstm.parameters(), *nn.Linear(hidden_units, outputs).parameters()]
        self._shapes = [part.shape for part in parts]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(parts).detach())

    def forward(self, windows: Tensor) -> Tensor:
        weights = self.weights
        if not self._suits_c(weights, windows):
            return self.unfused(windows)
        tracked = torch.is_grad_enabled() and (weights.requires_grad or windows.requires_grad)
        shape = Shape(*self.sizes, *windows.shape[:2], KEEP_ALL if tracked else KEEP_NONE)
        return _Fused.apply(weights, windows, shape)

    def mse_gradient(self, windows: Tensor, targets: Tensor) -> Callable[[], Tensor]:
        """A function that gives the gradient of the mean squared error, at the current weights.

        Targets that are NaN are left out. It equals a pass through autograd, whose bookkeeping
        takes as long as a small network does. Each call may overwrite the last one's result.
        """
        weights, batch = self.weights, windows.shape[0]
        if targets.shape != (batch, self.sizes[-1]):
            raise ValueError(f"targets must be {batch, self.sizes[-1]}, not {tuple(targets.shape)}")

        def by_autograd() -> Tensor:
            errors = (self.unfused(windows) - targets)[~targets.isnan()]
            return torch.autograd.grad(errors.square().mean(), weights)[0]

        if not self._suits_c(weights, windows, targets):
            return by_autograd
        kernel, shape = library(), Shape(*self.sizes, batch, windows.shape[1], KEEP_TILE)
        gradient = torch.empty_like(weights)
        workspace = gradient.new_empty(kernel.lstm_workspace(shape))
        arrays = weights, windows.contiguous(), targets.contiguous(), gradient, workspace

        def by_kernel() -> Tensor:
            kernel.lstm_mse_gradient(shape, *map(Tensor.data_ptr, arrays))
            return gradient

        return by_kernel

    def unfused(self, windows: Tensor) -> Tensor:
        """The same map by torch's own LSTM, on any device and in any precision."""
        _, hidden_units, layers, _ = self.sizes
        pieces = self.weights.split([math.prod(shape) for shape in self._shapes])
        *lstm, weight, bias = map(Tensor.view, pieces, self._shapes)
        zero = windows.new_zeros(layers, len(windows), hidden_units)
        _, hidden, _ = torch.lstm(
            windows,
            (zero, zero),
            lstm,
            has_biases=True,
            num_layers=layers,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=True,
        )
        return nn.functional.linear(hidden[-1], weight, bias)

    def _suits_c(self, weights: Tensor, windows: Tensor, *others: Tensor) -> bool:
        """Whether to use the C. That reads raw memory, so a wrong shape is refused here."""
        inputs, hidden_units, _, _ = self.sizes
        if windows.dim() != 3 or windows.shape[1] == 0 or windows.shape[2] != inputs:
            raise ValueError(f"windows must be (batch, lags, {inputs}), not {tuple(windows.shape)}")
        return hidden_units <= WIDEST_FUSED and all(
            array.is_cpu and array.dtype == torch.float32 for array in (weights, windows, *others)
        )


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, windows: Tensor, shape: Shape) -> Tensor:
        kernel = library()
        outputs = weights.new_empty(shape.windows, shape.outputs)
        workspace = weights.new_empty(kernel.lstm_workspace(shape))
        arrays = weights, windows.contiguous(), outputs, workspace
        kernel.lstm_forward(shape, *map(Tensor.data_ptr, arrays))
        ctx.shape = shape
        ctx.save_for_backward(weights, workspace)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, doutputs: Tensor) -> tuple[Tensor, Tensor | None, None]:
        shape, (weights, workspace) = ctx.shape, ctx.saved_tensors
        doutputs, dweights, dwindows = doutputs.contiguous(), torch.empty_like(weights), None
        if ctx.needs_input_grad[1]:
            dwindows = weights.new_empty(shape.windows, shape.lags, shape.inputs)
        library().lstm_backward(
            shape,
            weights.data_ptr(),
            doutputs.data_ptr(),
            dweights.data_ptr(),
            None if dwindows is None else dwindows.data_ptr(),
            workspace.data_ptr(),
        )
        return dweights, dwindows, None
