"""The constant that shows when a task separates nothing."""

from typing import Literal

import numpy as np

from signalbench.core import gaps, outliers
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.preparation.calibration import calibrate, never_negative, nonnegative_columns


class Mean(Method):
    """Predicts the mean of the training rows, whatever is observed later."""

    family = "baseline"
    learns_from: Literal["observations", "states"] = "observations"
    """With states, it gives their mean, and also filters and smooths."""

    @property
    def needs(self) -> Needs:
        return Needs(states=self.learns_from == "states")

    def supports(self, task: Task) -> bool:
        return task.kind == "predict" or self.learns_from == "states"

    def preload(self, rows: int) -> None:
        import scipy.signal  # noqa: F401

    def learn(self, training: Training) -> Learned:
        wild = outliers.wild_values(training.series)
        values = training.states
        if values is None:
            values = outliers.blanked(training.series, wild).observations
        centre, scale = gaps.centre_and_scale(values)
        nonnegative = nonnegative_columns(values)
        return {"centre": centre, "scale": scale, "nonnegative": nonnegative, "wild": wild}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned, rows = fitted.learned, (len(series), 1)
        belief = Belief(np.tile(learned["centre"], rows), np.tile(learned["scale"] ** 2, rows))
        if self.learns_from == "states":
            return Estimate(state=belief)
        values = outliers.blanked(series, learned["wild"]).observations
        belief = calibrate(belief, values, task.horizon)
        return Estimate(
            observation=never_negative(belief, values, task.horizon, learned["nonnegative"])
        )
