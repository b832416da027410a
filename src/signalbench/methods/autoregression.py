"""The linear baseline: regression on lagged observations and inputs."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.baselines import autoregression, window_regression
from signalbench.baselines.autoregression import Process
from signalbench.core import gaps
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.methods.bases.method import Estimator, Needs, Training
from signalbench.methods.bases.resumable import layout
from signalbench.preparation.series import Preparation


class Autoregression(Forecaster):
    """Least squares on lagged observations and inputs."""

    order: int | None = Field(default=None, ge=1, le=500)
    """The number of lags; by default chosen: up to 60, and those around each season."""
    differenced: bool | None = None
    """Whether to impose a unit root; by default tested for, unless `order` is given."""
    learns_from: Literal["observations", "states"] = "observations"
    """With states, it regresses them on a window of observations, and also filters and smooths."""

    space = {"order": {"low": 1, "high": 40, "log": True}}  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.differenced and self.learns_from == "states":
            raise ValueError("differenced needs past values of the target, which states are not")
        return self

    @property
    def needs(self) -> Needs:
        return Needs(states=self.learns_from == "states")

    def supports(self, task: Task) -> bool:
        return task.kind == "predict" or self.learns_from == "states"

    def prepare(self, series: Series) -> Preparation:
        """With a stated order, or with states, it is plain least squares."""
        if self.order or self.learns_from == "states":
            return Preparation.fit(
                series, (), 1 if self.power is None else self.power, effects=False
            )
        return super().prepare(series)

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        tested = not (self.order or preparation.sporadic)
        differenced = self.differenced if tested else bool(self.differenced)
        periods = sorted({period for periods in preparation.periods for period in periods})
        return pack(autoregression.fit(series, periods, self.order, differenced))

    def predictor(self, learned: Learned) -> Process:
        return unpack(Process, learned)

    def describe(self, predictor: Process, preparation: Preparation) -> dict[str, Any]:
        return {"order": len(predictor.own)}

    def learn(self, training: Training) -> Learned:
        if self.learns_from == "observations":
            return super().learn(training)
        assert training.states is not None
        preparation = self.prepare(training.series)
        series = preparation.training(training.series)
        centre, scale = gaps.centre_and_scale(training.states)
        learned = (
            pack(preparation) | layout(training) | {"state_centre": centre, "state_scale": scale}
        )
        for task in training.tasks:
            name, states = f"{task.kind}_{task.horizon}", (training.states - centre) / scale
            found = window_regression.fit(series, states, task, self.order)
            learned[f"weights_{name}"], learned[f"variance_{name}"] = found
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        if task.kind == "smooth":
            return _states(fitted.learned, series, task, Memory())
        return super().estimate(fitted, series, task)

    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        if self.learns_from == "observations":
            return super().resume(fitted, rows, horizons, memory)
        tasks = [Task("predict" if horizon else "filter", horizon) for horizon in horizons]
        return [_states(fitted.learned, rows, task, memory[task.horizon]) for task in tasks]


def _states(learned: Learned, rows: Series, task: Task, memory: Memory) -> Estimate:
    name = f"{task.kind}_{task.horizon}"
    if f"weights_{name}" not in learned:
        raise InputError(f"it was not fitted for {task.kind} at horizon {task.horizon}")
    prepared = unpack(Preparation, learned).apply(rows, memory)
    rows = Series(prepared.values, prepared.inputs)
    mean = window_regression.estimate(learned[f"weights_{name}"], rows, task, memory)
    variance = np.tile(learned[f"variance_{name}"], (len(rows), 1))
    centre, scale = learned["state_centre"], learned["state_scale"]
    return Estimate(state=Belief(centre + scale * mean, scale**2 * variance))
