"""The linear baseline: regression on lagged observations and inputs."""

from dataclasses import asdict, fields
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.baselines import autoregression, regression
from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator, Method, Needs, Training


class Autoregression(Method):
    """Least squares on lagged observations and inputs."""

    family = "baseline"
    order: int | None = Field(None, ge=1, le=500)
    """The number of lags; by default chosen on the training rows, up to 60."""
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

    def learn(self, training: Training) -> Learned:
        series = training.series
        learned = gaps.scaling(series.observations, series.inputs)
        values, inputs = gaps.standardised(series.observations, series.inputs, learned)
        if self.learns_from == "observations":
            differenced = bool(self.differenced) if self.order else self.differenced
            return learned | asdict(autoregression.fit(values, inputs, self.order, differenced))
        assert training.states is not None
        learned["state_centre"], learned["state_scale"] = gaps.centre_and_scale(training.states)
        states = (training.states - learned["state_centre"]) / learned["state_scale"]
        for task in training.tasks:
            learned |= self._learn_states(values, inputs, states, task)
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned = fitted.learned
        values, inputs = gaps.standardised(series.observations, series.inputs, learned)
        if self.learns_from == "states":
            mean, variance = _estimate_states(learned, values, inputs, task)
            centre, scale = learned["state_centre"], learned["state_scale"]
            return Estimate(state=Belief(centre + scale * mean, scale**2 * variance))
        arrays = {field.name: learned[field.name] for field in fields(autoregression.Process)}
        mean, variance = autoregression.Process(**arrays).predict(values, inputs, task.horizon)
        centre, scale = (learned[name][: values.shape[1]] for name in ("centre", "scale"))
        return Estimate(
            observation=Belief(centre + scale * mean, scale**2 * variance),
            diagnostics={"order": len(learned["own"])},
        )

    def _learn_states(self, values: Array, inputs: Array, states: Array, task: Task) -> Learned:
        values, inputs, states = (
            part[-regression.MOST_ROWS :] for part in (values, inputs, states)
        )
        known = _known(values, inputs, task)
        sides = 2 if task.kind == "smooth" else 1
        lags = self.order or regression.lag_limit(len(states), sides * known.shape[1])
        window = [gaps.shifted(known, offset) for offset in _offsets(task, sides * lags)]
        features = np.column_stack([np.ones(len(states)), *window])
        sizes = [1 + known.shape[1] * (1 + sides * lag) for lag in range(lags)]
        fits = []
        for state in states.T:
            rows = np.isfinite(state)
            # The errors are autocorrelated, which AIC mistakes for signal; BIC is more frugal.
            penalty = np.log(rows.sum())
            tried = sizes[-1:] if self.order else sizes
            fits.append(regression.best_regression(features[rows], state[rows], tried, penalty))
        size = max(fit.size for fit in fits)
        return {
            f"weights_{task.kind}_{task.horizon}": np.array([fit.weights[:size] for fit in fits]),
            f"variance_{task.kind}_{task.horizon}": np.array([fit.variance for fit in fits]),
        }


def _known(values: Array, inputs: Array, task: Task) -> Array:
    """For each row, the latest observations that the task allows, and its inputs."""
    return np.hstack([gaps.carry_forward(values, np.zeros(values.shape[1]), task.horizon), inputs])


def _offsets(task: Task, count: int) -> list[int]:
    """The lags of a window, nearest first: 0, 1, 2, ..., or 0, 1, -1, 2, -2, ... to smooth."""
    if task.kind == "smooth":
        return [(index + 1) // 2 * (1 if index % 2 else -1) for index in range(count)]
    return list(range(count))


def _estimate_states(
    learned: Learned, values: Array, inputs: Array, task: Task
) -> tuple[Array, Array]:
    known = _known(values, inputs, task)
    weights = learned[f"weights_{task.kind}_{task.horizon}"]
    blocks = weights[:, 1:].reshape(len(weights), -1, known.shape[1]).transpose(1, 0, 2)
    mean = np.tile(weights[:, 0], (len(known), 1))
    for offset, block in zip(_offsets(task, len(blocks)), blocks, strict=True):
        mean += regression.apply_weights(gaps.shifted(known, offset), block)
    return mean, np.tile(learned[f"variance_{task.kind}_{task.horizon}"], (len(known), 1))
