"""The baseline that any predictor has to beat."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases import resumable
from signalbench.methods.bases.method import Estimator, Method, Training
from signalbench.preparation.series import Preparation

# The error is measured at the horizon and this many rows beyond it, for the bands after a gap.
FURTHER = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 256])


class PreviousValue(Method):
    """Predicts the last value seen."""

    family = "baseline"
    calibrated: bool = True
    """Whether the band follows its past errors; otherwise it is that of the training changes."""

    def learn(self, training: Training) -> Learned:
        preparation = Preparation.plain(training.series)
        series = preparation.training(training.series)
        mean, scale = gaps.centre_and_scale(series.observations)
        learned = pack(preparation) | resumable.layout(training) | {"mean": mean}
        measured = cache(lambda lag: _mean_square_change(series, lag, scale))
        for horizon in {*learned["horizons"].tolist(), *(task.horizon for task in training.tasks)}:
            learned[f"variance_{horizon}"] = np.array([*map(measured, horizon + FURTHER)])
        return learned

    estimate, predict = resumable.estimate, resumable.predict
    forecast, live = resumable.forecast, resumable.live

    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        learned, preparation = fitted.learned, unpack(Preparation, fitted.learned)
        if not self.calibrated:
            preparation = replace(preparation, nonnegative=np.array(False))
        prepared, estimates = preparation.apply(rows, memory, horizons), []
        for horizon in horizons:
            last = memory[horizon].carry_forward(prepared.values, np.nan, horizon)
            further = memory[horizon]["age"].age(prepared.values, horizon) - horizon
            columns = zip(further.T, learned[f"variance_{horizon}"].T, strict=True)
            variance = np.column_stack([np.interp(f, FURTHER, own) for f, own in columns])
            belief = Belief(np.where(np.isnan(last), learned["mean"], last), variance)
            warm = np.isfinite(last) if self.calibrated else None
            belief = preparation.finish(belief, prepared, horizon, memory, warm)
            estimates.append(Estimate(observation=belief))
        return estimates


def _mean_square_change(series: Series, lag: int, scale: Array) -> Array:
    """Over `lag` rows; that of independent values where no two are so far apart."""
    squares = gaps.changes(series, lag) ** 2
    count = np.isfinite(squares).sum(axis=0)
    mean = np.where(count > 0, np.nansum(squares, axis=0) / np.maximum(count, 1), 2 * scale**2)
    return np.maximum(mean, 1e-12 * scale**2)
