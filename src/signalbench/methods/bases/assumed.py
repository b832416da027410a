"""The model that a method is handed: the scenario's own, or one that its `assume` setting gives."""

from collections.abc import Mapping
from typing import Any

from signalbench.core.series import Series
from signalbench.errors import InputError, look_up
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import trace

NO_MODEL = "a data file has no model; name one, as in `assume: {model: noisy_ar1}`"


def assumed_model(
    assume: Mapping[str, Any], truth: Model | None, models: Mapping[str, type[Model]]
) -> Model | None:
    """The true model with some values changed, or the one named under `model`.

    It is None for a data file, which has no true model, unless one is named.
    """
    values = dict(assume)
    if (name := values.pop("model", None)) is None:
        model = None if truth is None else truth.replace(**values)
    else:
        model = look_up("model", name, models)(**values)
    if truth is not None and model is not None and _sizes(model) != _sizes(truth):
        raise InputError(
            f"the assumed model has {_sizes(model)}, but the scenario has {_sizes(truth)}"
        )
    return model


def problem_of(model: Model, series: Series) -> Problem:
    """One sequence, with those of its inputs and times that the model takes."""
    symbolic = trace(model)
    inputs = series.inputs if symbolic.input_size and not symbolic.known_inputs else None
    timed = series.times is not None and trace(model, timed=True).uses_dt
    return prepare(model, series.observations, inputs, series.times if timed else None)


def _sizes(model: Model) -> str:
    symbolic = trace(model)
    return f"{symbolic.state_size} state and {symbolic.observation_size} observed components"
