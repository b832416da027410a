"""How every neural network is fitted and applied."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar

from signalbench.errors import InputError
from signalbench.methods.base import (
    Belief,
    Estimate,
    Estimator,
    Knows,
    Learned,
    Series,
    Task,
    Training,
)
from signalbench.methods.network_settings import ROW_BY_ROW, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from signalbench.networks.recipe import Recipe


class Network(NetworkSettings):
    """A torch module on the data path that all networks share. A subclass defines `module`."""

    rule = "train_network"
    sources: ClassVar[tuple[str, ...]] = (
        "networks/*.py",
        "networks/data/*.py",
        "networks/rules/*.py",
    )
    libraries = ("torch", "pytorch-lightning", "scipy")
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
        "lags": {"low": 2, "high": 48, "log": True},
    }

    @abstractmethod
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        """A new module from (batch, lags, inputs), oldest row first, to (batch, outputs)."""

    @property
    def knows(self) -> Knows:
        return self.learns_from

    def supports(self, task: Task) -> bool:
        forward_only = self._rule in ROW_BY_ROW or self.teacher_forcing or self.curriculum
        if task.kind == "smooth" and forward_only:
            return False
        return task.kind == "predict" or self.learns_from == "states"

    @property
    def wants_gpu(self) -> bool:
        return self.accelerator == "gpu"

    def row_seconds(self) -> float:
        """A rough CPU time for one row's share of an update."""
        return 5e-6 + 1.5e-10 * self._rough_weights

    def seconds(self, train_steps: int, test_steps: int) -> float:
        rounds = min(self.rounds, 6 * self.patience) * (self.training == "offline")
        networks = 4 if self.learns_from == "states" else 1
        live = self.training == "online" or self._keeps_learning
        if self._rule in ROW_BY_ROW:
            weights, units = self._rough_weights, getattr(self, "hidden_units", 1)
            row = 1e-4 + 4e-9 * weights * units + 5e-10 * weights**2 * (self._rule == "ekf")
            return 0.2 + row * (networks * rounds * 1000 + live * test_steps)
        size, row = min(self._batch_size, train_steps or 1), self.row_seconds()
        updates = networks * rounds * min(max(train_steps / size, 20), 400)
        updates += live * self.optimizer_steps * test_steps / size
        return 0.1 + updates * max(size * row, 1.5e-4) + networks * test_steps * row

    @property
    def _rough_weights(self) -> int:
        units, layers = getattr(self, "hidden_units", 1), getattr(self, "layers", 1)
        return units * ((self.lags or 16) + units * max(layers - 1, 1))

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        return 100 + (5e-4 + 2e-5 * (self.lags or 16)) * max(train_steps, test_steps)

    def recipe(self) -> Recipe:
        from signalbench.networks.recipe import Recipe

        names = {field.name for field in fields(Recipe)} & set(type(self).model_fields)
        values: dict[str, Any] = {"gamma": 1.0, "sequence_length": 1}  # not every network has them
        values |= {name: getattr(self, name) for name in names}
        values |= {
            "learning_rule": self._rule,
            "keep_learning": self._keeps_learning,
            "learning_rate": self._learning_rate,
            "weight_decay": self._weight_decay,
            "batch_size": self._batch_size,
        }
        return Recipe(module=self.module, **values)

    def learn(self, training: Training) -> Learned:
        """One network for each task, so that adding a task changes no other's estimates."""
        from signalbench.networks import fitting, learner, storage

        recipe = self.recipe()
        learned: Learned = {}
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

        if f"{_name(task)}.lags" not in fitted.learned:
            raise InputError(f"it was not fitted for {task.kind} at horizon {task.horizon}")
        fit = storage.restore(fitting.Fit, fitted.learned, _name(task))
        with learner.reproducibly(fitted.context.seed):
            belief = Belief(*fit.estimate(self.recipe(), series.observations, series.inputs))
        diagnostics = {"lags": fit.lags, "level_gains": [c.gain for c in fit.encoder.columns]}
        if self.learns_from == "states":
            return Estimate(state=belief, diagnostics=diagnostics)
        return Estimate(observation=belief, diagnostics=diagnostics)


def _name(task: Task) -> str:
    return f"{task.kind}_{task.horizon}"
