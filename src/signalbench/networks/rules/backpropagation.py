"""The rules that take gradients from autograd: on windows, on segments, or along streams."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import EASING_ROUNDS, LearningRule
from signalbench.networks.stateful import Recurrent

FEWEST_UPDATES, MOST_UPDATES = 20, 400  # in a round, which is otherwise one pass over the rows


class _Batched(LearningRule):
    def _updates(self, rows: int, rows_per_update: int) -> range:
        one_pass = min(max(rows // rows_per_update, FEWEST_UPDATES), MOST_UPDATES)
        return range(self.updates or one_pass)


class Windows(_Batched):
    """Back-propagation through each window, for a network that keeps no state between rows."""

    def _train(self, round: int) -> None:
        windows, targets = self.examples.windows, self.examples.targets
        usable = self.examples.usable_rows()
        size, order = min(self.settings.batch_size, len(usable)), usable[:0]
        for _ in self._updates(len(usable), size):
            if len(order) < size:
                order = usable[torch.randperm(len(usable))]
            rows, order = order[:size], order[size:]
            self._descend(self._gradient_on(windows[rows], targets[rows])())

    def follow(self, start: int, stop: int, opens: bool = True) -> Tensor:
        """The thesis's protocol: `optimizer_steps` steps on the last block, then predict this."""
        known = max(start - self.examples.delay + 1, 0)
        block = self.examples[max(known - self.settings.batch_size, 0) : known]
        if opens and not block.targets.isnan().all():
            self._learn(block.windows.contiguous(), block.targets.contiguous())
        with torch.no_grad():
            return self.network.eval()(self.examples.windows[start:stop].contiguous())

    def _learn(self, windows: Tensor, targets: Tensor) -> None:
        self.network.train()
        current_gradient = self._gradient_on(windows, targets)
        for _ in range(self.settings.optimizer_steps):
            if (gradient := current_gradient()) is None:
                break
            self.step(gradient)

    def _gradient_on(self, windows: Tensor, targets: Tensor) -> Callable[[], Tensor | None]:
        """A function that gives this batch's gradient at the weights of the moment."""
        if self._fused:
            return self._fused(windows, targets)
        return lambda: self._gradient(self.network(windows), targets)


class _Unfolding(_Batched):
    def _length(self, round: int) -> int:
        """A curriculum lengthens the sequences in equal steps."""
        share = min((round + 1) / EASING_ROUNDS, 1) if self.settings.curriculum else 1
        return math.ceil(share * self.settings.sequence_length)

    @property
    def _streams(self) -> int:
        """The segments in a batch."""
        return math.ceil(self.settings.batch_size / self.settings.sequence_length)

    def _train_on(self, firsts: Tensor, round: int, state: Tensor | None = None) -> Tensor:
        """One step on the segments that start at these rows. Returns their last states."""
        windows, targets = self.examples.segments(firsts, self._length(round))
        if self._fused:
            assert isinstance(self.network, Recurrent)
            if state is None:
                state = windows.new_zeros(len(firsts), self.network.state_size)
            self._descend(self._fused(windows.flatten(2), targets, state)())
            return state
        outputs, last = self.network(windows, state, self._teacher(targets, round))
        self._descend(self._gradient(outputs, targets))
        return last.detach()


class Epochwise(_Unfolding):
    """Back-propagation through time over whole segments, each from a zero state.

    Each sequence is cut at every multiple of `sequence_length`.
    """

    def _train(self, round: int) -> None:
        cuts = self.examples.cuts(self.settings.sequence_length)
        for _ in self._updates(len(cuts), self._streams):
            self._train_on(cuts[torch.randperm(len(cuts))[: self._streams]], round)

    def _validation_segments(self, examples: Examples, first: int) -> tuple[Tensor, Tensor]:
        length = self.settings.sequence_length
        cuts = examples.cuts(length)
        cuts = cuts[cuts >= cuts[cuts <= first][-1]]
        windows, targets = examples.segments(cuts, length)
        targets[0, : first - cuts[0]] = torch.nan
        return windows, targets


class Truncated(_Unfolding):
    """Truncated back-propagation through time: the state is carried on, and the gradient is not.

    Several streams run through the series side by side. One that passes the end of a sequence
    goes on with the next, from a zero state.
    """

    def feed(self, examples: Examples, updates: int | None = None) -> None:
        super().feed(examples, updates)
        self._state: Tensor | None = None

    def _train(self, round: int) -> None:
        examples, length = self.examples, self._length(round)
        rows, single = len(examples), len(examples.starts) == 1
        if self._state is None:
            self._firsts = torch.arange(self._streams) * rows // self._streams
            # On fresh rows they are left out of step, so that every update sees every stage.
            if len(examples.starts) >= self._streams > 1 and not self.updates:
                self._firsts = examples.bounds(self._firsts)[0]
        for _ in self._updates(rows, self._streams * length):
            state = self._train_on(self._firsts, round, self._state)
            stops = examples.bounds(self._firsts)[1]
            self._firsts += length
            ended = self._firsts >= stops
            if single:  # starting a few rows in moves the cuts, so that no link is always cut
                self._firsts[ended] = torch.randint(min(length, rows), (int(ended.sum()),))
            else:
                self._firsts[ended] = stops[ended] % rows
            self._state = state.masked_fill(ended[:, None].to(state.device), 0)
