"""A pretrained forecaster, which learns nothing from the series."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from signalbench.baselines import pretrained
from signalbench.baselines.columns import by_horizon
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Training
from signalbench.preparation.calibration import calibrate, completed, never_negative
from signalbench.preparation.series import Preparation

WARM_UP = 8  # from fewer values its spread means little, so those errors do not calibrate it


class Chronos(Method):
    """Amazon's pretrained transformer, applied to each column. It needs the `chronos` extra."""

    family = "pretrained"
    weights: str = "amazon/chronos-bolt-small"
    """A name on the Hugging Face Hub, such as amazon/chronos-2, or the full path of a folder."""
    revision: str | None = None
    """A branch, tag or commit on the Hub; by default the main branch, as first downloaded."""
    context: int = Field(512, ge=16, le=8192)
    """How many of the latest rows each prediction is given."""

    def fingerprint(self) -> str:
        return pretrained.revision(self.weights, self.revision)

    def preload(self, rows: int) -> None:
        pretrained.load(self.weights, self.fingerprint())

    def learn(self, training: Training) -> Learned:
        revision = np.frombuffer(self.fingerprint().encode(), np.uint8)
        return pack(Preparation.fit(training.series, (), 1)) | {"revision": revision}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.predict(fitted, series, [task.horizon])[0]

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        revision = fitted.learned["revision"].tobytes().decode()
        pipeline = pretrained.load(self.weights, revision)
        preparation = unpack(Preparation, fitted.learned)
        values = preparation.apply(series).observations
        observations = np.where(np.isnan(values), np.nan, series.observations)
        warm = np.where(np.isfinite(values).cumsum(axis=0) > WARM_UP, values, np.nan)
        columns = [pretrained.predict(pipeline, one, horizons, self.context) for one in values.T]
        estimates = []
        for horizon, belief in zip(horizons, by_horizon(columns), strict=True):
            belief = preparation.restore(
                completed(calibrate(belief, warm, horizon), values, horizon)
            )
            belief = never_negative(belief, observations, horizon, preparation.nonnegative)
            estimates.append(Estimate(observation=belief, diagnostics={"revision": revision}))
        return estimates
