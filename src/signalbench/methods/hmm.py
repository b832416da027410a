"""The baseline for a series that switches between regimes."""

from typing import Any

import numpy as np
from pydantic import Field

from signalbench.baselines.hidden_markov import Chain
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.series import Preparation

MOST_ROWS = 20_000  # only the latest are fitted


class HMM(Forecaster):
    """A Gaussian hidden Markov model, learned from the observations."""

    hidden_states: int | None = Field(None, ge=1, le=64)
    """The number of hidden states; by default chosen by BIC, up to 16."""
    iterations: int = Field(100, ge=1, le=10_000)
    """The most rounds of expectation maximisation."""

    space = {"hidden_states": {"low": 2, "high": 24, "log": True}}  # noqa: RUF012

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        from signalbench.baselines.baum_welch import fit

        stop = np.flatnonzero(np.isfinite(series.observations).any(axis=1)).max(initial=0) + 1
        recent = series[max(0, stop - MOST_ROWS) : stop]
        return pack(fit(recent, self.hidden_states, self.iterations))

    def predictor(self, learned: Learned) -> Chain:
        return unpack(Chain, learned)

    def describe(self, predictor: Chain, preparation: Preparation) -> dict[str, Any]:
        return {"hidden_states": len(predictor.start)}
