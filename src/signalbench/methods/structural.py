"""The Kalman filter for a series whose model nobody knows."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from signalbench.inference import gaps, structural
from signalbench.inference.seasons import Season
from signalbench.methods.base import (
    Belief,
    Estimate,
    Estimator,
    Learned,
    Method,
    Series,
    Task,
    Training,
)


class Structural(Method):
    """A Kalman filter with level, trend, seasons and inputs, and fitted variances."""

    trend: bool | None = None
    """Whether the level has a slope; by default chosen on the training rows."""
    season: Literal[False] | Annotated[float, Field(ge=2, le=100_000)] | None = None
    """The period in rows, or false for none; by default up to two are looked for."""

    sources = (
        "inference/structural.py",
        "inference/seasons.py",
        "inference/regression.py",
        "inference/gaps.py",
    )
    libraries = ("scipy", "statsmodels")
    space = {"trend": [False, True]}  # noqa: RUF012

    def seconds(self, train_steps: int, test_steps: int) -> float:
        return 0.2 + 1e-3 * min(train_steps, structural.CHOOSING_ROWS) + 1e-5 * test_steps

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        return 100 + 2e-4 * (train_steps + test_steps)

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
