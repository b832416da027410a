from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.network import Network
from signalbench.networks.settings import TrainingSettings

if TYPE_CHECKING:
    from torch import nn


class Preparation(Method):
    """What a network's data path predicts with no network: the estimate that a network corrects."""

    family = "baseline"

    learns_from: Literal["observations", "states"] = "observations"
    """As for a network."""
    pooled: bool = False
    """As for a network."""
    scaling: Literal["auto", "standard", "level"] = "auto"
    """As for a network."""

    @classmethod
    def of(cls, network: Network) -> Preparation:
        return cls(**network.model_dump(include=set(cls.model_fields), exclude_defaults=True))

    @property
    def label(self) -> str:
        """Its name in a study that enters it beside a network."""
        words = {
            f"from_{self.learns_from}": self.learns_from != "observations",
            "pooled": self.pooled,
            self.scaling: self.scaling != "auto",
        }
        return "_".join(["preparation", *(word for word in words if words[word])])

    @property
    def needs(self) -> Needs:
        return self._path.needs

    def supports(self, task: Task) -> bool:
        return self._path.supports(task)

    def learn(self, training: Training) -> Learned:
        return self._path.learn(training)

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self._path.estimate(fitted, series, task)

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        return self._path.forecast(fitted, series, future)

    @property
    def _path(self) -> Network:
        return _NoNetwork(**self.model_dump())


class _NoNetwork(Network):
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.feedforward import Zero

        return Zero(outputs)

    def training_settings(self) -> TrainingSettings:
        return replace(super().training_settings(), rounds=0)
