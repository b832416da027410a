"""Check and shape what every array function is given: a model, observations, inputs and times."""

import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.tracing import SymbolicModel, trace

DAY = 86_400.0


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

    @property
    def steps(self) -> int:
        return len(self.y)


def prepare(
    model: Model,
    y: ArrayLike,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: Any = None,
) -> Problem:
    """Pair a model with a series, or say why they do not fit."""
    index, columns = _labels(y, times, inputs)
    y = _table("y", y)
    symbolic, inputs, dt = schedule(model, len(y), inputs, times, start_time)
    if y.shape[1] != symbolic.observation_size:
        raise InputError(
            f"y has {y.shape[1]} columns, but {symbolic.name} observes "
            f"{symbolic.observation_size}; give it the shape (steps, {symbolic.observation_size})"
        )
    _refuse_rows(np.isinf(y), "y is infinite", "use NaN for a missing value")
    if not symbolic.has_matrices:
        _refuse_impossible(symbolic, y)
    return Problem(symbolic, symbolic.values(model), y, inputs, dt, index, columns)


def schedule(
    model: Model,
    steps: int,
    inputs: ArrayLike | None,
    times: ArrayLike | None,
    start_time: Any = None,
) -> tuple[SymbolicModel, Array, Array]:
    """The symbolic model to use, and each row's inputs and time step."""
    check_request(model, steps)
    symbolic, dt = trace(model), np.ones(steps)
    if times is not None:
        timed = trace(model, timed=True)
        gaps = _gaps(times, start_time, steps, timed)
        if timed.uses_dt and (gaps != 1).any():
            symbolic, dt = timed, gaps
    elif start_time is not None:
        raise InputError("start_time is the time of x_0, so it needs times= for the rows too")
    inputs = symbolic.declared_inputs(steps) if inputs is None else _table("inputs", inputs)
    if inputs.shape != (steps, symbolic.input_size):
        raise InputError(
            f"{symbolic.name} needs inputs of shape {(steps, symbolic.input_size)}, not "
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
        if _is_pandas(values):
            kinds = [t.kind for t in (values.dtypes if values.ndim == 2 else [values.dtype])]
        else:
            kinds = [np.asarray(values).dtype.kind]
        if any(kind in "mMc" for kind in kinds):
            raise TypeError("dates, durations and complex values must be converted first")
        if _is_pandas(values):
            values = values.to_numpy(float, na_value=np.nan)
        elif np.ma.isMaskedArray(values):
            values = values.astype(float).filled(np.nan)
        table: Array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if table.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (steps,) or (steps, columns), not {table.shape}")
    # A copy, since results are computed later and the caller may reuse the array.
    return np.array(table[:, None] if table.ndim == 1 else table, order="C")


def _is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # slow to import, and loaded already if the value is its own
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame | pandas.Index)


def _labels(y: Any, times: Any, inputs: Any) -> tuple[Any, tuple[Any, ...] | None]:
    """The rows' index and the names of y's columns, where pandas objects give them."""
    given = [value for value in (y, times, inputs) if _is_pandas(value)]
    if not given:
        return None, None
    indices = [value.index for value in given if hasattr(value, "index")]
    for other in indices[1:]:
        alike = len(other) == len(indices[0]) and other.is_unique
        if alike and not other.equals(indices[0]) and other.isin(indices[0]).all():
            raise InputError("y, inputs and times have their rows in different orders; sort them")
    index = indices[0] if hasattr(given[0], "index") else given[0]
    if given[0] is not y:
        return index, None
    if y.ndim == 2:
        return index, tuple(y.columns)
    return index, None if y.name is None else (y.name,)


def _refuse_impossible(symbolic: SymbolicModel, y: Array) -> None:
    """Values that the observation cannot take, whatever the state."""
    sensor = symbolic.observation
    for column, support in enumerate(sensor.support):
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
        _refuse_rows(outside, f"{subject} is not {kind}", f"{symbolic.name} observes {sensor.name}")


def _gaps(times: Any, start_time: Any, steps: int, timed: SymbolicModel) -> Array:
    """The time from each row's predecessor. By default the first is as long as the second."""
    dated = _is_dated(times)
    if dated:
        if timed.uses_dt:
            raise InputError(
                f"times are dates or durations, but {timed.name} needs step.dt as a number in its "
                'own unit; for days, give times=(dates - dates[0]) / np.timedelta64(1, "D")'
            )
        times, start_time = _seconds(times, start_time)
    column = _table("times", times)
    if column.shape != (steps, 1):
        raise InputError(f"times must hold one number for each of the {steps} rows")
    _refuse_rows(~np.isfinite(column), "the time is not finite", "times cannot be missing")
    gaps = np.diff(column, axis=0, prepend=-np.inf)
    _refuse_rows(gaps <= 0, "times do not increase", "sort the rows and merge repeated times")
    gaps, first = gaps[:, 0], column[0, 0]
    # Far from zero, as in seconds since 1970, a time's last digits are rounding.
    rounding = 2 * np.spacing(np.abs(column).max())
    if steps > 2 and np.ptp(gaps[1:]) <= min(rounding, gaps[1:].min() / 4):
        gaps[1:] = (column[-1, 0] - first) / (steps - 1)
    gaps[0] = gaps[1] if steps > 1 else 1.0
    if start_time is not None:
        if not isinstance(start_time, Real) or not -np.inf < start_time <= first:
            raise InputError(
                f"start_time is the time of x_0, so it must be a number no later than the first "
                f"row's time, {first:g}, not {start_time!r}"
            )
        gaps[0] = first - start_time
    if not timed.uses_dt:
        _refuse_uneven(gaps, rounding, dated, timed.name)
    return gaps


def _is_dated(times: Any) -> bool:
    values = np.asarray(times)
    stamped = values.dtype == object and values.size and hasattr(values.flat[0], "year")
    return values.dtype.kind in "mM" or bool(stamped)


def _seconds(times: Any, start_time: Any) -> tuple[Array, float | None]:
    """Since the first row."""
    import pandas as pd

    index = pd.Index(times)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index.dtype == object:
        index = pd.DatetimeIndex(index)
    start = None
    if start_time is not None:
        try:
            start = (type(index)([start_time])[0] - index[0]).total_seconds()
        except (TypeError, ValueError):
            raise InputError(f"start_time must be like the times, not {start_time!r}") from None
    return (index - index[0]).total_seconds().to_numpy(), start


def _refuse_uneven(gaps: Array, rounding: float, dated: bool, name: str) -> None:
    usual = np.quantile(gaps[1:], 0.5, method="lower") if len(gaps) > 1 else gaps[0]
    slack = 1e-4 * usual + min(rounding, usual / 4)
    if dated and usual >= DAY - 3600:
        slack = 3.1 * DAY if usual >= 27 * DAY else 3600.0  # months vary, and so do summer's days
    odd = np.flatnonzero(np.abs(gaps - usual) > slack)
    if len(odd):
        row = odd[odd > 0][0] if odd[-1] else 0
        between = f"rows {row} and {row + 1}" if row else "start_time and row 1"
        raise InputError(
            f"times are uneven: the gap between {between} is {gaps[row]:g}, where others are "
            f"{usual:g}, and {name} does not use step.dt. Insert NaN rows for the missing times, "
            "or use step.dt in the model"
        )


def _refuse_rows(faulty: np.ndarray, fault: str, remedy: str) -> None:
    if faulty.any():
        raise InputError(f"{fault} at row {faulty.any(axis=1).argmax() + 1}; {remedy}")
