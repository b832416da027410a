"""A model's mean on torch tensors, differentiable in the state, for filters that are trained."""

from typing import Any

import numpy as np
import torch

from signalbench.backends.batch import Conditional, Row


def mean(part: Conditional, x: torch.Tensor, row: Row) -> torch.Tensor:
    """Like `part.mean`, for states of shape (members, states), with their type and device."""
    return _Mean.apply(x, part, row)


class _Mean(torch.autograd.Function):
    """One node in the graph however long the formula, whose compiled Jacobian serves backwards."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, part: Conditional, row: Row) -> torch.Tensor:
        states = np.array(x.detach().cpu().numpy(), dtype=float)
        context.given = part, states, row
        return torch.from_numpy(part.mean(states, row)).to(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        part, states, row = context.given
        pulled = gradient.cpu().numpy()[:, None, :] @ part.jacobian(states, row)
        return torch.from_numpy(pulled[:, 0]).to(gradient), None, None
