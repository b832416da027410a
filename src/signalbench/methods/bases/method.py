"""What every method is given, and what it returns.

A method is a frozen set of settings with two steps. `learn` turns training data into plain
arrays, and `estimate` applies them to a series. Since a fitted method is only settings and arrays,
any of them can be stored and reloaded without pickling.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate, end_to_end
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Target, Task
from signalbench.methods.bases.replay import Replay

if TYPE_CHECKING:
    from signalbench.models.base import Model

Family = Literal[
    "baseline",
    "kalman",
    "grid",
    "particle",
    "network",
    "hybrid",
    "pretrained",
    "ensemble",
    "custom",
]
Side = Literal["classical", "hybrid", "network"]
Knows = Literal["parameters", "form", "form and states", "states", "observations"]
Rule = Literal["classical", "particle_filter", "pmmh", "train_network"]


@dataclass(frozen=True)
class Needs:
    """What a method must be handed beside the observations and inputs."""

    model: bool = False  # a state-space model, which may be wrong
    parameters: bool = False  # the true model, with its true parameters
    states: bool = False  # the true states of the training series


@dataclass(frozen=True)
class Context:
    """What a method has in hand both while it learns and while it estimates."""

    seed: int
    model: Model | None = None  # for a method that needs one; parameters to learn are NaN
    threads: int = 1  # may change the speed, never the result


@dataclass(frozen=True)
class Training:
    """All that a method may learn from."""

    series: Series  # may hold several sequences; see `Series.starts`
    tasks: tuple[Task, ...]  # those it will be asked for
    context: Context
    states: Array | None = None  # (steps, dim), only for a method that needs states
    # An iterative learner reports (round, validation loss). Tuning may raise from it, to prune.
    progress: Callable[[int, float], None] = lambda round, loss: None


@dataclass(frozen=True)
class Estimator:
    """A method after fitting."""

    method: Method
    context: Context
    learned: Learned

    def estimate(self, observations: Series, task: Task) -> Estimate:
        """Estimate every row. Each sequence of the series starts afresh."""
        return end_to_end([self.method.estimate(*one, task) for one in self._each(observations)])

    def predict(self, observations: Series, horizons: Sequence[int]) -> list[Estimate]:
        """Like `estimate`, for the prediction at each horizon."""
        parts = [self.method.predict(*one, horizons) for one in self._each(observations)]
        return [end_to_end(estimates) for estimates in zip(*parts, strict=True)]

    def forecast(self, observations: Series, future: Series) -> Belief:
        """The observations of the `future` rows, which follow the series; see `Method.forecast`."""
        return self.method.forecast(self, observations, future)

    def live(self, task: Task) -> Stepper:
        """At the start of a new sequence, to be given one row at a time."""
        return self.method.live(self, task)

    def _each(self, series: Series) -> list[tuple[Estimator, Series]]:
        """Every sequence, with a seed of its own."""
        return [
            (replace(self, context=replace(self.context, seed=self.context.seed + number)), one)
            for number, one in enumerate(series.sequences())
        ]


class Method(BaseModel, ABC):
    """A way of estimating a signal. Its fields are its settings in a study.

    Its study name is the class name in snake case. Planning a study imports every method, so
    slow imports belong inside `learn` and `estimate`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    family: ClassVar[Family] = "custom"
    # What `tune` searches by default: a list of choices, or {"low":, "high":, "log":}.
    space: ClassVar[Mapping[str, Any]] = {}

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def knows(self) -> Knows:
        """`needs`, as the tables put it."""
        needs = self.needs
        if needs.states:
            return "form and states" if needs.model else "states"
        if needs.model:
            return "parameters" if needs.parameters else "form"
        return "observations"

    @property
    def side(self) -> Side:
        """Which of the three sides of the contest it is on."""
        if self.family in ("network", "pretrained"):
            return "network"
        return "hybrid" if self.family == "hybrid" else "classical"

    @property
    def rule(self) -> Rule:
        """The workflow rule that computes its cells."""
        if self.family in ("network", "hybrid", "pretrained"):
            return "train_network"
        return "particle_filter" if self.family == "particle" else "classical"

    @property
    def max_threads(self) -> int:
        return 1

    @property
    def wants_gpu(self) -> bool:
        return False

    def fingerprint(self) -> str:
        """Whatever else its numbers depend on, such as pretrained weights. It enters its key."""
        return ""

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        """The model to be handed, where the scenario's own is `truth` (None for a data file).

        `models` are those that its settings may name.
        """
        return None

    def supports(self, task: Task) -> bool:
        return task.kind == "predict"

    def targets(self, task: Task) -> tuple[Target, ...]:
        needs = self.needs
        if needs.model and task.kind == "predict":
            return ("state", "observation")
        return ("state",) if needs.model or needs.states else ("observation",)

    def objection(self, model: Model | None) -> str:
        """Why it cannot work with the model from `given_model`, or nothing if it can."""
        return ""

    def preload(self, rows: int) -> None:
        """Import what a fit on so many rows will need, so that the fit's time leaves that out."""

    def fit(self, training: Training) -> Estimator:
        return Estimator(self, training.context, self.learn(training))

    def learn(self, training: Training) -> Learned:
        """Whatever `estimate` needs from the training data, as numeric arrays."""
        return {}

    @abstractmethod
    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        """Estimate every row of one sequence, the first ones and the missing ones included."""

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        """`estimate` at each horizon. A method that gets them all from one pass replaces this."""
        return [self.estimate(fitted, series, Task("predict", horizon)) for horizon in horizons]

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        """Each of the `future` rows, whose observations are NaN, from all of `series`.

        It was fitted to predict one step ahead, and by default takes the future for a gap.
        """
        belief = self.estimate(fitted, series.followed_by(future), Task("predict", 1)).observation
        assert belief is not None
        return belief[len(series) :]

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        """`estimate`, a row at a time. By default it keeps the rows, and estimates them again."""
        return Replay(fitted.estimate)
