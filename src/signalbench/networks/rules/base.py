"""What every learning rule has."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from signalbench.core.arrays import Array, Learned
from signalbench.core.memory import Memory
from signalbench.networks.descent import Descent
from signalbench.networks.examples import Examples
from signalbench.networks.heads import head_for
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent

EASING_ROUNDS = 10  # over which a curriculum lengthens, and teacher forcing fades
WARM_UP = 50  # rows that a recurrent network runs before those that validate it
CHUNK = 512  # rows estimated at a time


class Progress(NamedTuple):
    """Where a rule that learns while it predicts has got to."""

    optimizer: Learned  # with the weights
    carried: Learned
    waiting: tuple[tuple[Array, ...], ...] = ()  # for each row whose target is not yet known
    own: tuple[tuple[Array, ...], ...] = ()  # whatever else the rule keeps


class LearningRule(Descent):
    """Trains a network on examples: offline in rounds, or online while it predicts them."""

    def __init__(self, network: nn.Module, settings: TrainingSettings, examples: Examples) -> None:
        super().__init__(network, settings.optimizer, settings.learning_rate, settings.weight_decay)
        self.settings, self.head = settings, head_for(settings.learns_variance)
        self.carried: Learned = {}  # what it needs, beside the weights, to resume on another series
        self.feed(examples)

    def feed(self, examples: Examples, updates: int | None = None) -> None:
        """The rows of the rounds to come. With `updates` they are fresh, for a round of so many."""
        self.examples, self.updates = examples, updates

    def follow(self, start: int, stop: int, opens: bool = True) -> Tensor:
        """Predict these rows, the next in order, learning from each target once it is known.

        They lie within one block of `batch_size` rows, which the first of them `opens` or not.
        """
        raise NotImplementedError

    def progress(self) -> Progress:
        optimizer = {name: np.asarray(one) for name, one in vars(self.optimizer).items()}
        return Progress(optimizer, self.carried)

    def resume(self, progress: Progress) -> None:
        for name, array in progress.optimizer.items():
            if isinstance(own := getattr(self.optimizer, name), Tensor):
                own.copy_(torch.tensor(array))
            else:
                setattr(self.optimizer, name, array.item())
        for name, array in progress.carried.items():
            self.carried[name][...] = array

    def loss(self, examples: Examples, first: int) -> float:
        """The mean squared error from row `first` on, with the weights as they are."""
        if isinstance(self.network, Recurrent):
            windows, targets = self._validation_segments(examples, first)
            outputs = self.network(windows.to(self.weights))[0]
        else:
            outputs = frozen_outputs(self.network, examples.windows[first:])
            targets = examples.targets[first:]
        return float(self.head.squared_error(outputs, targets))

    def _validation_segments(self, examples: Examples, first: int) -> tuple[Tensor, Tensor]:
        """Side by side, which is far quicker than one run through all the rows."""
        scored = first + examples[first:].cuts(WARM_UP)
        firsts = (scored - WARM_UP).maximum(examples.bounds(scored)[0])
        windows, targets = examples.segments(firsts, 2 * WARM_UP)
        offsets = torch.arange(2 * WARM_UP) - (scored - firsts)[:, None]
        targets[(offsets < 0) | (offsets >= WARM_UP)] = torch.nan
        return windows, targets

    def _gradient(self, outputs: Tensor, targets: Tensor) -> Tensor | None:
        """That of the head's loss, or None if no error reaches the threshold."""
        slopes = self.head.slopes(outputs.detach(), targets)
        if threshold := self.settings.update_threshold:
            large = self.head.errors(outputs, targets).abs() >= threshold
            slopes *= torch.cat([large] * self.head.width, dim=-1)
        return self._backward(outputs, slopes) if slopes.any() else None

    @property
    def _fused(self) -> Any:
        """The network's own way to the gradient, if it has one that applies."""
        own = getattr(self.network, "fused_gradient", None)
        return None if self.settings.update_threshold else own

    def _teacher(self, targets: Tensor, round: int) -> Tensor | None:
        """The targets to force: all at first and then ever fewer, since estimating has none."""
        if not self.settings.teacher_forcing or round >= EASING_ROUNDS:
            return None
        return targets.masked_fill(torch.rand_like(targets) < round / EASING_ROUNDS, torch.nan)


@torch.no_grad()
def frozen_outputs(network: nn.Module, windows: Tensor, memory: Memory | None = None) -> Tensor:
    """The outputs for consecutive rows, (steps, ..., taps, inputs), of one or more streams."""
    network.eval()
    kept, weights, outputs = (memory or Memory()).kept, next(network.parameters()), []
    streams = windows.reshape(len(windows), -1, *windows.shape[-2:])
    for chunk in streams.split(max(CHUNK // streams.shape[1], 1)):
        if isinstance(network, Recurrent):
            state = torch.tensor(kept["state"]).to(weights) if kept else None
            output, state = network(chunk.transpose(0, 1).to(weights).contiguous(), state)
            kept["state"] = state.cpu().numpy()
            outputs.append(output.transpose(0, 1).flatten(0, 1))
        else:
            outputs.append(network(chunk.flatten(0, 1).to(weights).contiguous()))
    return torch.cat(outputs).unflatten(0, windows.shape[:-2])
