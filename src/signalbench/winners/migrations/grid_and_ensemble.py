"""Migrations of the stored grid and ensemble filters, to the settings that they ran with."""

from signalbench.winners.migrations.stored import StoredFit


def from_format_2(fit: StoredFit) -> StoredFit:
    """A fit of any other method comes back unchanged."""
    if fit.method == "grid_filter":
        return fit._replace(settings=fit.settings | {"keep_grid": False, "exact_bands": False})
    if fit.method != "ensemble_kalman":
        return fit
    changes = {"balanced": False, "inflation": fit.settings["inflation"] or "uniform"}
    return fit._replace(settings=fit.settings | changes)
