"""Migrations of the stored baselines."""

from collections.abc import Callable

import numpy as np

from signalbench.baselines.combination import Prior
from signalbench.baselines.structural import Components, Fit, Fits
from signalbench.core.arrays import Learned
from signalbench.core.packing import pack
from signalbench.preparation.harmonics import Season
from signalbench.winners.migrations.stored import StoredFit

FITTED = ("arima", "autoregression", "ets", "hmm", "seasonal_naive", "structural", "theta")
MEMBERS = ("previous_value", "seasonal_naive", "autoregression", "ets", "arima", "theta")


def from_format_2(fit: StoredFit) -> StoredFit:
    """An ensemble's members are migrated apart from it.

    These followed their errors one step ahead alone, and knew an outlier by its value alone.
    """
    if fit.method not in (*FITTED, "chronos", "ensemble", "mean", "previous_value"):
        return fit
    learned = {"outliers" if k == "wild" else k: part for k, part in fit.learned.items()}
    sized = next(k for k in ("first", "nonnegative", "constant", "centre") if k in learned)
    observed = learned["variances"].shape[1] if fit.method == "hmm" else len(learned[sized])
    observed = sum(k.endswith("form.trend") for k in learned) or observed  # of `structural`
    learned |= {"horizons": np.array([1]), "observed": np.array(observed)}
    if fit.method == "ensemble":
        learned |= pack(Prior(rows=0), "prior") | {"blind": np.zeros(0, int)}
    elif fit.method in ("mean", "previous_value"):
        learned["mean"] = learned["centre"]
        if fit.method == "mean":
            learned["variance"] = learned["scale"] ** 2
        elif "variance_1" not in learned:
            learned["horizons"] = np.zeros(0, int)
        learned |= {"centre": np.zeros(1), "scale": np.ones(1)}
    return fit._replace(learned=learned)


def with_members(fit: StoredFit, migrated: Callable[[StoredFit], StoredFit]) -> StoredFit:
    """An ensemble with each of its members `migrated`; any other fit as it is."""
    if fit.method != "ensemble":
        return fit
    named = fit.settings["members"]
    members, learned = list(named) or [{"method": name} for name in MEMBERS], dict(fit.learned)
    for index in fit.learned["fitted"].tolist():
        prefix, settings = f"{index}.", dict(members[index])
        own = {k.removeprefix(prefix): learned.pop(k) for k in fit.learned if k.startswith(prefix)}
        new = migrated(StoredFit(settings.pop("method"), settings, own))
        members[index] = {"method": new.method, **new.settings}
        learned |= {prefix + name: part for name, part in new.learned.items()}
    return StoredFit(fit.method, fit.settings | {"members": members}, learned)


def from_format_1(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged.

    These had no transform and no outliers, and their bands were their models' own.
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
