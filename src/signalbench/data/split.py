"""The series that every method of one replicate shares."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.core.tasks import Target


@dataclass(frozen=True)
class Split:
    """A training and a test series, with their true states where those are known.

    Simulated series are independent, as are recordings. Where one recording is split in time, the
    test series repeats the training rows as history and goes on past them.
    """

    training: Series
    test: Series
    training_states: Array | None
    test_states: Array | None
    first_scored: int  # index of the first row that counts, in each test sequence
    measured_inputs: int = 0  # the leading inputs, which are not known in advance; see `at`
    trained_on: tuple[str, ...] = ()  # the names of the training sequences, if they are recordings
    held_out: tuple[str, ...] = ()  # and those of the test sequences

    def truth(self, target: Target) -> Array | None:
        return self.test_states if target == "state" else self.test.observations

    def scored_rows(self) -> NDArray[np.bool_]:
        return self.test.positions() >= self.first_scored

    def at(self, horizon: int) -> "Split":
        """What a task of this horizon is given: measured inputs come as late as observations."""
        if not self.measured_inputs:
            return self
        test = delayed(self.test, self.measured_inputs, horizon)
        if self.trained_on:
            training = delayed(self.training, self.measured_inputs, horizon)
            return replace(self, training=training, test=test, measured_inputs=0)
        trained = training_rows(self.first_scored, horizon, len(test))
        states = None if self.test_states is None else self.test_states[:trained]
        training = replace(test[:trained], first_scored=0)
        return Split(training, test, states, self.test_states, self.first_scored)


def training_rows(first_scored: int, horizon: int, rows: int) -> int:
    """A fit must not have seen more of a file than its first scored prediction may."""
    return rows if first_scored == rows else first_scored - max(horizon - 1, 0)


def delayed(series: Series, count: int, rows: int) -> Series:
    """The series with its first `count` inputs that many rows late."""
    measured, known = np.hsplit(series.inputs, [count])
    late = np.arange(len(series)) - np.minimum(series.positions(), rows)
    return replace(series, inputs=np.hstack([measured[late], known]))
