"""Migrations of the stored filters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from signalbench.core.tasks import Task
from signalbench.winners.migrations.stored import StoredFit

if TYPE_CHECKING:
    from signalbench.models.base import Model

_KALMAN_SETTINGS = ("assume", "priors", "chains", "draws", "warm_up", "averaged_draws")


def from_format_1(fit: StoredFit, task: Task, models: Mapping[str, type[Model]]) -> StoredFit:
    """A fit of any other method comes back unchanged."""
    if fit.method not in ("bootstrap", "pmmh"):
        return fit
    learned = {"draws" if name == "parameters" else name: a for name, a in fit.learned.items()}
    if fit.method == "pmmh" and task.kind != "smooth" and fit.settings["proposal"] != "bootstrap":
        # Only now, since SymPy is slow to import and most winners need no model.
        from signalbench.methods.bases.assumed import assumed_model
        from signalbench.models.tracing import trace

        model = assumed_model(fit.settings["assume"], None, models)
        if model is not None and trace(model).linear_gaussian:
            # It ran the Kalman filter for each draw, which `kalman` with priors now does.
            settings = {name: fit.settings[name] for name in _KALMAN_SETTINGS}
            return StoredFit("kalman", settings | {"start": "model"}, learned)
    return fit._replace(learned=learned)


def from_format_2(fit: StoredFit) -> StoredFit:
    """The Kalman family had no robust update, and no inflation unless it was given."""
    if fit.method not in ("kalman", "extended_kalman", "unscented_kalman"):
        return fit
    inflation = {} if fit.method == "kalman" else {"inflation": 1.0}
    return fit._replace(settings=inflation | dict(fit.settings) | {"robust": False})
