"""Check and shape what every array function is given: a model, observations, inputs and times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.distributions import LogNormal, Poisson
from signalbench.models.tracing import SymbolicModel, trace


@dataclass(frozen=True)
class Problem:
    """A model and a series that fit each other. Arrays are C-contiguous float64."""

    symbolic: SymbolicModel
    parameters: Array  # form.values(model)
    y: Array  # (steps, observed); NaN is missing
    inputs: Array  # (steps, len(form.inputs))
    dt: Array  # (steps,); all 1 unless the form uses DT

    @property
    def steps(self) -> int:
        return len(self.y)


def prepare(
    model: Model, y: ArrayLike, inputs: ArrayLike | None = None, times: ArrayLike | None = None
) -> Problem:
    """Pair a model with a series, or say why they do not fit."""
    y = _table("y", y)
    symbolic, inputs, dt = schedule(model, len(y), inputs, times)
    if y.shape[1] != symbolic.observation.size:
        raise InputError(
            f"y has {y.shape[1]} columns, but {symbolic.name} observes "
            f"{symbolic.observation.size}; "
            f"give it the shape (steps, {symbolic.observation.size})"
        )
    _refuse_rows(np.isinf(y), "y is infinite", "use NaN for a missing value")
    if isinstance(symbolic.observation, Poisson):
        _refuse_rows((y < 0) | (y % 1 > 0), "y is not a count", f"{symbolic.name} observes counts")
    if isinstance(symbolic.observation, LogNormal):
        _refuse_rows(y <= 0, "y is not positive", f"{symbolic.name} observes log-normal values")
    return Problem(symbolic, symbolic.values(model), y, inputs, dt)


def schedule(
    model: Model, steps: int, inputs: ArrayLike | None, times: ArrayLike | None
) -> tuple[SymbolicModel, Array, Array]:
    """The form to use, and each row's inputs and time step."""
    check_request(model, steps)
    symbolic, dt = trace(model), np.ones(steps)
    if times is not None:
        gaps = _gaps(times, steps)
        if not trace(model, timed=True).uses_dt:
            _refuse_uneven(gaps, symbolic.name)
        elif (gaps != 1).any():
            symbolic, dt[1:] = trace(model, timed=True), gaps
    inputs = symbolic.declared_inputs(steps) if inputs is None else _table("inputs", inputs)
    if inputs.shape != (steps, len(symbolic.inputs)):
        raise InputError(
            f"{symbolic.name} needs inputs of shape {(steps, len(symbolic.inputs))}, not "
            f"{inputs.shape}"
        )
    _refuse_rows(~np.isfinite(inputs), "an input is not finite", "inputs cannot be missing")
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


def _table(name: str, values: Any) -> Array:
    try:
        if np.asarray(values).dtype.kind in "mMc":
            raise TypeError("dates, durations and complex values must be converted first")
        table: Array = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if table.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (steps,) or (steps, columns), not {table.shape}")
    # A copy, since results are computed later and the caller may reuse the array.
    return np.array(table[:, None] if table.ndim == 1 else table, order="C")


def _gaps(times: ArrayLike, steps: int) -> Array:
    column = _table("times", times)
    if column.shape != (steps, 1):
        raise InputError(f"times must hold one number for each of the {steps} rows")
    _refuse_rows(~np.isfinite(column), "the time is not finite", "times cannot be missing")
    gaps = np.diff(column, axis=0, prepend=-np.inf)
    _refuse_rows(gaps <= 0, "times do not increase", "sort the rows and merge repeated times")
    return gaps[1:, 0]


def _refuse_uneven(gaps: Array, name: str) -> None:
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1.0
    if len(odd := np.flatnonzero(np.abs(gaps - usual) > 1e-4 * usual)):
        raise InputError(
            f"times are uneven: the gap between rows {odd[0] + 1} and {odd[0] + 2} is "
            f"{gaps[odd[0]]:g}, where others are {usual:g}, and {name} does not use step.dt. "
            "Insert NaN rows for the missing times, or use step.dt in the model"
        )


def _refuse_rows(faulty: np.ndarray, fault: str, remedy: str) -> None:
    if faulty.any():
        raise InputError(f"{fault} at row {faulty.any(axis=1).argmax() + 1}; {remedy}")
