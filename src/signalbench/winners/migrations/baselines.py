"""Migrations of the stored baselines."""

import numpy as np

from signalbench.baselines.structural import Components, Fit, Fits
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack
from signalbench.preparation.harmonics import Season
from signalbench.winners.migrations.stored import StoredFit


def from_format_1(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged.

    These had no transform and no wild values, and their bands were their models' own.
    """
    if fit.method not in ("previous_value", "autoregression", "structural", "hmm"):
        return fit
    settings, learned = fit.settings | {"calibrated": False}, fit.learned
    if fit.method == "previous_value":
        return StoredFit(fit.method, settings, learned | {"wild": np.empty((0, 0))})
    if fit.method == "structural":
        learned = _structural(learned)
    return StoredFit(fit.method, settings | {"power": 1.0}, learned)


def _structural(old: Learned) -> Learned:
    fits = []
    for index in range(sum(name.startswith("variances_") for name in old)):
        seasons = tuple(Season(period, int(count)) for period, count in old[f"seasons_{index}"])
        form = Components(bool(old[f"trend_{index}"]), seasons, int(old[f"input_lags_{index}"]))
        fits.append(Fit(form, old[f"variances_{index}"]))
    return {"centre": old["centre"], "scale": old["scale"]} | pack(Fits(tuple(fits)))
