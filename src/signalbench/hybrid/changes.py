"""The table of what was changed in a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from signalbench.hybrid.modifications import NEUTRAL, Amended
from signalbench.hybrid.repairs import PARTS, field_of, pairs
from signalbench.hybrid.terms import spelt
from signalbench.models.base import Model
from signalbench.models.tracing import trace

COLUMNS = ("change", "given", "mended", "lower", "upper")


def state_names(model: Model) -> list[str]:
    symbolic = trace(model)
    return list(symbolic.state_names) or numbered("x", symbolic.state_size)


def numbered(letter: str, count: int) -> list[str]:
    return [letter] if count == 1 else [f"{letter}{i}" for i in range(count)]


def changes_of(given: Model, amended: Amended) -> list[dict[str, Any]]:
    """A row for each value that differs. None stands for what does not apply, or is not known."""
    rows = []
    for label, key, before, after in (*_own(given, amended), *_repairs(given, amended)):
        if before != after:
            ends = amended.intervals.get(key, (None, None))
            rows.append(dict(zip(COLUMNS, (label, before, float(after), *ends), strict=True)))
    for part, correction in zip(PARTS, amended.form.corrections, strict=True):
        if correction:
            rows.append(dict.fromkeys(COLUMNS) | {"change": f"{part}: {correction.describe()}"})
    return rows


_Value = tuple[str, tuple[str, int], float | None, float]


def _own(given: Model, amended: Amended) -> Iterator[_Value]:
    for name in trace(given).slots:
        before, after = (np.array(getattr(one, name)) for one in (given, amended.given))
        for place in np.flatnonzero(before != after).tolist():
            index = ",".join(map(str, np.unravel_index(place, before.shape)))
            label = f"{name}[{index}]" if index else name
            yield label, (name, place), float(before.flat[place]), after.flat[place]


def _repairs(given: Model, amended: Amended) -> Iterator[_Value]:
    symbolic, form = trace(given), amended.form
    states, readings = state_names(given), numbered("y", symbolic.observation_size)
    variables = [*states, *numbered("u", symbolic.input_size + form.inputs)]
    for repair, values in amended.values.items():
        role, _, kind = repair.partition("_")
        names = states if role in ("start", "transition", "process") else readings
        labels = [f"{repair}[{name}]" for name in names]
        befores = [NEUTRAL.get(repair)] * len(values)
        if kind == "numbers":
            befores = list(form.numbers[PARTS.index(role)])
            labels = [f"the number {number:.6g} in the {role}" for number in befores]
        elif kind == "weights":
            sums = zip(names, form.sums[PARTS.index(role)], strict=True)
            terms = [(name, spelt(term, variables) or "1") for name, own in sums for term in own]
            labels = [f"{role} of {name}: weight of {term}" for name, term in terms]
            befores = [0.0] * len(values)
        elif kind in ("rotation", "correlation"):
            labels = [f"{repair}[{names[i]},{names[j]}]" for i, j in pairs(len(names))]
        elif np.ptp(values) == 0:
            labels, values = [repair], values[:1]
        field = field_of(type(given), repair)
        if repair != "truth_noise":
            for place, value in enumerate(values):
                yield labels[place], (field, place), befores[place], value
