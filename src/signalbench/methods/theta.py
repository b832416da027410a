"""The winner of the M3 competition."""

from signalbench.baselines import theta
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.methods.bases.forecaster import Forecaster
from signalbench.preparation.series import Preparation


class Theta(Forecaster):
    """Exponential smoothing of the seasonally adjusted series, with half of its long-run slope."""

    def prepare(self, series: Series) -> Preparation:
        """Its seasons can multiply, so with those it needs no transform."""
        found = super().prepare(series)
        pairs = zip(found.periods, found.transforms, strict=True)
        if self.power is None and any(periods and one.power != 1 for periods, one in pairs):
            return Preparation.fit(series, self.stated_periods(), 1)
        return found

    def fit_model(self, series: Series, preparation: Preparation) -> Learned:
        columns = []
        for index, periods in enumerate(preparation.periods):
            zero = float(-preparation.centre[index] / preparation.scale[index])
            positive = not (series.observations[:, index] <= zero + 1e-9).any()
            multiplies = positive and preparation.transforms[index].power == 1
            # Logarithms are chosen without a season only where the growth is plainly steady.
            steady = self.power is None and preparation.transforms[index].power == 0
            columns.append(theta.fit(series, index, periods, zero if multiplies else None, steady))
        return pack(theta.Columns(tuple(columns)))

    def predictor(self, learned: Learned) -> theta.Columns:
        return unpack(theta.Columns, learned)
