"""The baseline for a series that switches between regimes."""

from dataclasses import asdict, fields

import numpy as np
from pydantic import Field

from signalbench.baselines.hidden_markov import Chain
from signalbench.core import gaps
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator, Method, Training

MOST_ROWS = 20_000  # only the latest are fitted


class HMM(Method):
    """A Gaussian hidden Markov model, learned from the observations."""

    family = "baseline"
    hidden_states: int | None = Field(None, ge=1, le=64)
    """The number of hidden states; by default chosen by BIC, up to 16."""
    iterations: int = Field(100, ge=1, le=10_000)
    """The most rounds of expectation maximisation."""

    space = {"hidden_states": {"low": 2, "high": 24, "log": True}}  # noqa: RUF012

    def learn(self, training: Training) -> Learned:
        from signalbench.baselines.baum_welch import fit

        series = training.series
        stop = np.flatnonzero(np.isfinite(series.observations).any(axis=1)).max(initial=0) + 1
        learned = gaps.scaling(series.observations, series.inputs)
        recent = series[max(0, stop - MOST_ROWS) : stop]
        values, inputs = gaps.standardised(recent.observations, recent.inputs, learned)
        return learned | asdict(fit(values, inputs, self.hidden_states, self.iterations))

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned = fitted.learned
        values, inputs = gaps.standardised(series.observations, series.inputs, learned)
        chain = Chain(**{field.name: learned[field.name] for field in fields(Chain)})
        mean, variance, *band = chain.predict(values, inputs, task.horizon)
        centre, scale = (learned[name][: values.shape[1]] for name in ("centre", "scale"))
        mean, lower, upper = (centre + scale * part for part in (mean, *band))
        return Estimate(
            observation=Belief(mean, scale**2 * variance, lower, upper),
            diagnostics={"hidden_states": len(chain.start)},
        )
