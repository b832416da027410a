"""The methods that `compare` enters for a file, as entries of a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.validation import field_names
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.methods.model_based import ModelBased
from signalbench.study.catalog import Catalog

PREDICTORS = ("previous_value", "autoregression", "structural", "tlfn", "lstm")
TRANSFORMERS = ("autoregression", "tlfn", "lstm")
VARIANCES = ("process_variance", "noise_variance")


def lineup(names: Sequence[str] | None, split: Split) -> list[dict[str, Any]]:
    """An entry for each name. Only the training rows of `split` are looked at."""
    transforms = split.training_states is not None
    entries = []
    for name in dict.fromkeys(names or (TRANSFORMERS if transforms else PREDICTORS)):
        method = Catalog().method(name)
        entry: dict[str, Any] = {"method": name}
        if transforms:
            if "learns_from" not in field_names(method):
                raise InputError(f"{name} cannot estimate one series from others; leave it out")
            entry["learns_from"] = "states"
        elif issubclass(method, ModelBased):
            if split.training.observations.shape[1] > 1:
                raise InputError(f"{name} needs a model for several columns; name one in a study")
            entry |= _random_walk(split.training.observations[:, 0], method)
        entries.append(entry)
    return entries


def _random_walk(values: Array, method: type[ModelBased]) -> dict[str, Any]:
    """Settings for a random walk in noise, on the scale of these values."""
    seen = values[np.isfinite(values)]
    changes = np.diff(seen)
    spread = float(np.mean(changes**2)) or 1.0
    model = {"model": "noisy_ar1", "initial_mean": seen[0].item()}
    model["initial_variance"] = _rounded(10 * spread)
    if "fit" in field_names(method):
        return {"assume": model, "fit": list(VARIANCES)}
    if "priors" in field_names(method):
        # The two variances share the changes' mean square. Each prior lets its own be from about
        # a five-hundredth of that to all of it.
        scale = _rounded(spread / 100)
        priors = {name: {"inverse_gamma": {"shape": 0.5, "scale": scale}} for name in VARIANCES}
        return {"assume": model, "priors": priors}
    # The changes have variance Q + 2R, and covariance -R with their neighbours.
    noise = float(np.clip(-np.mean(changes[1:] * changes[:-1]), spread / 100, 0.49 * spread))
    moments = (_rounded(spread - 2 * noise), _rounded(noise))
    return {"assume": model | dict(zip(VARIANCES, moments, strict=True))}


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
