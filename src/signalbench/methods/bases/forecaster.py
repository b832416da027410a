"""What the baselines that fit a model of the series have in common."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from signalbench.baselines import arma
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases import resumable
from signalbench.methods.bases.method import Estimator, Method, Training
from signalbench.preparation.interventions import Predictor, Shift, error_limits, follow
from signalbench.preparation.series import Preparation

Period = Annotated[float, Field(ge=2, le=100_000)]
LIMIT_ROWS = 5_000  # the latest so many training rows say which errors are too large
SHARED_ROWS = 500  # a longer series takes long enough to prepare that each method's time counts it

_latest: dict[Hashable, Preparation] = {}


class Forecaster(Method):
    """Fits a model to the prepared series, follows level shifts, and calibrates the model's bands.

    A subclass supplies the model alone.
    """

    family = "baseline"
    season: Literal[False] | Period | tuple[Period, ...] | None = None
    """The period in rows, several, or false for none; by default found on the training rows."""
    power: float | None = Field(default=None, ge=0, le=1)
    """Of a Box-Cox transform: 0 for logs, 1 for none. By default chosen, if the series grows."""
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
        """The methods of a study ask in turn, so the latest short series' answer is kept."""
        settings = self.stated_periods(), self.power
        if len(series) > SHARED_ROWS:
            return Preparation.fit(series, *settings)
        table = np.hstack([series.observations, series.inputs])
        layout = series.observations.shape, series.starts, series.calendar, series.epoch
        key = table.tobytes(), layout, settings
        if (found := _latest.get(key)) is None:
            _latest.clear()
            found = _latest[key] = Preparation.fit(series, *settings)
        return found

    def stated_periods(self) -> tuple[float, ...] | None:
        if self.season is None or isinstance(self.season, tuple):
            return self.season
        return (self.season,) if self.season else ()

    def preload(self, rows: int) -> None:
        import scipy.optimize  # noqa: F401

        arma.library()

    def learn(self, training: Training) -> Learned:
        preparation = self.prepare(training.series)
        series = preparation.training(training.series)
        learned = (
            pack(preparation) | resumable.layout(training) | self.fit_model(series, preparation)
        )
        if self.follows_shifts:
            recent = max(series.sequences(), key=len)[-LIMIT_ROWS:]
            predictor = self.predictor(learned)
            learned["error_limits"] = error_limits(predictor, recent.observations, recent.inputs)
        return learned

    estimate, predict = resumable.estimate, resumable.predict
    forecast, live = resumable.forecast, resumable.live

    def resume(
        self, fitted: Estimator, rows: Series, horizons: Sequence[int], memory: Memory
    ) -> list[Estimate]:
        preparation, predictor = unpack(Preparation, fitted.learned), self.predictor(fitted.learned)
        prepared, numbers = preparation.apply(rows, memory, horizons), memory.rows(len(rows))
        values, inputs, own = prepared.values, prepared.inputs, memory["model"]
        if (limits := fitted.learned.get("error_limits")) is None:
            beliefs, shifts = predictor.predict(values, inputs, horizons, own), list[Shift]()
        else:
            beliefs, shifts = follow(predictor, values, inputs, horizons, limits, own)
        diagnostics = self.describe(predictor, preparation) | preparation.diagnostics(prepared)
        diagnostics["level_shifts"] = [
            _in_own_units(shift, values[shift.row - numbers[0]], preparation)
            for shift in shifts
            if shift.row >= numbers[0]
        ]
        warm = numbers[:, None] >= predictor.warm_up if self.calibrated else None
        pairs = zip(beliefs, horizons, strict=True)
        finished = (preparation.finish(one, prepared, h, memory, warm) for one, h in pairs)
        return [Estimate(observation=belief, diagnostics=diagnostics) for belief in finished]


def _in_own_units(shift: Shift, row: Array, preparation: Preparation) -> dict[str, float]:
    levels = np.tile(np.nan_to_num(row), (2, 1))
    levels[0, shift.column] -= shift.size
    before, after = preparation.restore(Belief(levels, 0 * levels)).mean[:, shift.column]
    return shift._replace(size=float(after - before))._asdict()
