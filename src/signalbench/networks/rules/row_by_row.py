"""What the rules that update the weights at every row share. They work in double precision."""

from abc import abstractmethod
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from signalbench.core.arrays import Array
from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import LearningRule, Progress
from signalbench.networks.settings import TrainingSettings

ROUND_ROWS = 1000  # a longer series takes several rounds, and a shorter one is repeated
LONGEST_GRADIENT = 20.0  # far above a usual row's, so that only outliers are cut


class RowByRow(LearningRule):
    """Predicts a row, and learns from it as soon as its target is known."""

    def __init__(self, network: nn.Module, settings: TrainingSettings, examples: Examples) -> None:
        super().__init__(network.double(), settings, examples)
        self._gradient_tensor = torch.zeros_like(self.weights)
        # Views, through which NumPy reads and writes torch's memory.
        self.values, self.gradient = self.weights.numpy(), self._gradient_tensor.numpy()

    def feed(self, examples: Examples, updates: int | None = None) -> None:
        super().feed(examples, updates)
        self._windows, self._targets = examples.windows.numpy(), examples.targets.numpy()
        self._waiting: deque[tuple[Array, ...]] = deque()  # a row's target, outputs and trace
        self._starts, self._next = set(examples.starts), 0

    def progress(self) -> Progress:
        return super().progress()._replace(waiting=tuple(self._waiting))

    def resume(self, progress: Progress) -> None:
        super().resume(progress)
        self.restart()
        self._waiting, self._starts = deque(progress.waiting), set()

    @abstractmethod
    def restart(self) -> None:
        """Forget the rows so far, but not the weights."""

    @abstractmethod
    def predict(self, window: Array, teacher: Array | None) -> tuple[Array, Any]:
        """The next row's outputs, and what `learn` needs to know of how they came about."""

    @abstractmethod
    def learn(self, error: Array, counted: Array, trace: Any) -> None:
        """From the outputs less their targets, which are zero where not `counted`."""

    def follow(self, start: int, stop: int, opens: bool = True) -> Tensor:
        rows = range(start, min(stop, len(self.examples)))
        return torch.from_numpy(np.array([self._visit(row, self.examples.delay) for row in rows]))

    def _train(self, round: int) -> None:
        count = self.updates or ROUND_ROWS
        rows = [(self._next + index) % len(self.examples) for index in range(count)]
        self._next = rows[-1] + 1
        teacher = self._teacher(self.examples.targets[rows], round)
        for index, row in enumerate(rows):
            self._visit(row, 1, None if teacher is None else teacher[index].numpy())
            self._remember_weights()

    @np.errstate(all="ignore")  # divergence is reported from the outputs
    def _visit(self, row: int, delay: int, teacher: Array | None = None) -> Array:
        if row in self._starts:
            self.restart()
        outputs, trace = self.predict(self._windows[row], teacher)
        self._waiting.append((self._targets[row], outputs, *trace))
        if len(self._waiting) >= delay:
            target, predicted, *trace = self._waiting.popleft()
            error = predicted - target
            counted: Any = np.abs(error) >= self.settings.update_threshold  # false for a NaN
            self.learn(np.where(counted, error, 0), counted, trace)
        return outputs

    def _step(self) -> None:
        """Down `gradient`, unless it is zero."""
        if length := np.sqrt(self.gradient @ self.gradient):
            self.gradient *= min(1, LONGEST_GRADIENT / length)
            self.step(self._gradient_tensor)
