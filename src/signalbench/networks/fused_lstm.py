"""An LSTM over windows whose whole forward or backward pass is one call into C."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from signalbench.kernels.lstm import Shape, library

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
        inputs, hidden_units, _, _ = self.sizes
        if windows.dim() != 3 or windows.shape[1] == 0 or windows.shape[2] != inputs:
            raise ValueError(f"windows must be (batch, lags, {inputs}), not {tuple(windows.shape)}")
        weights = self.weights
        suits_c = windows.dtype == weights.dtype == torch.float32 and hidden_units <= WIDEST_FUSED
        if not (suits_c and windows.is_cpu and weights.is_cpu):
            return self.unfused(windows)
        keep = torch.is_grad_enabled() and (weights.requires_grad or windows.requires_grad)
        return _Fused.apply(weights, windows, Shape(*self.sizes, *windows.shape[:2], keep))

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


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, windows: Tensor, shape: Shape) -> Tensor:
        kernel = library()
        weights, windows = weights.contiguous(), windows.contiguous()
        outputs = weights.new_empty(shape.windows, shape.outputs)
        workspace = weights.new_empty(kernel.lstm_workspace(shape))
        kernel.lstm_forward(
            shape, weights.data_ptr(), windows.data_ptr(), outputs.data_ptr(), workspace.data_ptr()
        )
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
