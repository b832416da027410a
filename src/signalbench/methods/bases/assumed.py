"""The model that a method is handed: the scenario's own, or one that its `assume` setting gives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.errors import InputError, look_up, unknown
from signalbench.models.base import Model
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


def state_columns(model: Model | None, names: Sequence[str]) -> list[int]:
    """Where the named columns of truth are among the states that a method estimates.

    A model without `state_names` needs a column for each of its states, in order.
    """
    if model is None:
        return list(range(len(names)))
    symbolic = trace(model)
    own = list(symbolic.state_names)
    if not own:
        if len(names) != symbolic.state_size:
            raise InputError(
                f"{symbolic.name} has {symbolic.state_size} states and the data have truth for "
                f"{len(names)}; say which they are by giving the model state_names"
            )
        return list(range(len(names)))
    spelt = {name.casefold(): i for i, name in enumerate(own)} | {n: i for i, n in enumerate(own)}
    for name in names:
        if name not in spelt and name.casefold() not in spelt:
            raise unknown(f"state of {symbolic.name}", name, own)
    return [spelt[name if name in spelt else name.casefold()] for name in names]


def named_states(belief: Belief, model: Model | None, names: Sequence[str]) -> Belief:
    """The part of a belief about the model's states that is about the named ones."""
    columns = state_columns(model, names)
    parts = {name: part[:, columns] for name, part in belief.arrays().items()}
    if "covariance" in parts:
        parts["covariance"] = parts["covariance"][..., columns]
    return replace(belief, **parts)


def state_periods(model: Model | None, names: Sequence[str]) -> tuple[float, ...]:
    """A full turn for each named state that is an angle, and 0 for the others."""
    if model is None:
        return (0.0,) * len(names)
    return tuple(float(trace(model).state_periods[i]) for i in state_columns(model, names))


def partial_truth(model: Model | None, names: Sequence[str], truth: Array) -> Array:
    """The named columns as (rows, the model's states), with NaN for the states that have none."""
    if model is None:
        return truth
    states = np.full((len(truth), trace(model).state_size), np.nan)
    states[:, state_columns(model, names)] = truth
    return states


def _sizes(model: Model) -> str:
    symbolic = trace(model)
    return f"{symbolic.state_size} state and {symbolic.observation_size} observed components"
