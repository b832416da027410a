"""What a cost is, and the guess for a method that has none of its own."""

from dataclasses import dataclass
from functools import singledispatch

from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Method
from signalbench.models.base import Model


@dataclass(frozen=True)
class Size:
    """The work that one cell gives its method."""

    train_steps: int  # of all sequences together
    test_steps: int
    tasks: tuple[Task, ...] = (Task("predict", 1),)
    model: Model | None = None  # as the method is handed it

    @property
    def steps(self) -> int:
        return self.train_steps + self.test_steps


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU time
    megabytes: float  # at the peak, beyond those of the interpreter and its imports


@singledispatch
def cost(method: Method, size: Size) -> Cost:
    """The other modules of this folder register each method's own."""
    return Cost(0.05 + 1e-5 * size.steps, 1e-3 * size.steps)
