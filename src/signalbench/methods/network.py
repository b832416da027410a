"""How every neural network is fitted and applied."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.methods.base import Estimator, Needs, Training
from signalbench.methods.network_settings import ROW_BY_ROW, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from signalbench.networks.recipe import Recipe


class Network(NetworkSettings):
    """A torch module on the data path that all networks share. A subclass defines `module`."""

    family = "network"
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
        "lags": {"low": 2, "high": 48, "log": True},
    }

    @abstractmethod
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        """A new module from (batch, lags, inputs), oldest row first, to (batch, outputs)."""

    @property
    def needs(self) -> Needs:
        return Needs(states=self.learns_from == "states")

    def supports(self, task: Task) -> bool:
        forward_only = self._rule in ROW_BY_ROW or self.teacher_forcing or self.curriculum
        if task.kind == "smooth" and forward_only:
            return False
        return task.kind == "predict" or self.learns_from == "states"

    @property
    def wants_gpu(self) -> bool:
        return self.accelerator == "gpu"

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
        from signalbench.core import packing
        from signalbench.networks import fitting, learner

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
            learned |= packing.pack(fit, _name(task))
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        from signalbench.core import packing
        from signalbench.networks import fitting, learner

        if f"{_name(task)}.lags" not in fitted.learned:
            raise InputError(f"it was not fitted for {task.kind} at horizon {task.horizon}")
        fit = packing.unpack(fitting.Fit, fitted.learned, _name(task))
        with learner.reproducibly(fitted.context.seed):
            belief = Belief(*fit.estimate(self.recipe(), series.observations, series.inputs))
        diagnostics = {"lags": fit.lags, "level_gains": [c.gain for c in fit.encoder.columns]}
        if self.learns_from == "states":
            return Estimate(state=belief, diagnostics=diagnostics)
        return Estimate(observation=belief, diagnostics=diagnostics)


def _name(task: Task) -> str:
    return f"{task.kind}_{task.horizon}"
