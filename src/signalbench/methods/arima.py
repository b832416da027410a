"""Box and Jenkins's models."""

from typing import Annotated

from pydantic import Field

from signalbench.baselines import arima
from signalbench.baselines.arma_fitting import Averages
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.series import Preparation

Lags = Annotated[int, Field(ge=0, le=12)]
Differences = Annotated[int, Field(ge=0, le=2)]


class ARIMA(Forecaster):
    """Seasonal ARIMA, with regression on the inputs."""

    order: tuple[Lags, Differences, Lags] | None = None
    """[p, d, q]; by default chosen on the training rows."""

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        columns = enumerate(preparation.periods)
        fits = (arima.fit(series, *one, self.order, preparation.sporadic) for one in columns)
        return pack(Averages(tuple(fits)))

    def predictor(self, learned: Learned) -> Averages:
        return unpack(Averages, learned)
