"""The methods that `compare` enters for a file, as entries of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from signalbench.api.given_model import GivenModel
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
FILTERS = ("kalman", "extended_kalman", "bootstrap")
VARIANCES = ("process_variance", "noise_variance")


def lineup(
    methods: Sequence[str | dict[str, Any]] | None,
    dataset: Dataset,
    horizon: int,
    model: GivenModel | None = None,
) -> list[dict[str, Any]]:
    """An entry for each method. Only the first series' training rows are looked at."""
    first, catalog = dataset.scenarios[0], Catalog(model.plugins if model else ())
    forms = _forms_of(model, catalog) if model else {}
    if first.states:
        forms["identified"] = {"method": "learned_filter", "physics": False}
        default = [*forms, *(() if model else ("autoregression",)), "lstm"]
    else:
        default = [*(PREDICTORS if first.id is None else MANY_SERIES), *list(forms)[:1]]
    entries = []
    for given in [methods] if isinstance(methods, str) else methods or default:
        if isinstance(given, str) and given in forms:
            given = {"label": given} | forms[given]
        entry: dict[str, Any] = dict(given) if isinstance(given, dict) else {"method": given}
        name, method = entry.get("method"), catalog.method(entry.get("method"))
        fields = field_names(method)
        needs_model = "assume" in fields and entry.get("physics", True)
        if "physics" not in fields and "learns_from" in fields:  # a network may simulate from one
            needs_model = needs_model and (method.family == "hybrid" or "learns_from" in entry)
        if model and needs_model and "model" not in entry.get("assume", {}):
            entry["assume"] = model.keys | entry.get("assume", {})
            if "start" in fields:
                entry.setdefault("start", "model")
        if first.states:
            if "learns_from" in fields:
                entry.setdefault("learns_from", "states")
            elif "assume" not in entry:
                remedy = "name one with --model" if needs_model else "leave it out"
                lack = "needs a model" if needs_model else "cannot estimate one series from others"
                raise InputError(f"{name} {lack}; {remedy}")
            if "physics" in fields and "assume" not in entry:
                entry.setdefault("physics", False)
        elif needs_model and "assume" not in entry:
            if len(first.column) > 1 or first.id is not None:
                raise InputError(f"{name} needs a model for several series; name one with --model")
            values = first.splits(1, horizon)[0].training.observations[:, 0]
            entry = {"method": name} | _random_walk(values, method) | entry
        if entry not in entries:
            entries.append(entry)
    return entries


def _forms_of(given: GivenModel, catalog: Catalog) -> dict[str, dict[str, Any]]:
    """By label: the plainest filter that takes the model, and each form of it that applies."""

    def applies(entry: dict[str, Any]) -> bool:
        settings = {key: value for key, value in entry.items() if key != "method"}
        known = set(settings) <= set(field_names(catalog.method(entry["method"])))
        return known and not catalog.build_method(entry["method"], settings).objection(given.model)

    plain = next((one for one in ({"method": name} for name in FILTERS) if applies(one)), None)
    plain = plain or {"method": FILTERS[-1]}  # whose objection the plan then gives
    forms: dict[str, dict[str, Any]] = {
        "robust": plain | {"robust": True},
        "tuned": plain | {"fit_to": "states"},
        "tuned_robust": plain | {"robust": True, "fit_to": "states"},
        "mended": {"method": "learned_filter"},
    }
    return {"given": plain} | {label: entry for label, entry in forms.items() if applies(entry)}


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
