"""A pretrained forecaster, which learns nothing from the series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from signalbench.baselines import pretrained
from signalbench.baselines.columns import by_horizon
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases import resumable
from signalbench.methods.bases.method import Estimator, Method, Training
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
        preparation = replace(Preparation.fit(training.series, power=1), rows=None)
        return pack(preparation) | resumable.layout(training) | {"revision": revision}

    estimate, predict = resumable.estimate, resumable.predict
    forecast, live = resumable.forecast, resumable.live

    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        revision = fitted.learned["revision"].tobytes().decode()
        pipeline = pretrained.load(self.weights, revision)
        preparation = unpack(Preparation, fitted.learned)
        prepared = preparation.apply(rows, memory, horizons)
        warm = memory["seen"].discounted_sum(np.isfinite(prepared.values)) > WARM_UP
        columns = [
            pretrained.predict(pipeline, column, horizons, self.context, memory["model"][index])
            for index, column in enumerate(prepared.values.T)
        ]
        pairs = zip(by_horizon(columns), horizons, strict=True)
        finished = (preparation.finish(one, prepared, h, memory, warm) for one, h in pairs)
        diagnostics = preparation.diagnostics(prepared) | {"revision": revision}
        return [Estimate(observation=belief, diagnostics=diagnostics) for belief in finished]
