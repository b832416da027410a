"""What the baselines that fit a model of the series have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from signalbench.core import gaps
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Estimator, Method, Training
from signalbench.preparation import interventions
from signalbench.preparation.calibration import calibrate, completed, never_negative, widened
from signalbench.preparation.series import Predictor, Preparation

Period = Annotated[float, Field(ge=2, le=100_000)]
LIMIT_ROWS = 5_000  # the latest so many training rows say which errors are too large


class Forecaster(Method):
    """Fits a model to the prepared series, follows level shifts, and calibrates the model's bands.

    A subclass supplies the model alone.
    """

    family = "baseline"
    season: Literal[False] | Period | tuple[Period, ...] | None = None
    """The period in rows, several, or false for none; by default found on the training rows."""
    power: float | None = Field(default=None, ge=0, le=1)
    """Of a Box-Cox transform: 0 for logs, 1 for none. By default chosen, if a season grows."""
    calibrated: bool = True
    """Whether the bands follow its past errors; otherwise they are the model's own."""

    follows_shifts: ClassVar[bool] = True

    @abstractmethod
    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        """The model of the prepared training series."""

    @abstractmethod
    def predictor(self, learned: Learned) -> Predictor:
        """The model that `fit_model` stored."""

    def describe(self, predictor: Any, preparation: Preparation) -> dict[str, Any]:
        """The model's own diagnostics."""
        return {}

    def prepare(self, series: Series) -> Preparation:
        return Preparation.fit(series, self.stated_periods(), self.power)

    def stated_periods(self) -> tuple[float, ...] | None:
        if self.season is None or isinstance(self.season, tuple):
            return self.season
        return (self.season,) if self.season else ()

    def preload(self, rows: int) -> None:
        import scipy.signal  # noqa: F401

    def learn(self, training: Training) -> Learned:
        preparation = self.prepare(training.series)
        series = preparation.apply(training.series)
        learned = pack(preparation) | self.fit_model(series, preparation)
        learned["rows"] = np.isfinite(series.observations).sum(axis=0)
        if self.follows_shifts:
            recent = max(series.sequences(), key=len)[-LIMIT_ROWS:]
            learned["error_limits"] = interventions.error_limits(
                self.predictor(learned), recent.observations, recent.inputs
            )
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.predict(fitted, series, [task.horizon])[0]

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        preparation, predictor = unpack(Preparation, fitted.learned), self.predictor(fitted.learned)
        prepared = preparation.apply(series)
        values, inputs = prepared.observations, prepared.inputs
        shifts: list[interventions.Shift]
        if (limits := fitted.learned.get("error_limits")) is None:
            beliefs, shifts = predictor.predict(values, inputs, horizons), []
        else:
            beliefs, shifts = interventions.follow(predictor, values, inputs, horizons, limits)
        wild = np.isnan(values) & ~np.isnan(series.observations)
        diagnostics = self.describe(predictor, preparation) | {
            "periods": [list(periods) for periods in preparation.periods],
            "powers": [transform.power for transform in preparation.transforms],
            "wild_rows": np.flatnonzero(wild.any(axis=1))[:100].tolist(),
            "level_shifts": [_in_own_units(shift, values, preparation) for shift in shifts],
        }
        observations, estimates = np.where(wild, np.nan, series.observations), []
        for horizon, belief in zip(horizons, beliefs, strict=True):
            if self.calibrated:
                warm = np.arange(len(values))[:, None] >= predictor.warm_up
                belief = widened(belief, gaps.age(values, horizon) / fitted.learned["rows"])
                belief = calibrate(belief, np.where(warm, values, np.nan), horizon)
            belief = preparation.restore(completed(belief, values, horizon))
            belief = never_negative(belief, observations, horizon, preparation.nonnegative)
            estimates.append(Estimate(observation=belief, diagnostics=diagnostics))
        return estimates


def _in_own_units(
    shift: interventions.Shift, values: Array, preparation: Preparation
) -> dict[str, float]:
    levels = np.tile(np.nan_to_num(values[shift.row]), (2, 1))
    levels[0, shift.column] -= shift.size
    before, after = preparation.restore(Belief(levels, 0 * levels)).mean[:, shift.column]
    return shift._replace(size=float(after - before))._asdict()
