"""Running a network forward together with its derivatives with respect to every weight.

Carried from row to row in a network's state, these derivatives are the sensitivities of real-time
recurrent learning (Williams and Zipser 1989). For Elman's network the chain rule below comes to
L(t) = diag(tanh') (W L(t - 1) + U(t)), where U holds the layer's input in each unit's own weights.

A vector of dual numbers stands in for a tensor, so that an architecture is written once, in torch.
The arithmetic is NumPy's, whose calls on small arrays cost a fraction of torch's.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from signalbench.core.arrays import Array
from signalbench.errors import InputError


class WeightLayout:
    """Where each parameter lies among the columns of a table. Its values are shared, not copied."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.columns = 1 + sum(part.numel() for part in parameters)
        self.places, start = {}, 1
        for part in parameters:
            own = start + np.arange(part.numel()).reshape(len(part), -1)
            cells = own + self.columns * np.arange(len(part))[:, None]  # in a flattened table
            self.places[id(part)] = part.detach().numpy(), cells.reshape(part.shape)
            start += part.numel()

    def constant(self, values: Array) -> Dual:
        table = np.zeros((len(values), self.columns))
        table[:, 0] = values
        return Dual(table, self)


class Dual:
    """A vector. Row i of `table` is element i's value, and then its derivative by each weight."""

    def __init__(self, table: Array, weights: WeightLayout) -> None:
        self.table, self.weights = table, weights

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Dual:
        if function not in _OPERATIONS:
            raise InputError(f"rtrl and ekf cannot differentiate {function.__name__}; use bptt")
        return _OPERATIONS[function](*args)

    def __getitem__(self, index: tuple[Any, Any]) -> Dual:
        return Dual(self.table[index[-1]], self.weights)

    def __add__(self, other: Dual) -> Dual:
        return Dual(self.table + other.table, self.weights)

    def __sub__(self, other: Dual) -> Dual:
        return Dual(self.table - other.table, self.weights)

    def __mul__(self, other: Dual | float) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.table * other, self.weights)
        table = self.table * other.table[:, :1]
        table[:, 1:] += other.table[:, 1:] * self.table[:, :1]
        return Dual(table, self.weights)

    def flatten(self, start_dim: int) -> Dual:
        return self

    def split(self, sizes: list[int], dim: int) -> tuple[Dual, ...]:
        return tuple(self[..., a:b] for a, b in pairwise([0, *accumulate(sizes)]))

    def _chain(self, values: Array, slopes: Array) -> Dual:
        table = self.table * slopes[:, None]
        table[:, 0] = values
        return Dual(table, self.weights)


def _tanh(x: Dual) -> Dual:
    values = np.tanh(x.table[:, 0])
    return x._chain(values, 1 - values * values)


def _sigmoid(x: Dual) -> Dual:
    values = expit(x.table[:, 0])
    return x._chain(values, values * (1 - values))


def _cat(parts: list[Dual]) -> Dual:
    return Dual(np.concatenate([part.table for part in parts]), parts[0].weights)


def _linear(x: Dual, weight: Tensor, bias: Tensor | None) -> Dual:
    matrix, cells = x.weights.places[id(weight)]
    table = matrix @ x.table
    table.ravel()[cells] += x.table[:, 0]
    if bias is not None:
        offsets, cells = x.weights.places[id(bias)]
        table[:, 0] += offsets
        table.ravel()[cells] += 1
    return Dual(table, x.weights)


_OPERATIONS: dict[Any, Callable[..., Dual]] = {
    torch.tanh: _tanh,
    torch.sigmoid: _sigmoid,
    torch.cat: _cat,
    nn.functional.linear: _linear,
}
