"""What the neural networks have in common: their settings, and how they are fitted."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from signalbench.methods.base import (
    Belief,
    Estimate,
    Estimator,
    Knows,
    Learned,
    Method,
    Series,
    Task,
    Training,
)

if TYPE_CHECKING:
    from torch import nn

    from signalbench.networks.recipe import Recipe

LearningRule = Literal["bptt", "truncated_bptt", "temporal_backpropagation", "rtrl", "ekf"]

ROW_BY_ROW = ("temporal_backpropagation", "rtrl", "ekf")
_NEEDS = {
    "truncated_bptt": "a network that carries its state from row to row",
    "rtrl": "a network that carries its state from row to row",
    "temporal_backpropagation": "the FIR synapses of distributed_tlfn",
    "ekf": "the outputs' derivatives at every row, which this network does not provide",
}


class Network(Method):
    """A torch module on the data path that all networks share. A subclass defines `module`."""

    training: Literal["offline", "online"] = "offline"
    """On the training series with early stopping, or from scratch while it predicts."""
    learns_from: Literal["observations", "states"] = "observations"
    """With the true states of the training series it also filters and smooths."""
    scaling: Literal["auto", "standard", "level", "none"] = "auto"
    """From the training mean (standard) or a running level; auto chooses for each column."""
    lags: int | None = Field(None, ge=1, le=1000)
    """The rows in its window; by default 16, fewer on a short series and up to 61 for a season."""
    learning_rule: LearningRule | None = None
    """By default bptt; for a recurrent network truncated_bptt, or rtrl when online."""
    keep_learning: bool | None = None
    """Whether it goes on learning while it predicts, after offline training; rtrl does."""
    optimizer: Literal["adam", "adagrad", "ftrl", "sgd"] = "adam"
    """Adagrad and FTRL start their accumulators at 0.1, as TensorFlow's do."""
    learning_rate: float | None = Field(None, gt=0)
    """By default one that suits the optimizer and the learning rule."""
    weight_decay: float = Field(0.01, ge=0)
    """Offline, pulls the weights towards zero, by this times the learning rate with adam."""
    update_threshold: float = Field(0.0, ge=0)
    """Errors smaller than this, in scaled units, change no weight."""
    batch_size: int | None = Field(None, ge=1, le=100_000)
    """The rows in an update; by default 100, or 400 for a recurrent network."""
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
    """With auto it trains on a CUDA device if it sees one; gpu also asks a cluster for one."""

    rule = "train_network"
    sources = ("networks/*.py", "networks/data/*.py", "networks/rules/*.py")
    libraries = ("torch", "pytorch-lightning", "scipy")
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
        "lags": {"low": 2, "high": 48, "log": True},
    }

    # The rules that can train it, the default first.
    learning_rules: ClassVar[tuple[LearningRule, ...]] = ("bptt",)
    feeds_outputs_back: ClassVar[bool] = False

    @abstractmethod
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        """A new module from windows (batch, lags, inputs), oldest row first, to (batch, outputs)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for refused, reason in self._refusals():
            if refused:
                raise ValueError(reason)
        return self

    def _refusals(self) -> list[tuple[bool, str]]:
        rule, online, given = self._rule, self.training == "online", self._changed
        live, recurrent = online or self._keeps_learning, "rtrl" in self.learning_rules
        offline_only = {"rounds", "patience", "validation_share", "keep_learning", "weight_decay"}
        unused = sorted(given & (offline_only | {"teacher_forcing", "curriculum"}))
        return [
            (
                rule not in self.learning_rules,
                f"learning_rule {rule} needs {_NEEDS.get(rule)}; "
                f"choose from {', '.join(self.learning_rules)}",
            ),
            (
                live and self.learns_from == "states",
                "it cannot learn from states while it predicts, since they are hidden then",
            ),
            (
                online and bool(unused),
                f"{', '.join(unused)} applies to offline training, and this is online",
            ),
            (
                live and recurrent and rule not in ROW_BY_ROW,
                f"{rule} trains on stored sequences; to learn while predicting, use rtrl or ekf",
            ),
            (
                "optimizer_steps" in given and (not live or rule in ROW_BY_ROW),
                "optimizer_steps counts the steps on each block with training: online and bptt; "
                "offline, set rounds",
            ),
            (
                "batch_size" in given and rule in ROW_BY_ROW,
                f"{rule} updates the weights at every row, so it has no batch_size",
            ),
            (
                rule == "ekf" and bool(given & {"optimizer", "learning_rate", "weight_decay"}),
                "ekf takes its steps from the weights' covariance, so it has no optimizer, "
                "learning_rate or weight_decay",
            ),
            (
                rule != "ekf" and bool(given & {"weight_variance", "weight_drift"}),
                "weight_variance and weight_drift belong to learning_rule: ekf",
            ),
            (
                self.teacher_forcing and not self.feeds_outputs_back,
                "teacher_forcing replaces fed-back outputs, and only narx has those",
            ),
            (
                self.curriculum and (not recurrent or rule in ROW_BY_ROW),
                "a curriculum lengthens the sequences of a recurrent network under bptt or "
                "truncated_bptt, and this has none",
            ),
            (
                self.accelerator == "gpu" and rule in ROW_BY_ROW,
                f"{rule} works one row at a time, on the CPU",
            ),
        ]

    @property
    def _changed(self) -> set[str]:
        return set(self.model_dump(exclude_defaults=True))

    @property
    def _rule(self) -> LearningRule:
        if self.learning_rule:
            return self.learning_rule
        live = self.training == "online" or self.keep_learning
        return "rtrl" if live and "rtrl" in self.learning_rules else self.learning_rules[0]

    @property
    def _keeps_learning(self) -> bool:
        if self.keep_learning is None:
            return self._rule == "rtrl" and self.learns_from == "observations"
        return self.keep_learning

    @property
    def knows(self) -> Knows:
        return self.learns_from

    def supports(self, task: Task) -> bool:
        if task.kind == "smooth" and self._rule in ROW_BY_ROW:
            return False  # these run forward in time only
        return task.kind == "predict" or self.learns_from == "states"

    @property
    def wants_gpu(self) -> bool:
        return self.accelerator == "gpu"

    def row_seconds(self) -> float:
        """A rough CPU time for one row's share of an update."""
        return 5e-6

    def seconds(self, train_steps: int, test_steps: int) -> float:
        if self._rule in ROW_BY_ROW:
            return 0.2 + 2e-4 * (test_steps + (self.training == "offline") * 20_000)
        live = (
            test_steps * self.optimizer_steps * (self.training == "online" or self._keeps_learning)
        )
        rounds = min(self.rounds, 4 * self.patience) * (self.training == "offline")
        networks = 4 if self.learns_from == "states" else 1
        rows = networks * (rounds * min(max(train_steps, 2000), 40_000) + test_steps) + live
        return 0.1 + rows * self.row_seconds()

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        return 100 + (5e-4 + 2e-5 * (self.lags or 16)) * max(train_steps, test_steps)

    def recipe(self) -> Recipe:
        from signalbench.networks.recipe import Recipe

        rate = {"adam": 0.005, "adagrad": 0.1, "ftrl": 0.1, "sgd": 0.05}[self.optimizer]
        unfolds = "rtrl" in self.learning_rules and self._rule not in ROW_BY_ROW
        names = {field.name for field in fields(Recipe)} & set(type(self).model_fields)
        values = {"gamma": 1.0, "sequence_length": 1} | {n: getattr(self, n) for n in names}
        resolved = {
            "learning_rule": self._rule,
            "keep_learning": self._keeps_learning,
            "learning_rate": self.learning_rate or rate / (5 if self._rule in ROW_BY_ROW else 1),
            "weight_decay": self.weight_decay * (self.training == "offline"),
            "batch_size": self.batch_size or (400 if unfolds else 100),
        }
        return Recipe(module=self.module, **values | resolved)

    def learn(self, training: Training) -> Learned:
        """One network for each task, so that adding a task changes no other's estimates."""
        from signalbench.networks import fitting, learner, storage

        recipe, learned = self.recipe(), {}
        known = training.series.observations, training.series.inputs
        states = training.states if self.learns_from == "states" else None
        for task in training.tasks:
            fit = fitting.Fit.prepare(recipe, *known, states, task.horizon, task.kind == "smooth")
            if self.training == "offline":
                truth = known[0] if states is None else states
                with learner.reproducibly(training.context.seed):
                    fit = fit.train(recipe, *known, truth, training.progress)
            learned |= storage.flatten(fit, _name(task))
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        from signalbench.networks import fitting, learner, storage

        fit = storage.restore(fitting.Fit, fitted.learned, _name(task))
        with learner.reproducibly(fitted.context.seed):
            belief = Belief(*fit.estimate(self.recipe(), series.observations, series.inputs))
        diagnostics = {"lags": fit.lags, "level_gains": [c.gain for c in fit.encoder.columns]}
        if self.learns_from == "states":
            return Estimate(state=belief, diagnostics=diagnostics)
        return Estimate(observation=belief, diagnostics=diagnostics)


def _name(task: Task) -> str:
    return f"{task.kind}_{task.horizon}"
