"""What every learning rule has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from signalbench.core.arrays import Learned
from signalbench.networks.examples import Examples, errors
from signalbench.networks.optimizers import make_optimizer
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent

EASING_ROUNDS = 10  # over which a curriculum lengthens, and teacher forcing fades
LONGEST_GRADIENT = 1.0  # in offline training, so that an outlier cannot wreck the weights
WARM_UP = 50  # rows that a recurrent network runs before those that validate it
CHUNK = 512  # rows estimated at a time


class LearningRule(ABC):
    """Trains a network on examples: offline in rounds, or online while it predicts them."""

    def __init__(self, network: nn.Module, settings: TrainingSettings, examples: Examples) -> None:
        self.network, self.settings, self.examples = network, settings, examples
        self.parameters = [part for part in network.parameters() if part.requires_grad]
        self.weights = flat_weights(self.parameters)
        self.optimizer = make_optimizer(
            settings.optimizer, self.weights, settings.learning_rate, settings.weight_decay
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
            windows, targets = self._validation_segments(examples, first)
            outputs = self.network(windows.to(self.weights))[0]
        else:
            outputs = frozen_outputs(self.network, examples.windows[first:])
            targets = examples.targets[first:]
        return float(errors(outputs, targets).square().sum() / (~targets.isnan()).sum())

    def _validation_segments(self, examples: Examples, first: int) -> tuple[Tensor, Tensor]:
        """Side by side, which is far quicker than one run through all the rows."""
        scored = first + examples[first:].cuts(WARM_UP)
        firsts = (scored - WARM_UP).maximum(examples.bounds(scored)[0])
        windows, targets = examples.segments(firsts, 2 * WARM_UP)
        offsets = torch.arange(2 * WARM_UP) - (scored - firsts)[:, None]
        targets[(offsets < 0) | (offsets >= WARM_UP)] = torch.nan
        return windows, targets

    def _remember_weights(self) -> None:
        self._averaged += 1
        self.average.lerp_(self.weights.detach(), 1 / self._averaged)

    def _gradient(self, outputs: Tensor, targets: Tensor) -> Tensor | None:
        """That of the mean squared error, or None if no error reaches the threshold."""
        error = errors(outputs, targets)
        if self.settings.update_threshold:
            error = error.masked_fill(error.abs() < self.settings.update_threshold, 0)
        if not error.any():
            return None
        slopes = error.detach() * (2 / (~targets.isnan()).sum())
        parts = torch.autograd.grad(outputs, self.parameters, slopes, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def _descend(self, gradient: Tensor | None) -> None:
        """One offline step."""
        if gradient is not None:
            if (length := float(gradient.norm())) > LONGEST_GRADIENT:
                gradient *= LONGEST_GRADIENT / length
            self.optimizer.step(gradient)
        self._remember_weights()

    def _teacher(self, targets: Tensor, round: int) -> Tensor | None:
        """The targets to force: all at first and then ever fewer, since estimating has none."""
        if not self.settings.teacher_forcing or round >= EASING_ROUNDS:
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
def frozen_outputs(network: nn.Module, windows: Tensor, starts: Sequence[int] = (0,)) -> Tensor:
    """The outputs for consecutive rows. A recurrent network's state runs through each sequence."""
    network.eval()
    outputs, recurrent = [], isinstance(network, Recurrent)
    for sequence in windows.tensor_split(list(starts[1:]) if recurrent else []):
        state = None
        for chunk in sequence.split(CHUNK):
            chunk = chunk.to(next(network.parameters())).contiguous()
            if recurrent:
                (output,), state = network(chunk[None], state)
            else:
                output = network(chunk)
            outputs.append(output)
    return torch.cat(outputs)
