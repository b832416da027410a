"""A model on torch tensors, differentiable in the state, for filters that are trained."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from signalbench.backends.batch import Conditional, Row, functions
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.tracing import Part, trace


class TorchModel:
    """A model's means and covariances for states `x` of shape (..., states).

    Results have the type and device of `x`. The means have first derivatives in `x`; the
    covariances have none. `inputs` is (..., count), `index` counts rows from 1, and `dt` is the
    time since the last row. Each of those is for all the states, or broadcasts against them.

    >>> import signalbench as sb
    >>> x = torch.ones(8, 1, requires_grad=True)
    >>> TorchModel(sb.NoisyAR1(phi=0.5)).transition(x).sum().backward()
    >>> x.grad[0].item()
    0.5
    """

    def __init__(self, model: Model) -> None:
        self._model, symbolic = model, trace(model)
        self.state_size, self.observation_size = symbolic.state_size, symbolic.observation_size

    def initial(self) -> tuple[Tensor, Tensor]:
        """The mean and the covariance of x_0, in double precision."""
        x = torch.zeros(self.state_size, dtype=torch.float64)
        inputs = np.zeros(trace(self._model).input_size)
        return self._mean("initial", x, inputs, 1, 1), self._covariance("initial", x, inputs, 1, 1)

    def transition(self, x: Tensor, inputs: Any = None, index: Any = None, dt: Any = 1.0) -> Tensor:
        """(..., states): the mean of the next state."""
        return self._mean("transition", x, inputs, index, dt)

    def observation(
        self, x: Tensor, inputs: Any = None, index: Any = None, dt: Any = 1.0
    ) -> Tensor:
        """(..., observed): the mean of the observation."""
        return self._mean("observation", x, inputs, index, dt)

    def transition_covariance(
        self, x: Tensor, inputs: Any = None, index: Any = None, dt: Any = 1.0
    ) -> Tensor:
        """(..., states, states)"""
        return self._covariance("transition", x, inputs, index, dt)

    def observation_covariance(
        self, x: Tensor, inputs: Any = None, index: Any = None, dt: Any = 1.0
    ) -> Tensor:
        """(..., observed, observed)"""
        return self._covariance("observation", x, inputs, index, dt)

    def _mean(self, name: Part, x: Tensor, *known: Any) -> Tensor:
        part, row = self._given(name, x, *known)
        return mean(part, x.reshape(-1, self.state_size), row).reshape(*x.shape[:-1], part.size)

    def _covariance(self, name: Part, x: Tensor, *known: Any) -> Tensor:
        part, row = self._given(name, x, *known)
        matrices = part.covariance(_plain(x).reshape(-1, self.state_size), row)
        return torch.tensor(matrices).to(x).reshape(*x.shape[:-1], part.size, part.size)

    def _given(
        self, name: Part, x: Tensor, inputs: Any, index: Any, dt: Any
    ) -> tuple[Conditional, Row]:
        """The distribution, and what is known beside each of the flattened states."""
        symbolic = trace(self._model, timed=bool((_plain(dt) != 1).any()))
        if not (isinstance(x, Tensor) and x.is_floating_point() and x.dim()):
            raise InputError("x must be a torch tensor of real numbers, of shape (..., states)")
        if x.shape[-1] != self.state_size:
            raise InputError(f"{symbolic.name} has {self.state_size} states, not {x.shape[-1]}")
        count, batch = symbolic.input_size, tuple(x.shape[:-1])
        if count and inputs is None and symbolic.known_inputs and index is not None:
            rows = _plain(index).astype(int)
            inputs = symbolic.declared_inputs(int(rows.max()))[rows - 1]
        if count and (inputs is None or _plain(inputs).shape[-1:] != (count,)):
            raise InputError(f"{symbolic.name} needs inputs of shape (..., {count})")

        def each(values: ArrayLike, *tail: int) -> Any:
            return np.broadcast_to(_plain(values), batch + tail).reshape(x[..., 0].numel(), *tail)

        known = each(inputs if count else [], count), each(1 if index is None else index), each(dt)
        return getattr(functions(symbolic), name), Row(symbolic.values(self._model), *known)


def mean(part: Conditional, x: Tensor, row: Row) -> Tensor:
    """Like `part.mean`, for states of shape (members, states), with their type and device."""
    return _Mean.apply(x, part, row)


class _Mean(torch.autograd.Function):
    """One node in the graph however long the formula, whose compiled Jacobian serves backwards."""

    @staticmethod
    def forward(context: Any, x: Tensor, part: Conditional, row: Row) -> Tensor:
        states = _plain(x)
        context.given = part, states, row
        return torch.from_numpy(part.mean(states, row)).to(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        part, states, row = context.given
        pulled = gradient.cpu().numpy()[:, None, :] @ part.jacobian(states, row)
        return torch.from_numpy(pulled[:, 0]).to(gradient), None, None


def _plain(values: Any) -> Any:
    """A copy in NumPy's doubles."""
    return np.array(values.detach().cpu().numpy() if isinstance(values, Tensor) else values, float)
