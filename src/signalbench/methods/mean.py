"""The constant that shows when a task separates nothing."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases import resumable
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.preparation.series import Preparation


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

    def learn(self, training: Training) -> Learned:
        preparation, values = Preparation.plain(training.series), training.states
        if values is None:
            values = preparation.training(training.series).observations
        mean, deviation = gaps.centre_and_scale(values)
        return (
            pack(preparation)
            | resumable.layout(training)
            | {"mean": mean, "variance": deviation**2}
        )

    estimate, predict = resumable.estimate, resumable.predict
    forecast, live = resumable.forecast, resumable.live

    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        learned, shape = fitted.learned, (len(rows), 1)
        belief = Belief(np.tile(learned["mean"], shape), np.tile(learned["variance"], shape))
        if self.learns_from == "states":
            return [Estimate(state=belief) for _ in horizons]
        preparation = unpack(Preparation, learned)
        prepared = preparation.apply(rows, memory, horizons)
        return [
            Estimate(observation=preparation.finish(belief, prepared, horizon, memory))
            for horizon in horizons
        ]
