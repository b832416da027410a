"""The rows of many sequences as one table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.core.gaps import shifted
from signalbench.models.problem import Problem

Indices = NDArray[np.intp]


class Rows:
    """Sequences laid end to end, with the model's functions on any of their rows."""

    def __init__(self, problems: Sequence[Problem], first: int = 0) -> None:
        """`first` is how many rows of each sequence came before these."""
        symbolic = max((problem.symbolic for problem in problems), key=lambda one: one.uses_dt)
        self.symbolic = symbolic
        self.initial, self.transition, self.observation = batch.functions(symbolic)
        self.state_periods = np.array(symbolic.state_periods, float)
        self.periods = np.array(symbolic.periods, float)
        self.y = np.vstack([problem.y for problem in problems])
        self.positions = first + np.concatenate([np.arange(problem.steps) for problem in problems])
        self._parameters = problems[0].parameters
        self.inputs = np.vstack([problem.inputs for problem in problems])
        self._dt = np.concatenate([problem.dt for problem in problems])

    @cached_property
    def x0(self) -> Array:
        """The mean of the state before each sequence."""
        return self.initial.mean(np.zeros((1, len(self.state_periods))), self[np.zeros(1, int)])[0]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, t: Indices) -> batch.Row:
        """With only the inputs that the model takes."""
        inputs = self.inputs[t, : self.symbolic.input_size]
        return batch.Row(self._parameters, inputs, self.positions[t] + 1, self._dt[t])

    def previous(self, values: Array, first: Array | float) -> Array:
        """Each row's predecessor within its sequence, or else `first`."""
        return np.where(self.positions[:, None] > 0, shifted(values, 1), first)
