"""What every method is given, and what it returns.

A method is a frozen set of settings with two steps. `learn` turns training data into plain
arrays, and `estimate` applies them to a series. Since a fitted method is only settings and arrays,
any of them can be stored and reloaded without pickling.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate, end_to_end
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Target, Task
from signalbench.methods.bases.assumed import NO_MODEL, assumed_model
from signalbench.methods.bases.calibrated import CalibratedStepper, calibrated
from signalbench.methods.bases.replay import Replay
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
HELD_OUT = "held_out."  # starts the keys of `Estimator.learned` that are not the method's own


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
    scenario: str = ""  # its name
    replicate: int = 0  # its number, from 1


@dataclass(frozen=True)
class Training:
    """All that a method may learn from."""

    series: Series  # may hold several sequences; see `Series.starts`
    tasks: tuple[Task, ...]  # those it will be asked for
    context: Context
    # Only for a method that needs states: (steps, dim), with NaN wherever there is no truth.
    states: Array | None = None
    # An iterative learner reports (round, validation loss). Tuning may raise from it, to prune.
    progress: Callable[[int, float], None] = lambda round, loss: None
    test_steps: int = 0  # of the longest simulated sequence that it will be asked about
    periods: tuple[float, ...] = ()  # if known: a full turn for each of `states`, 0 if no angle


@dataclass(frozen=True)
class Estimator:
    """A method after fitting. It calibrates its bands for states, if it has the factors."""

    method: Method
    context: Context
    learned: Learned

    def estimate(self, observations: Series, task: Task) -> Estimate:
        """Estimate every row. Each sequence of the series starts afresh."""
        parts = [self.method.estimate(*one, task) for one in self._each(observations)]
        return calibrated(end_to_end(parts), self._factors(task))

    def predict(self, observations: Series, horizons: Sequence[int]) -> list[Estimate]:
        """Like `estimate`, for the prediction at each horizon."""
        parts = [self.method.predict(*one, horizons) for one in self._each(observations)]
        return [
            calibrated(end_to_end(estimates), self._factors(Task("predict", horizon)))
            for horizon, *estimates in zip(horizons, *parts, strict=True)
        ]

    def forecast(self, observations: Series, future: Series) -> Belief:
        """The observations of the `future` rows, which follow the series; see `Method.forecast`."""
        return self.method.forecast(self._own(), observations, future)

    def live(self, task: Task) -> Stepper:
        """At the start of a new sequence, to be given one row at a time."""
        stepper, factors = self.method.live(self._own(), task), self._factors(task)
        return stepper if factors is None else CalibratedStepper(stepper, factors)

    def with_band_factors(self, factors: Mapping[Task, Array]) -> Estimator:
        """With the factors, (states,), that multiply the variances of its states in each task."""
        added = {_factors_key(task): values for task, values in factors.items()}
        return replace(self, learned=self.learned | added)

    def _factors(self, task: Task) -> Array | None:
        return self.learned.get(_factors_key(task))

    def _own(self) -> Estimator:
        """As the method left it."""
        own = {name: part for name, part in self.learned.items() if not name.startswith(HELD_OUT)}
        return replace(self, learned=own)

    def _each(self, series: Series) -> list[tuple[Estimator, Series]]:
        """Every sequence, with a seed of its own."""
        own = self._own()
        return [
            (replace(own, context=replace(self.context, seed=self.context.seed + number)), one)
            for number, one in enumerate(series.sequences())
        ]


def _factors_key(task: Task) -> str:
    return f"{HELD_OUT}factors_{task.kind}_{task.horizon}"


class Method(BaseModel, ABC):
    """A way of estimating a signal. Its fields are its settings in a study.

    Its study name is the class name in snake case. Planning a study imports every method, so
    slow imports belong inside `learn` and `estimate`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    family: ClassVar[Family] = "custom"
    # False if it cannot be run on other rows, as a check, a calibration or a stored winner would.
    checks_causality: ClassVar[bool] = True
    # What `tune` searches by default: a list of choices, or {"low":, "high":, "log":}.
    space: ClassVar[Mapping[str, Any]] = {}

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def learns(self) -> bool:
        """Whether other training data would give it other estimates."""
        return type(self).learn is not Method.learn or type(self).fit is not Method.fit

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

    def source_files(self, scenario: str, replicate: int) -> list[Path]:
        """The files that it reads for one cell, which is computed again when they change."""
        return []

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        """The model to be handed, where the scenario's own is `truth` (None for a data file).

        `models` are those that its settings may name.
        """
        if not self.needs.model:
            return None
        return assumed_model(getattr(self, "assume", {}), truth, models)

    def supports(self, task: Task) -> bool:
        return task.kind == "predict"

    def targets(self, task: Task) -> tuple[Target, ...]:
        needs = self.needs
        if needs.model and task.kind == "predict":
            return ("state", "observation")
        return ("state",) if needs.model or needs.states else ("observation",)

    def objection(self, model: Model | None) -> str:
        """Why it cannot work with the model from `given_model`, or nothing if it can."""
        return NO_MODEL if self.needs.model and model is None else ""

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
        estimate = self.estimate(fitted, series.followed_by(future), Task("predict", 1))
        belief = estimate.observation
        assert belief is not None
        return replace(belief[len(series) :], unreliable=estimate.unreliable or belief.unreliable)

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        """`estimate`, a row at a time. By default it keeps the rows, and estimates them again."""
        return Replay(fitted.estimate)
