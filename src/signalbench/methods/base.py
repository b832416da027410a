"""What every method is given, and what it returns.

A method is a frozen set of settings with two steps. `learn` turns training data into plain
arrays, and `estimate` applies them to a series. Since a fitted method is only settings and arrays,
any of them can be stored and reloaded without pickling.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from signalbench.models.base import Model

Array = NDArray[np.float64]
Learned = dict[str, NDArray[Any]]
Kind = Literal["predict", "filter", "smooth"]
Knows = Literal["parameters", "form", "states", "observations"]
Target = Literal["state", "observation"]
Rule = Literal["classical", "particle_filter", "pmmh", "train_network"]

Z95 = 1.959963984540054


@dataclass(frozen=True, order=True)
class Task:
    """What the estimate of row t may see: rows to t - horizon, rows to t, or all rows."""

    kind: Kind
    horizon: int = 0  # at least 1 for predict, otherwise 0


@dataclass(frozen=True)
class Series:
    """Observations, with what is known about each row in advance."""

    observations: Array  # (steps, dim); NaN is missing
    inputs: Array  # (steps, count), often (steps, 0); row t is known when estimating row t

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice) -> Series:
        return Series(self.observations[rows], self.inputs[rows])


@dataclass(frozen=True)
class Context:
    """What a method has in hand both while it learns and while it estimates."""

    seed: int
    model: Model | None = None  # for model-based methods; parameters to learn are NaN
    threads: int = 1  # may change the speed, never the result


@dataclass(frozen=True)
class Training:
    """All that a method may learn from."""

    series: Series
    tasks: tuple[Task, ...]  # those it will be asked for
    context: Context
    states: Array | None = None  # (steps, dim), only for a method that knows states
    # An iterative learner reports (round, validation loss). Tuning may raise from it, to prune.
    progress: Callable[[int, float], None] = lambda round, loss: None


@dataclass(frozen=True)
class Belief:
    """An estimate of one target. Every array is (steps, dim), and row t is about time t."""

    mean: Array
    variance: Array | None = None
    lower: Array | None = None  # the 95% band, where it is not the Gaussian one
    upper: Array | None = None

    def band(self) -> tuple[Array, Array] | None:
        """The central 95% band, if the method gave any measure of spread."""
        if self.lower is not None and self.upper is not None:
            return self.lower, self.upper
        if self.variance is None:
            return None
        reach = Z95 * np.sqrt(self.variance)
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class Estimate:
    """A method's answer to one task, with a belief for each of `Method.targets(task)`."""

    state: Belief | None = None
    observation: Belief | None = None
    unreliable: str = ""  # why not to trust it, such as collapsed weights or an unmixed chain
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # small, and valid JSON


@dataclass(frozen=True)
class Estimator:
    """A method after fitting."""

    method: Method
    context: Context
    learned: Learned

    def estimate(self, observations: Series, task: Task) -> Estimate:
        return self.method.estimate(self, observations, task)


class Method(BaseModel, ABC):
    """A way of estimating a signal. Its fields are its settings in a study.

    Its study name is the class name in snake case. Planning a study imports every method, so
    slow imports belong inside `learn` and `estimate`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    # The workflow rule that computes its cells.
    rule: ClassVar[Rule] = "classical"
    # What its numbers depend on, beyond the files that define its class and base classes:
    # patterns within the package, and installed distributions. A change recomputes its cells.
    sources: ClassVar[tuple[str, ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ()
    # What `tune` searches by default: a list of choices, or {"low":, "high":, "log":}.
    space: ClassVar[Mapping[str, Any]] = {}

    @property
    def knows(self) -> Knows:
        return "observations"

    def given_model(self, truth: Model | None) -> Model | None:
        """The model to be handed, where the scenario's own is `truth` (None for a data file)."""
        return None

    def supports(self, task: Task) -> bool:
        return task.kind == "predict"

    def targets(self, task: Task) -> tuple[Target, ...]:
        if self.knows == "observations":
            return ("observation",)
        if self.knows == "states" or task.kind != "predict":
            return ("state",)
        return ("state", "observation")

    def objection(self, model: Model | None) -> str:
        """Why it cannot work with the model from `given_model`, or nothing if it can."""
        return ""

    def seconds(self, train_steps: int, test_steps: int) -> float:
        """A rough CPU time for one cell, used to size batches and cluster requests."""
        return 0.05 + 1e-5 * (train_steps + test_steps)

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        """A rough peak memory for one cell, beyond that of the interpreter and its imports."""
        return 1e-3 * (train_steps + test_steps)

    @property
    def max_threads(self) -> int:
        return 1

    @property
    def wants_gpu(self) -> bool:
        return False

    def fit(self, training: Training) -> Estimator:
        return Estimator(self, training.context, self.learn(training))

    def learn(self, training: Training) -> Learned:
        """Whatever `estimate` needs from the training data, as numeric arrays."""
        return {}

    @abstractmethod
    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        """Estimate every row of `series`, the first ones and the missing ones included."""
