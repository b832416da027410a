"""The baseline that any seasonal forecaster has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.regression import LEAST_VARIANCE
from signalbench.preparation.series import Preparation


@dataclass(frozen=True)
class _Repeater:
    """Each phase of a column is a random walk from cycle to cycle."""

    lags: tuple[int, ...]  # each column's period
    variances: Array  # of a step

    @property
    def warm_up(self) -> int:
        return max(self.lags)

    def predict(
        self, values: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> list[Belief]:
        beliefs = []
        for horizon in horizons:
            mean, ages = np.empty((2, *values.shape))
            for index, period in enumerate(self.lags):
                column, own = values[:, index], memory[horizon][index]
                rows, lag = own.rows(len(column)), horizon + -horizon % period
                both = np.column_stack([column, rows + 0 * column])
                mean[:, index], latest = own.carry_forward(both, np.nan, lag, period).T
                ages[:, index] = (rows - latest) / period
            beliefs.append(Belief(mean, ages * self.variances))
        return beliefs


class SeasonalNaive(Forecaster):
    """Predicts the last value seen at the same point of the season."""

    follows_shifts = False

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        """Of several periods, the one that repeats best; with none, the calendar's shortest."""
        usual = [] if self.season is False else [p for p in series.calendar if 2 <= p < len(series)]
        fallback = (round(min(usual, default=1)),)
        best = [
            min((_mean_square(series, index, period), period) for period in periods or fallback)
            for index, periods in enumerate(preparation.periods)
        ]
        variances, lags = zip(*best, strict=True)
        return pack(_Repeater(lags, np.array(variances)))

    def predictor(self, learned: Learned) -> _Repeater:
        return unpack(_Repeater, learned)

    def describe(self, predictor: _Repeater, preparation: Preparation) -> dict[str, Any]:
        return {"lags": list(predictor.lags)}


def _mean_square(series: Series, index: int, lag: int) -> float:
    squares = gaps.changes(series, lag)[:, index] ** 2
    return max(float(np.nanmean(squares)), LEAST_VARIANCE) if np.isfinite(squares).any() else 2.0
