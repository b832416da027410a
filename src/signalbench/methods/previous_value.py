"""The baseline that any predictor has to beat."""

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.base import Estimator, Method, Training

# The error is measured at the horizon and this many rows beyond it, for the bands after a gap.
FURTHER = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 256])


class PreviousValue(Method):
    """Predicts the last value seen."""

    family = "baseline"

    def learn(self, training: Training) -> Learned:
        observations = training.series.observations
        centre, scale = gaps.centre_and_scale(observations)
        learned = {"centre": centre}
        for task in training.tasks:
            learned[f"variance_{task.horizon}"] = np.array(
                [_mean_square_change(observations, lag, scale) for lag in task.horizon + FURTHER]
            )
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        observations = series.observations
        mean = gaps.carry_forward(observations, fitted.learned["centre"], task.horizon)
        further = gaps.age(observations, task.horizon) - task.horizon
        measured = fitted.learned[f"variance_{task.horizon}"]
        variance = [np.interp(f, FURTHER, m) for f, m in zip(further.T, measured.T, strict=True)]
        return Estimate(observation=Belief(mean, np.column_stack(variance)))


def _mean_square_change(values: Array, lag: int, scale: Array) -> Array:
    """Over `lag` rows; that of independent values where no two are so far apart."""
    squares = (values[lag:] - values[:-lag]) ** 2
    count = np.isfinite(squares).sum(axis=0)
    mean = np.where(count > 0, np.nansum(squares, axis=0) / np.maximum(count, 1), 2 * scale**2)
    return np.maximum(mean, 1e-12 * scale**2)
