"""The rules that take gradients from autograd: on windows, on sequences, or along streams."""

import math

import torch
from torch import Tensor

from signalbench.networks.data.examples import Examples
from signalbench.networks.rules.base import EASING_ROUNDS, Rule

FEWEST_UPDATES, MOST_UPDATES = 20, 400  # in a round, which is otherwise one pass over the rows


def _updates(rows: int, rows_per_update: int) -> range:
    return range(min(max(rows // rows_per_update, FEWEST_UPDATES), MOST_UPDATES))


class Windows(Rule):
    """Back-propagation through each window, for a network that keeps no state between rows."""

    def _train(self, round: int) -> None:
        usable = (~self.examples.targets.isnan()).any(dim=1).nonzero()[:, 0]
        size, order = min(self.recipe.batch_size, len(usable)), usable[:0]
        for _ in _updates(len(usable), size):
            if len(order) < size:
                order = usable[torch.randperm(len(usable))]
            batch, order = self.examples[order[:size]], order[size:]
            self._descend(self.network(batch.windows), batch.targets)

    def follow(self, start: int, stop: int) -> Tensor:
        """The thesis's protocol: `optimizer_steps` steps on the last block, then predict this."""
        known = max(start - self.examples.delay + 1, 0)
        block = self.examples[max(known - self.recipe.batch_size, 0) : known]
        if not block.targets.isnan().all():
            self._learn(block.windows.contiguous(), block.targets.contiguous())
        with torch.no_grad():
            return self.network.eval()(self.examples.windows[start:stop].contiguous())

    def _learn(self, windows: Tensor, targets: Tensor) -> None:
        network = self.network.train()
        direct = not self.recipe.update_threshold and getattr(network, "set_mse_gradient", None)
        for _ in range(self.recipe.optimizer_steps):
            if direct:
                direct(windows, targets)
            elif not self._set_gradient(network(windows), targets):
                break
            self.optimizer.step()


class _Unfolding(Rule):
    def _length(self, round: int) -> int:
        """A curriculum lengthens the sequences in equal steps."""
        share = min((round + 1) / EASING_ROUNDS, 1) if self.recipe.curriculum else 1
        return math.ceil(share * self.recipe.sequence_length)

    @property
    def _abreast(self) -> int:
        """The sequences in a batch."""
        return math.ceil(self.recipe.batch_size / self.recipe.sequence_length)


class Epochwise(_Unfolding):
    """Back-propagation through time over whole sequences, each from a zero state.

    The series is cut at every multiple of `sequence_length`.
    """

    def _train(self, round: int) -> None:
        starts = torch.arange(0, len(self.examples), self.recipe.sequence_length)
        for _ in _updates(len(starts), self._abreast):
            chosen = starts[torch.randperm(len(starts))[: self._abreast]]
            batch = self.examples.sequences(chosen, self._length(round))
            outputs, _ = self.network(batch.windows, None, self._teacher(batch.targets, round))
            self._descend(outputs, batch.targets)

    def _validation_runs(self, examples: Examples, first: int) -> Examples:
        length = self.recipe.sequence_length
        starts = torch.arange(first - first % length, len(examples), length)
        runs = examples.sequences(starts, length)
        runs.targets[0, : first % length] = torch.nan
        return runs


class Truncated(_Unfolding):
    """Truncated back-propagation through time: the state is carried on, and the gradient is not.

    Several streams run through the series side by side. One that passes the end starts again.
    """

    _state: Tensor | None = None

    def _train(self, round: int) -> None:
        rows, length = len(self.examples), self._length(round)
        if self._state is None:
            self._starts = torch.arange(self._abreast) * rows // self._abreast
        for _ in _updates(rows, self._abreast * length):
            batch = self.examples.sequences(self._starts, length)
            teacher = self._teacher(batch.targets, round)
            outputs, state = self.network(batch.windows, self._state, teacher)
            self._descend(outputs, batch.targets)
            self._starts += length
            ended = self._starts >= rows
            # Starting a few rows in moves the cuts, so that no link is always cut.
            self._starts[ended] = torch.randint(min(length, rows), (int(ended.sum()),))
            self._state = state.detach().masked_fill(ended[:, None].to(state.device), 0)
