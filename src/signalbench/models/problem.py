"""Check and shape what every array function is given: a model, observations, inputs and times."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.gaps import carry_forward
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.tables import as_table, labels, refuse_rows
from signalbench.models.times import time_steps
from signalbench.models.tracing import Part, SymbolicModel, trace


@dataclass(frozen=True)
class Problem:
    """A model and a series that fit each other. Arrays are C-contiguous float64."""

    symbolic: SymbolicModel
    parameters: Array  # symbolic.values(model)
    y: Array  # (steps, observed); NaN is missing
    inputs: Array  # (steps, symbolic.input_size)
    dt: Array  # (steps,); all 1 unless the symbolic model uses DT
    index: Any = None  # the pandas index of y, or else of the times or the inputs
    columns: tuple[Any, ...] | None = None  # the names of y's columns
    first_scored: int = 0  # the rows before it are only history, which no flag should judge

    @property
    def steps(self) -> int:
        return len(self.y)

    def is_certain(self, *parts: Part) -> bool:
        """Whether those parts of the model have no noise, whatever the unknown parameters."""
        return all(self.symbolic.is_certain(part, self.parameters) for part in parts)


def prepare(
    model: Model,
    y: ArrayLike,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: Any = None,
) -> Problem:
    """Pair a model with a series, or say why they do not fit."""
    index, columns = labels(y, times, inputs)
    y = as_table("y", y)
    symbolic, inputs, dt = _rows(model, len(y), inputs, times, start_time)
    if y.shape[1] != symbolic.observation_size:
        raise InputError(
            f"y has {y.shape[1]} columns, but {symbolic.name} observes "
            f"{symbolic.observation_size}; give it the shape (steps, {symbolic.observation_size})"
        )
    refuse_rows(np.isinf(y), "y is infinite", "use NaN for a missing value")
    refuse_impossible(symbolic, y)
    inputs = filled_inputs(symbolic, inputs, y)
    return Problem(symbolic, symbolic.values(model), y, inputs, dt, index, columns)


def problem_of(model: Model, series: Series) -> Problem:
    """One sequence, with those of its inputs and times that the model takes."""
    symbolic = trace(model)
    inputs = series.inputs if symbolic.input_size and not symbolic.known_inputs else None
    timed = series.times is not None and trace(model, timed=True).uses_dt
    problem = prepare(model, series.observations, inputs, series.times if timed else None)
    return replace(problem, first_scored=series.first_scored)


def schedule(
    model: Model,
    steps: int,
    inputs: ArrayLike | None,
    times: ArrayLike | None,
    start_time: Any = None,
) -> tuple[SymbolicModel, Array, Array]:
    """The symbolic model to use, and each row's inputs and time step."""
    symbolic, inputs, dt = _rows(model, steps, inputs, times, start_time)
    refuse_rows(~np.isfinite(inputs), "an input is not finite", "inputs cannot be missing")
    return symbolic, inputs, dt


def filled_inputs(symbolic: SymbolicModel, inputs: Array, y: Array) -> Array:
    """With a number for each blank input, provided that only missing readings use it.

    The number is the column's last one, or else its first, so that the formulas have a value.
    """
    if np.isfinite(inputs).all():
        return inputs
    blank = np.isnan(inputs)
    needed = np.column_stack([np.full(len(y), True), ~np.isnan(y)]) @ symbolic.readers
    refuse_rows(
        np.isinf(inputs) | (blank & needed),
        "an input is not finite",
        "an input can be missing only where the transition does not use it, and every reading "
        "that does is missing too",
    )
    first = inputs[blank.argmin(axis=0), np.arange(inputs.shape[1])]
    return np.ascontiguousarray(carry_forward(inputs, np.nan_to_num(first, nan=1.0)))


def _rows(
    model: Model, steps: int, inputs: ArrayLike | None, times: ArrayLike | None, start_time: Any
) -> tuple[SymbolicModel, Array, Array]:
    check_request(model, steps)
    symbolic, dt = trace(model), np.ones(steps)
    if times is not None:
        timed = trace(model, timed=True)
        gaps = time_steps(times, start_time, steps, timed)
        if timed.uses_dt and (gaps != 1).any():
            symbolic, dt = timed, gaps
    elif start_time is not None:
        raise InputError("start_time is the time of x_0, so it needs times= for the rows too")
    inputs = symbolic.declared_inputs(steps) if inputs is None else as_table("inputs", inputs)
    if inputs.shape != (steps, symbolic.input_size):
        raise InputError(
            f"{symbolic.name} needs inputs of shape {(steps, symbolic.input_size)}, not "
            f"{inputs.shape}"
        )
    return symbolic, inputs, dt


def check_request(model: Model, steps: int) -> None:
    if not isinstance(model, Model):
        raise InputError(f"the model must be an instance, such as sb.NoisyAR1(), not {model!r}")
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= limits.STEPS:
        raise InputError(f"a series must have from 1 to {limits.STEPS:,} steps, not {steps!r}")


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not (whole and least <= value <= (most or value)):  # type: ignore[operator]
        span = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def refuse_impossible(symbolic: SymbolicModel, y: Array) -> None:
    """Values that the observation cannot take, whatever the state."""
    for column, support in enumerate(symbolic.observation_support):
        if support.is_unlimited:
            continue
        (low, high), values = support.numeric(), y[:, column : column + 1]
        if low == high or (low, high, support.discrete) == (-np.inf, np.inf, False):
            continue
        if support.closed:
            outside = (values < low) | (values > high)
        else:
            outside = (values <= low) | (values >= high)
        if support.discrete:
            outside |= values % 1 > 0
            kind = "a count" if high == np.inf else f"a whole number from {low:g} to {high:g}"
        elif (low, high) == (0, np.inf):
            kind = "zero or more" if support.closed else "positive"
        else:
            kind = f"between {low:g} and {high:g}"
        subject = "y" if y.shape[1] == 1 else f"column {column + 1} of y"
        reason = f"{symbolic.name} observes {symbolic.observation.name}"
        refuse_rows(outside, f"{subject} is not {kind}", reason)
