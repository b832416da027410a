from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.network import Network
from signalbench.methods.bases.network_checks import check_combination
from signalbench.models.base import Model
from signalbench.networks.settings import AIDS, Aid, TrainingSettings

if TYPE_CHECKING:
    from torch import nn


class Preparation(Method):
    """What a network's data path predicts with no network: the estimate that a network corrects."""

    family = "baseline"

    learns_from: Literal["observations", "states", "simulator"] = "observations"
    """As for a network."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """As for a network."""
    priors: dict[str, dict[str, Any] | list[Any]] = Field(default_factory=dict)
    """As for a network."""
    aids: tuple[Aid, ...] = AIDS
    """As for a network."""
    pooled: bool = False
    """As for a network."""
    scaling: Literal["auto", "standard", "level"] = "auto"
    """As for a network."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_combination(self._path)
        return self

    @classmethod
    def of(cls, network: Network) -> Preparation:
        return cls(**network.model_dump(include=set(cls.model_fields), exclude_defaults=True))

    @property
    def label(self) -> str:
        """Its name in a study that enters it beside a network."""
        words = {
            f"from_{self.learns_from}": self.learns_from != "observations",
            "pooled": self.pooled,
            "assumed": bool(self.assume),
            "with_priors": bool(self.priors),
            "unaided": not self.aids,
            self.scaling: self.scaling != "auto",
        }
        return "_".join(["preparation", *(word for word in words if words[word])])

    @property
    def needs(self) -> Needs:
        return self._path.needs

    def supports(self, task: Task) -> bool:
        return self._path.supports(task)

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        return self._path.given_model(truth, models)

    def learn(self, training: Training) -> Learned:
        return self._path.learn(training)

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self._path.estimate(fitted, series, task)

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        return self._path.forecast(fitted, series, future)

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        return self._path.live(fitted, task)

    @property
    def _path(self) -> Network:
        return _NoNetwork.model_construct(**dict(self), learns_variance=False)


class _NoNetwork(Network):
    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.feedforward import Zero

        return Zero(outputs)

    def training_settings(self) -> TrainingSettings:
        return replace(super().training_settings(), rounds=0, ample=None)
