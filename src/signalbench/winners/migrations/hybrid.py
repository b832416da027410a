"""Migrations of the stored learned filters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from signalbench.core.arrays import Learned
from signalbench.winners.migrations.stored import StoredFit

if TYPE_CHECKING:
    from signalbench.models.base import Model

_FAILED = "even on its training rows it is further from the states than their mean is"


def from_format_2(fit: StoredFit, models: Mapping[str, type[Model]]) -> StoredFit:
    """Its corrections, which were arrays beside the given model, become part of an ordinary one."""
    if fit.method != "learned_filter":
        return fit
    # Only now, since SymPy is slow to import and most winners need no model.
    from signalbench.filters.choice import Candidate
    from signalbench.hybrid.changes import changes_of
    from signalbench.hybrid.flexible import TIME_STEP, Correction, Features
    from signalbench.hybrid.learned import LearnedModel
    from signalbench.hybrid.modifications import Amended
    from signalbench.hybrid.repairs import PARTS, Form, Start
    from signalbench.models.tracing import trace

    old, particles = _within(fit.learned, "corrections."), int(fit.learned["particles"])
    given = _given_model(fit, models)
    symbolic, features = trace(given), Features(**_within(old, "features."))
    # The features were taken from the states, the model's inputs, the series' and the time step.
    first_input = symbolic.state_size + symbolic.input_size
    sources, usual = features.sources.copy(), np.zeros(fit.inputs)
    further = (first_input <= sources) & (sources < first_input + fit.inputs)
    usual[sources[further] - first_input] = features.centre[further]
    sources[sources == first_input + fit.inputs] = TIME_STEP
    takes_them = symbolic.input_size and not symbolic.known_inputs
    if takes_them:
        sources[further] -= symbolic.input_size

    def correction(part: str) -> Correction | None:
        own: dict[str, Any] = {k: a for k, a in _within(old, f"{part}.").items() if "." not in k}
        own["draws"] = own["draws"] * (not particles)  # particles never carried them
        found = Correction(features._replace(sources=sources), **own)
        return None if found.changes_nothing and not found.draws.any() else found

    start = None
    if "first.mean" in old:
        start = Start(tuple(old["first.mean"]), tuple(map(tuple, old["first.covariance"])))
    inputs = fit.inputs if further.any() and not takes_them else 0
    amended = Amended(
        given, Form(corrections=(*map(correction, PARTS),), start=start, inputs=inputs)
    )
    gaussian = {"inflation": float(fit.learned["inflation"]), "robust": False}
    chosen = Candidate("extended_kalman", "approximate", gaussian)
    if particles:
        chosen = Candidate("bootstrap", "converging", {"particles": particles})
    widening = np.outer([1, fit.learned.get("smoothed_scale", 1)], np.ones(symbolic.state_size))
    reason = _FAILED if fit.learned["failed"] else ""
    found = LearnedModel(amended.model, chosen, widening, changes_of(given, amended), [], reason)
    return fit._replace(learned=found.arrays() | {"usual_inputs": usual})


def _given_model(fit: StoredFit, models: Mapping[str, type[Model]]) -> Model:
    """With any refitted parameters. With none, the state stayed put and nothing was seen of it."""
    from signalbench.methods.bases.assumed import assumed_model
    from signalbench.models.base import Model
    from signalbench.models.distributions import Normal
    from signalbench.models.tracing import trace

    states, observed = (
        len(fit.learned[f"corrections.{part}.scale"]) for part in ("transition", "observation")
    )

    class Blank(Model):
        def initial(self) -> Normal:
            return Normal([0] * states, 1)

        def transition(self, x: Any, step: Any) -> Normal:
            return Normal(x, 1)

        def observation(self, x: Any, step: Any) -> Normal:
            return Normal([0] * observed, 1)

    if fit.learned["blank"] or not (model := assumed_model(fit.settings["assume"], None, models)):
        return Blank()
    if (values := fit.learned.get("parameters")) is None:
        return model
    symbolic = trace(model)
    slots = symbolic.slots.items()
    return model.replace(**{k: values[at].reshape(symbolic.shapes[k]).tolist() for k, at in slots})


def _within(arrays: Learned, prefix: str) -> Learned:
    return {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}
