"""The baseline that any predictor has to beat."""

import numpy as np

from signalbench.core import gaps, outliers
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Training
from signalbench.preparation.calibration import calibrate, never_negative, nonnegative_columns

# The error is measured at the horizon and this many rows beyond it, for the bands after a gap.
FURTHER = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 256])


class PreviousValue(Method):
    """Predicts the last value seen."""

    family = "baseline"
    calibrated: bool = True
    """Whether the band follows its past errors; otherwise it is that of the training changes."""

    def preload(self, rows: int) -> None:
        import scipy.signal  # noqa: F401

    def learn(self, training: Training) -> Learned:
        wild = outliers.wild_values(training.series)
        series = outliers.blanked(training.series, wild)
        centre, scale = gaps.centre_and_scale(series.observations)
        nonnegative = nonnegative_columns(series.observations)
        learned: Learned = {"centre": centre, "wild": wild, "nonnegative": nonnegative}
        for horizon in {1, *(task.horizon for task in training.tasks)}:
            learned[f"variance_{horizon}"] = np.array(
                [_mean_square_change(series, lag, scale) for lag in horizon + FURTHER]
            )
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned, horizon = fitted.learned, task.horizon
        values = outliers.blanked(series, learned["wild"]).observations
        mean = gaps.carry_forward(values, learned["centre"], horizon)
        further = gaps.age(values, horizon) - horizon
        measured = learned[f"variance_{horizon}"]
        variance = [np.interp(f, FURTHER, m) for f, m in zip(further.T, measured.T, strict=True)]
        belief = Belief(mean, np.column_stack(variance))
        if self.calibrated:
            started = gaps.latest_row(values, horizon) >= 0
            belief = calibrate(belief, np.where(started, values, np.nan), horizon)
            belief = never_negative(belief, values, horizon, learned["nonnegative"])
        return Estimate(observation=belief)


def _mean_square_change(series: Series, lag: int, scale: Array) -> Array:
    """Over `lag` rows; that of independent values where no two are so far apart."""
    squares = gaps.changes(series, lag) ** 2
    count = np.isfinite(squares).sum(axis=0)
    mean = np.where(count > 0, np.nansum(squares, axis=0) / np.maximum(count, 1), 2 * scale**2)
    return np.maximum(mean, 1e-12 * scale**2)
