"""Mend a model that is partly wrong, or identify one where there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signalbench.hybrid.changes import numbered
from signalbench.hybrid.equations import Equations
from signalbench.hybrid.first_draft import first_draft
from signalbench.hybrid.from_observations import mended_from_observations
from signalbench.hybrid.from_states import Mending
from signalbench.hybrid.learned import LearnedModel
from signalbench.hybrid.modifications import Amended, with_neutral_repairs
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import PARTS, Form, Part
from signalbench.models.base import Model
from signalbench.models.tracing import trace


@np.errstate(all="ignore")
def mended(model: Model, data: Recorded, correct: Part | None = None) -> LearnedModel:
    """Only the mean of the part to `correct` may change, if one is named."""
    symbolic, parts = trace(model), [correct] if correct else PARTS
    further = 0 if symbolic.input_size or not symbolic.traceable else data.series.inputs.shape[1]
    form = Form(inputs=further, timed=trace(model, timed=True).uses_dt)
    amended = with_neutral_repairs(model, form, parts)
    if data.known:
        return Mending(amended, data, parts).learned()
    return mended_from_observations(amended, replace(data, states=None), parts)


@np.errstate(all="ignore")
def identified(
    data: Recorded,
    states: Sequence[str] = (),
    inputs: Sequence[str] = (),
    readings: Sequence[str] = (),
) -> LearnedModel:
    """The names are for its equations."""
    assert data.states is not None
    names = states or numbered("x", data.states.shape[1])

    def draft(rows: Recorded) -> Amended:
        model, start = first_draft(rows, names)
        return with_neutral_repairs(model, Form(start=start, timed=True), ())

    amended = draft(data)
    equations: Equations = amended.given.equations  # type: ignore[attr-defined]
    found = Mending(amended, data, PARTS, draft, equations.has_thresholds).learned()
    inputs = inputs or numbered("u", data.series.inputs.shape[1])
    readings = readings or numbered("y", data.series.observations.shape[1])
    return replace(found, equations=equations.lines(found.model, inputs, readings))
