"""What every neural network shares: its settings, and how it is fitted and applied."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Target, Task
from signalbench.errors import InputError
from signalbench.methods.bases import network_simulation as simulation
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_rows import ModelRows
from signalbench.methods.bases.network_checks import check_combination
from signalbench.models.base import Model
from signalbench.networks.settings import AIDS, ROW_BY_ROW, Aid, TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from signalbench.networks.fitted import FittedNetwork

RuleName = Literal["bptt", "truncated_bptt", "temporal_backpropagation", "rtrl", "ekf"]
LEARNING_RATES = {"adam": 0.01, "adagrad": 0.1, "ftrl": 0.1, "sgd": 0.05}
AMPLE_BATCH = 800


class Network(Method):
    """A torch module on the data path that all networks share. A subclass defines `module`."""

    training: Literal["offline", "online"] = "offline"
    """On the training series with early stopping, or from scratch while it predicts."""
    learns_from: Literal["observations", "states", "simulator"] = "observations"
    """With true states to train on, or a model to simulate, it also filters and smooths."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """For the simulator: parameter values to use; with `model: name`, another model."""
    priors: dict[str, dict[str, Any] | list[Any]] = Field(default_factory=dict)
    """For the simulator: the parameters that each sequence draws anew, with a prior for each."""
    updates: int | None = Field(None, ge=1, le=10_000_000)
    """On fresh rows, the updates that it trains for; by default 12,000 or 30,000 on a simulator."""
    learns_variance: bool | None = None
    """Whether it also estimates its error's variance; by default, if given states or a model."""
    aids: tuple[Aid, ...] = AIDS
    """What it may be given for states, where that helps. With none, it only has its `scaling`."""
    pooled: bool = False
    """With `id`, train one network on all the series together, each on its own scale."""
    scaling: Literal["auto", "standard", "level", "none"] = "auto"
    """From the training mean (standard) or a running level; auto chooses for each column."""
    lags: int | None = Field(None, ge=1, le=1000)
    """The rows in its window; by default chosen from the training rows: 8 to 16, or a season."""
    learning_rule: RuleName | None = None
    """By default bptt; for a recurrent network truncated_bptt, or rtrl when online."""
    keep_learning: bool | None = None
    """Whether it goes on learning while it predicts, after offline training; rtrl does."""
    optimizer: Literal["adam", "adagrad", "ftrl", "sgd"] = "adam"
    """Adagrad and FTRL start their accumulators at 0.1, as TensorFlow's do."""
    learning_rate: float | None = Field(None, gt=0)
    """By default one that suits the optimizer and the learning rule."""
    weight_decay: float | None = Field(None, ge=0)
    """Pulls the weights towards zero; by default 0.01, or 0 with online training."""
    update_threshold: float = Field(0.0, ge=0)
    """Errors smaller than this, in scaled units, change no weight."""
    batch_size: int | None = Field(None, ge=1, le=100_000)
    """The rows in an update; by default 100, 400 if recurrent, or 800 where rows are ample."""
    optimizer_steps: int = Field(10, ge=1, le=10_000)
    """While it predicts, the steps taken on each block of `batch_size` rows."""
    rounds: int = Field(150, ge=1, le=100_000)
    """The most rounds of offline training. Each is about one pass over the rows."""
    patience: int = Field(10, ge=1)
    """The rounds without progress on the validation rows that end training."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """The share of the training rows, the latest, that is held out; at most 10,000 rows."""
    teacher_forcing: bool = False
    """Early in training, feed back the targets in place of the outputs (narx)."""
    curriculum: bool = False
    """Early in training, lengthen the sequences from short to full (recurrent networks)."""
    weight_variance: float = Field(0.1, gt=0)
    """For ekf: each weight's variance at the start, relative to that of the errors."""
    weight_drift: float = Field(1e-6, ge=0)
    """For ekf: the variance added to each weight at every row, which keeps it adapting."""
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    """With auto it trains on the CPU. gpu needs a CUDA device, and asks a cluster for one."""

    family = "network"
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
        "lags": {"low": 2, "high": 48, "log": True},
    }
    # The rules that can train it, the default first.
    learning_rules: ClassVar[tuple[RuleName, ...]] = ("bptt",)
    feeds_outputs_back: ClassVar[bool] = False

    @abstractmethod
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        """A new module from (batch, lags, inputs), oldest row first, to (batch, outputs)."""

    def where_ample(self, settings: TrainingSettings) -> TrainingSettings:
        """Its settings for rows that are fresh at each update, or that an observer has prepared."""
        if self.batch_size or settings.row_by_row:
            return settings
        return replace(settings, batch_size=AMPLE_BATCH if self.is_recurrent else AMPLE_BATCH // 4)

    _read_priors = field_validator("priors")(simulation.readable)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_combination(self)
        return self

    @property
    def needs(self) -> Needs:
        if self.learns_from == "simulator":
            return Needs(model=True, parameters=not (self.assume or self.priors))
        return Needs(states=self.learns_from == "states")

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        if not self.needs.model:
            return None
        return simulation.given_model(self.assume, self.priors, truth, models)

    @property
    def wants_gpu(self) -> bool:
        return self.accelerator == "gpu"

    @property
    def is_recurrent(self) -> bool:
        """Whether it carries a state from row to row."""
        return "rtrl" in self.learning_rules

    def supports(self, task: Task) -> bool:
        row_by_row = self.training_settings().row_by_row
        if task.kind == "smooth" and (row_by_row or self.teacher_forcing or self.curriculum):
            return False
        return task.kind == "predict" or self.learns_from != "observations"

    def preparation(self) -> Method | None:
        """The method that is its data path with no network, if that path does anything."""
        if self.scaling == "none":
            return None
        return import_module("signalbench.methods.preparation").Preparation.of(self)

    def training_settings(self) -> TrainingSettings:
        """Its settings, with a value for each that was left as None."""
        online, rule = self.training == "online", self.learning_rules[0]
        if self.is_recurrent and (online or self.keep_learning):
            rule = "rtrl"
        rule = self.learning_rule or rule
        keep_learning = self.keep_learning
        if keep_learning is None:
            keep_learning = rule == "rtrl" and self.learns_from == "observations"
        rate = LEARNING_RATES[self.optimizer]
        # Steps on single rows are noisy, and Adam's repeated steps on one block overfit it.
        if rule in ROW_BY_ROW or (self.optimizer == "adam" and (online or keep_learning)):
            rate /= 10
        values: dict[str, Any] = {
            "learning_rule": rule,
            "keep_learning": keep_learning,
            "learning_rate": rate,
            "weight_decay": 0.0 if online else 0.01,
            "batch_size": 400 if self.is_recurrent and rule not in ROW_BY_ROW else 100,
            "lags": None,
            "updates": None,
            "learns_variance": self.learns_from != "observations" and rule not in ROW_BY_ROW,
        }
        names = {field.name for field in fields(TrainingSettings)}
        values |= {name: value for name, value in self if name in names and value is not None}
        if self.scaling not in ("auto", "level"):
            values["aids"] = ()
        settings = TrainingSettings(module=self.module, **values)
        return replace(settings, ample=self.where_ample(settings))

    def preload(self, rows: int) -> None:
        """Import what training needs, so that a timed fit does not include it."""
        from signalbench.networks import fitting  # noqa: F401

        if self.training_settings().rounds:
            from signalbench.networks import lightning  # noqa: F401

    def simulated(self, training: Training) -> tuple[Series, Array]:
        """Sequences of its simulator and their states, on which its settings can be tuned."""
        return simulation.for_tuning(training, self.priors)

    def learn(self, training: Training) -> Learned:
        """One network for each task and target, so that adding one changes no other's estimates."""
        from signalbench.networks.devices import isolated
        from signalbench.networks.fitting import fit_network
        from signalbench.networks.preparing import DataPath, sample

        settings, seed = self.training_settings(), training.context.seed
        series, states, periods = training.series, training.states, training.periods
        simulator, learned = None, Learned()
        if self.needs.model:
            simulator = simulation.simulator(training, self.priors)
            series, states = sample(simulator, np.random.default_rng([seed, 2]))
            periods = tuple(simulator.problem.symbolic.state_periods)

        @cache
        def path(target: Target) -> DataPath:
            truth = states if target == "state" else None
            return DataPath(settings, series, truth, periods, simulator)

        for task in training.tasks:
            for target in self.targets(task):
                with isolated(seed, self.accelerator):
                    network = fit_network(path(target), task, training.progress, seed)
                learned |= pack(network, self._name(task, target))
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        from signalbench.networks.devices import isolated

        networks, settings = self._networks(fitted, task), self.training_settings()
        series = self._as_read(fitted, series)
        with isolated(fitted.context.seed, self.accelerator):
            beliefs = {target: one.estimate(settings, series) for target, one in networks.items()}
        diagnostics = next(iter(networks.values())).diagnostics()
        reason = next((one.unreliable for one in beliefs.values() if one.unreliable), "")
        return Estimate(beliefs.get("state"), beliefs.get("observation"), reason, diagnostics)

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        """The one-step network, fed its own predictions."""
        from signalbench.networks.devices import isolated

        if self.learns_from == "states":
            raise InputError("a network that learns from states cannot forecast the observations")
        network = self._networks(fitted, Task("predict", 1))["observation"]
        whole = self._as_read(fitted, series.followed_by(future))
        with isolated(fitted.context.seed, self.accelerator):
            return network.forecast(self.training_settings(), whole, len(series))

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        from signalbench.networks.live import LiveNetwork

        context, settings = fitted.context, self.training_settings()
        stepper = LiveNetwork(self._networks(fitted, task), settings, context.seed)
        if not self.needs.model or context.model is None:
            return stepper
        return ModelRows(context.model, lambda problem: stepper)

    def _as_read(self, fitted: Estimator, series: Series) -> Series:
        model = fitted.context.model
        return simulation.as_simulated(model, series) if self.needs.model and model else series

    def _name(self, task: Task, target: Target) -> str:
        """Under which a network is stored."""
        further = target != self.targets(task)[0]
        return f"{task.kind}_{task.horizon}" + f"_{target}" * further

    def _networks(self, fitted: Estimator, task: Task) -> dict[Target, FittedNetwork]:
        from signalbench.networks.fitted import FittedNetwork

        names = {target: self._name(task, target) for target in self.targets(task)}
        if any(f"{name}.lags" not in fitted.learned for name in names.values()):
            raise InputError(f"it was not fitted for {task.kind} at horizon {task.horizon}")
        return {
            target: unpack(FittedNetwork, fitted.learned, name) for target, name in names.items()
        }
