"""The Kalman filter for a series whose model nobody knows."""

from typing import Any

from signalbench.baselines import structural
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.series import Preparation


class Structural(Forecaster):
    """A Kalman filter with level, trend, seasons and inputs, and fitted variances."""

    trend: bool | None = None
    """Whether the level has a slope; by default chosen on the training rows."""

    space = {"trend": [False, True]}  # noqa: RUF012

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        stated, fits = self.stated_periods(), []
        for index, found in enumerate(preparation.periods):
            periods = (*found, *series.calendar) if stated is None else stated
            fits.append(structural.choose(series, index, self.trend, periods, stated is None))
        return pack(structural.Fits(tuple(fits)))

    def predictor(self, learned: Learned) -> structural.Fits:
        return unpack(structural.Fits, learned)

    def describe(self, predictor: structural.Fits, preparation: Preparation) -> dict[str, Any]:
        pairs = zip(predictor.columns, preparation.scale, strict=False)
        return {"columns": [_describe(fit, scale) for fit, scale in pairs]}


def _describe(fit: structural.Fit, scale: float) -> dict[str, object]:
    form = fit.form
    names = ["noise", "level", "slope"] if form.trend else ["noise", "level"]
    names += [f"season {season.period:.6g}" for season in form.seasons]
    return {
        "trend": form.trend,
        "periods": [season.period for season in form.seasons],
        "variances": dict(zip(names, (scale**2 * fit.variances).tolist(), strict=True)),
    }
