"""The methods that `compare` enters for a file, as entries of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.validation import field_names
from signalbench.data.dataset import Dataset
from signalbench.errors import InputError
from signalbench.methods.bases.method import Method
from signalbench.study.catalog import Catalog

CLASSICAL = ("previous_value", "seasonal_naive", "ets", "arima", "theta")
PREDICTORS = ("mean", *CLASSICAL, "autoregression", "structural", "tlfn", "lstm", "ensemble")
MANY_SERIES = (*CLASSICAL, "ensemble")
TRANSFORMERS = ("autoregression", "tlfn", "lstm")
VARIANCES = ("process_variance", "noise_variance")


def lineup(
    methods: Sequence[str | dict[str, Any]] | None, dataset: Dataset, horizon: int
) -> list[dict[str, Any]]:
    """An entry for each method. Only the first series' training rows are looked at."""
    first, catalog = dataset.scenarios[0], Catalog()
    default = TRANSFORMERS if first.states else PREDICTORS if first.id is None else MANY_SERIES
    entries = []
    for given in [methods] if isinstance(methods, str) else methods or default:
        entry: dict[str, Any] = dict(given) if isinstance(given, dict) else {"method": given}
        name, method = entry.get("method"), catalog.method(entry.get("method"))
        if first.states:
            fields = field_names(method)
            if "learns_from" in fields:
                entry["learns_from"] = "states"
            elif "assume" not in entry:
                raise InputError(f"{name} cannot estimate one series from others; leave it out")
            if "physics" in fields and "assume" not in entry:
                entry.setdefault("physics", False)
        elif "assume" in field_names(method) and "assume" not in entry:
            if len(first.column) > 1 or first.id is not None:
                raise InputError(f"{name} needs a model for several series; name one in a study")
            values = first.splits(1, horizon)[0].training.observations[:, 0]
            entry = {"method": name} | _random_walk(values, method) | entry
        if entry not in entries:
            entries.append(entry)
    return entries


def _random_walk(values: Array, method: type[Method]) -> dict[str, Any]:
    """Settings for a random walk in noise, on the scale of these values."""
    seen = values[np.isfinite(values)]
    changes = np.diff(seen)
    spread = float(np.mean(changes**2)) or 1.0
    model = {"model": "noisy_ar1", "initial_mean": seen[0].item()}
    model["initial_variance"] = _rounded(10 * spread)
    if "proposal" in field_names(method):
        # The two variances share the changes' mean square. Each prior lets its own be from about
        # a five-hundredth of that to all of it.
        scale = _rounded(spread / 100)
        priors = {name: {"inverse_gamma": {"shape": 0.5, "scale": scale}} for name in VARIANCES}
        return {"assume": model, "priors": priors}
    return (
        {"assume": model, "fit": list(VARIANCES)}
        if "fit" in field_names(method)
        else {"assume": model}
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
