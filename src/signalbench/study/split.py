"""The series that every method of one replicate shares."""

from dataclasses import dataclass

from signalbench.methods.base import Array, Series, Target


@dataclass(frozen=True)
class Split:
    """A training and a test series, with their true states where those are known.

    Simulated series are independent. From a file, the test series repeats the training rows as
    history and goes on past them.
    """

    training: Series
    test: Series
    training_states: Array | None
    test_states: Array | None
    first_scored: int  # index of the first test row that counts

    def truth(self, target: Target) -> Array | None:
        return self.test_states if target == "state" else self.test.observations
