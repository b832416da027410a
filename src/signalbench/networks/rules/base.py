"""What every learning rule has."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from signalbench.core.arrays import Learned
from signalbench.networks.data.examples import Examples, errors
from signalbench.networks.optimizers import make_optimizer
from signalbench.networks.recipe import Recipe
from signalbench.networks.stateful import Recurrent

EASING_ROUNDS = 10  # over which a curriculum lengthens, and teacher forcing fades
LONGEST_GRADIENT = 1.0  # in offline training, so that an outlier cannot wreck the weights
WARM_UP = 50  # rows that a recurrent network runs before those that validate it
CHUNK = 512  # rows estimated at a time


class Rule(ABC):
    """Trains a network on examples: offline in rounds, or online while it predicts them."""

    needs_cpu: ClassVar[bool] = False

    def __init__(self, network: nn.Module, recipe: Recipe, examples: Examples) -> None:
        self.network, self.recipe, self.examples = network, recipe, examples
        self.parameters = [part for part in network.parameters() if part.requires_grad]
        self.weights = flat_weights(self.parameters)
        self.optimizer = make_optimizer(
            recipe.optimizer, [self.weights], recipe.learning_rate, recipe.weight_decay
        )
        # The mean of the weights over a round has less of the steps' noise than the last has.
        self.average = self.weights.detach().clone()
        self._averaged = 0
        self.carried: Learned = {}  # what it needs, beside the weights, to resume on another series

    def train(self, round: int) -> None:
        """One round of offline training, counted from zero."""
        self._averaged = 0
        self._train(round)

    @abstractmethod
    def _train(self, round: int) -> None: ...

    def follow(self, start: int, stop: int) -> Tensor:
        """Predict these rows, the next in order, learning from each target once it is known."""
        raise NotImplementedError

    def loss(self, examples: Examples, first: int) -> float:
        """The mean squared error from row `first` on, with the weights as they are."""
        if isinstance(self.network, Recurrent):
            runs = self._validation_runs(examples, first)
            outputs, targets = self.network(runs.windows.to(self.weights))[0], runs.targets
        else:
            outputs = frozen_outputs(self.network, examples.windows[first:])
            targets = examples.targets[first:]
        return float(errors(outputs, targets).square().sum() / (~targets.isnan()).sum())

    def _validation_runs(self, examples: Examples, first: int) -> Examples:
        """Side by side, which is far quicker than one run through all the rows."""
        runs = examples.sequences(
            torch.arange(first, len(examples), WARM_UP) - WARM_UP, 2 * WARM_UP
        )
        runs.targets[:, :WARM_UP] = torch.nan
        return runs

    def _remember_weights(self) -> None:
        self._averaged += 1
        self.average.lerp_(self.weights.detach(), 1 / self._averaged)

    def _set_gradient(self, outputs: Tensor, targets: Tensor) -> bool:
        """That of the mean squared error. False if no error reaches the threshold."""
        error = errors(outputs, targets)
        if self.recipe.update_threshold:
            error = error.masked_fill(error.abs() < self.recipe.update_threshold, 0)
        if not error.any():
            return False
        slopes = error.detach() * (2 / (~targets.isnan()).sum())
        parts = torch.autograd.grad(outputs, self.parameters, slopes, materialize_grads=True)
        self.weights.grad = torch.cat([part.flatten() for part in parts])
        return True

    def _descend(self, outputs: Tensor, targets: Tensor) -> None:
        """One offline step."""
        if self._set_gradient(outputs, targets):
            assert self.weights.grad is not None
            self.weights.grad *= (LONGEST_GRADIENT / self.weights.grad.norm()).clamp(max=1)
            self.optimizer.step()
        self._remember_weights()

    def _teacher(self, targets: Tensor, round: int) -> Tensor | None:
        """The targets to force: all at first and then ever fewer, since estimating has none."""
        if not self.recipe.teacher_forcing or round >= EASING_ROUNDS:
            return None
        return targets.masked_fill(torch.rand_like(targets) < round / EASING_ROUNDS, torch.nan)


def flat_weights(parameters: list[nn.Parameter]) -> Tensor:
    """One tensor that the parameters become views of.

    An optimizer's step on a small network costs by the tensor rather than by the weight.
    """
    if len(parameters) == 1 and parameters[0].dim() == 1:
        return parameters[0]
    flat = nn.Parameter(nn.utils.parameters_to_vector(parameters).detach())
    nn.utils.vector_to_parameters(flat.data, parameters)
    return flat


@torch.no_grad()
def frozen_outputs(network: nn.Module, windows: Tensor) -> Tensor:
    """The outputs for consecutive rows. A recurrent network carries its state through them all."""
    network.eval()
    outputs, state = [], None
    for chunk in windows.split(CHUNK):
        chunk = chunk.to(next(network.parameters())).contiguous()
        if isinstance(network, Recurrent):
            (output,), state = network(chunk[None], state)
        else:
            output = network(chunk)
        outputs.append(output)
    return torch.cat(outputs)
