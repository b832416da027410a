"""Methods whose one pass over the rows serves estimates, forecasts and live use alike.

Such a method supplies `resume`, has `layout` among what it learns, and takes `estimate`, `predict`,
`forecast` and `live` from here.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol, runtime_checkable

import numpy as np

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate, joined
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Training
from signalbench.methods.bases.replay import Replay
from signalbench.preparation.streaming import Source, Streamed

# Errors h steps ahead overlap, so they are followed only where h times so many rows were fitted.
# Short of that, a model's own variance at that step is the better guide.
ROWS_PER_STEP = 48
FURTHEST = 128


@runtime_checkable
class Resumable(Protocol):
    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        """The next rows of one sequence at each horizon, of which 0 is to filter."""


def estimate(self: Resumable, fitted: Estimator, series: Series, task: Task) -> Estimate:
    return predict(self, fitted, series, [task.horizon])[0]


def predict(
    self: Resumable, fitted: Estimator, series: Series, horizons: Sequence[int]
) -> list[Estimate]:
    return self.resume(fitted, series, horizons, Memory())


def forecast(self: Resumable, fitted: Estimator, series: Series, future: Series) -> Belief:
    """Each step is predicted at the furthest of its horizons that the step has reached."""
    horizons = [h for h in followed_horizons(fitted.learned) if h <= len(future)]
    estimates = predict(self, fitted, series.followed_by(future), horizons)
    return steps_ahead(estimates, horizons, len(series))


def live(self: Resumable, fitted: Estimator, task: Task) -> Stepper:
    further = [] if fitted.method.needs.states else followed_horizons(fitted.learned)
    return Streamed(
        lambda rows, horizons, memory, _: self.resume(fitted, rows, horizons, memory),
        [task.horizon, *further],
        int(fitted.learned["observed"]),
    )


def layout(training: Training) -> Learned:
    """The number of columns, and the horizons whose errors set a forecast's bands and weights."""
    rows = max(one.stop - one.start for one in training.series.slices())
    doubling = (2**k for k in range(FURTHEST.bit_length()) if ROWS_PER_STEP * 2**k <= rows)
    horizons = {1, *doubling}
    observed = training.series.observations.shape[1]
    return {"horizons": np.array(sorted(horizons)), "observed": np.array(observed)}


def source(make: Callable[[], Stepper], horizon: int, observed: int) -> Source:
    """Of a method that is not resumable. Even its first row has to be predicted."""

    def ready() -> Stepper:
        if isinstance(stepper := make(), Replay):
            stepper.restore({"y": np.empty((0, observed))})
        return stepper

    return Source(ready, horizon)


def followed_horizons(learned: Learned) -> list[int]:
    return learned["horizons"].tolist()


def steps_ahead(estimates: Sequence[Estimate], horizons: Sequence[int], known: int) -> Belief:
    """The rows after the `known` ones, from estimates of them all at the rising horizons."""
    ends = pairwise([*(known + horizon - 1 for horizon in horizons), None])
    beliefs = [one.observation for one in estimates if one.observation]
    belief = joined([one[slice(*rows)] for one, rows in zip(beliefs, ends, strict=True)])
    assert belief is not None
    return belief
