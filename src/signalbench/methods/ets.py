"""Exponential smoothing."""

from signalbench.baselines import smoothing
from signalbench.baselines.arma_fitting import Averages
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.series import Preparation


class ETS(Forecaster):
    """Exponential smoothing of a level, a damped or steady slope, and nested seasons."""

    trend: bool | None = None
    """Whether the level has a slope; by default chosen on the training rows."""

    space = {"trend": [False, True]}  # noqa: RUF012

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        columns = enumerate(preparation.periods)
        fits = (smoothing.fit(series, *one, self.trend, preparation.sporadic) for one in columns)
        return pack(Averages(tuple(fits)))

    def predictor(self, learned: Learned) -> Averages:
        return unpack(Averages, learned)
