"""The Kalman filter for a series whose model nobody knows."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from signalbench.baselines import structural
from signalbench.baselines.seasons import Season
from signalbench.core import gaps
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator, Method, Training


class Structural(Method):
    """A Kalman filter with level, trend, seasons and inputs, and fitted variances."""

    family = "baseline"
    trend: bool | None = None
    """Whether the level has a slope; by default chosen on the training rows."""
    season: Literal[False] | Annotated[float, Field(ge=2, le=100_000)] | None = None
    """The period in rows, or false for none; by default up to two are looked for."""

    space = {"trend": [False, True]}  # noqa: RUF012

    def learn(self, training: Training) -> Learned:
        series = training.series
        learned = gaps.scaling(series.observations, series.inputs)
        values, inputs = gaps.standardised(series.observations, series.inputs, learned)
        for index, column in enumerate(values.T):
            fit = structural.choose(column, inputs, self.trend, self.season)
            learned |= {
                f"trend_{index}": np.array(fit.form.trend),
                f"seasons_{index}": np.array(fit.form.seasons, float).reshape(-1, 2),
                f"input_lags_{index}": np.array(fit.form.input_lags),
                f"variances_{index}": fit.variances,
            }
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned = fitted.learned
        values, inputs = gaps.standardised(series.observations, series.inputs, learned)
        fits = [_fit(learned, index) for index in range(values.shape[1])]
        predictions = [
            fit.predict(values[:, i], inputs, task.horizon) for i, fit in enumerate(fits)
        ]
        mean, variance = np.stack(predictions, axis=-1)
        unseen = gaps.latest_row(values, task.horizon) < 0
        mean[unseen], variance[unseen] = 0, 1
        centre, scale = (learned[name][: len(fits)] for name in ("centre", "scale"))
        return Estimate(
            observation=Belief(centre + scale * mean, scale**2 * variance),
            diagnostics={"columns": [_describe(*pair) for pair in zip(fits, scale, strict=True)]},
        )


def _fit(learned: Learned, index: int) -> structural.Fit:
    seasons = tuple(Season(float(p), int(count)) for p, count in learned[f"seasons_{index}"])
    trend, lags = bool(learned[f"trend_{index}"]), int(learned[f"input_lags_{index}"])
    return structural.Fit(structural.Form(trend, seasons, lags), learned[f"variances_{index}"])


def _describe(fit: structural.Fit, scale: float) -> dict[str, object]:
    form = fit.form
    names = ["noise", "level", *["slope"] * form.trend]
    names += [f"season {season.period:.6g}" for season in form.seasons]
    return {
        "trend": form.trend,
        "periods": [season.period for season in form.seasons],
        "variances": dict(zip(names, (scale**2 * fit.variances).tolist(), strict=True)),
    }
