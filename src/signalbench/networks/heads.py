"""What a network's outputs mean, and the loss that it learns them by.

Outputs and targets have any leading axes. A target that is NaN is left out of the loss.
"""

import torch
from torch import Tensor

LEAST_VARIANCE, LARGEST_LOG_VARIANCE = 1e-5, 20.0  # in scaled units; lstm.c has the same


class MeanHead:
    """One output for each target, learned by the squared error."""

    width = 1  # outputs for each target

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs

    def variance(self, outputs: Tensor) -> Tensor:
        """Up to a factor, which held-out rows set."""
        return torch.ones_like(outputs)

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Zero where the target is missing. An output that is NaN otherwise stays so."""
        return torch.where(targets.isnan(), 0, self.mean(outputs) - targets)

    def squared_error(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Its mean, by which every head is validated."""
        return self.errors(outputs, targets).square().sum() / _count(targets)

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of the mean loss, by each output."""
        return self.errors(outputs, targets) * (2 / _count(targets))


class GaussianHead(MeanHead):
    """The means, and then the log variances.

    The loss is the Gaussian deviance e^2 / v + log v, times the standard deviation taken as a
    constant (Seitzer et al. 2022). The plain deviance would give up on the hard rows, which make
    up most of the squared error.
    """

    width = 2

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, dim=-1)[0]

    def variance(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, dim=-1)[1].clamp(max=LARGEST_LOG_VARIANCE).exp() + LEAST_VARIANCE

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors, variance = self.errors(outputs, targets), self.variance(outputs)
        spread = (variance - LEAST_VARIANCE) * (1 - errors.square() / variance) * ~targets.isnan()
        parts = [part * variance.rsqrt() for part in (2 * errors, spread)]
        return torch.cat(parts, dim=-1) / _count(targets)


def head_for(learns_variance: bool) -> MeanHead:
    return GaussianHead() if learns_variance else MeanHead()


def _count(targets: Tensor) -> Tensor:
    return (~targets.isnan()).sum().clamp(min=1)
