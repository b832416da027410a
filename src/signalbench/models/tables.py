"""A caller's arrays, lists and pandas objects as tables of numbers, one for each series."""

import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError

CALENDAR = {"year", "quarter", "month", "week", "day", "hour", "minute", "second"}
CLOCKS = {*CALENDAR, "t", "time", "timestamp", "date", "step", "period"}
LONGEST_HOLIDAY = 5  # working days from one row to the next, in a series of trading days


def as_table(name: str, values: Any) -> Array:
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
            values = np.ma.filled(values.astype(float), np.nan)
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


def labels(y: Any, times: Any, inputs: Any) -> tuple[Any, tuple[Any, ...] | None]:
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
    if _levels(index):
        raise InputError(
            "y's index has two levels, so it holds several series; sb.fit and sb.pmmh take them "
            "together, and a filter takes one at a time, as from y.groupby(level=0)"
        )
    if times is None:
        _refuse_disorder(index)
    if y.ndim == 2:
        return index, tuple(y.columns)
    return index, None if y.name is None else (y.name,)


def split_series(
    observed: int, y: Any, inputs: Any, times: Any, start_time: Any
) -> dict[Hashable, tuple[Any, Any, Any, Any]]:
    """The same four for each series in y, by its name: its place in a list, or its key.

    A list whose items each hold the `observed` values of one row is one series.
    """
    if _is_pandas(y) and (levels := _levels(y.index)):
        names = y.index.get_level_values(levels[0])
        if names.hasnans:
            raise InputError("a row of y has no series named in its index")
        rows = y.groupby(names, observed=True).indices
        groups = {name: rows[name] for name in names.unique().tolist()}

        def part(what: str, value: Any) -> list[Any]:
            if value is None or len(value) != len(y):
                return one_each(what, value, list(groups))
            if not hasattr(value, "iloc"):
                return [np.asarray(value)[own] for own in groups.values()]
            if value.index.nlevels == 1:
                return [value.to_numpy()[own] for own in groups.values()]
            if not value.index.equals(y.index):
                raise InputError(f"y and {what} have different indices; align them")
            return [value.iloc[own].droplevel(levels[0]) for own in groups.values()]

        parts = [part("y", y), part("inputs", inputs), part("times", times)]
        keys = list(groups)
    elif isinstance(y, Mapping) or _lists_series(y, observed):
        keys = list(y if isinstance(y, Mapping) else range(len(y)))
        given = {"y": y, "inputs": inputs, "times": times}
        parts = [one_each(what, value, keys) for what, value in given.items()]
    else:
        return {0: (y, inputs, times, start_time)}
    if not keys:
        raise InputError("y holds no series")
    starts = start_time if isinstance(start_time, list | tuple) else [start_time] * len(keys)
    if len(starts) != len(keys):
        raise InputError(f"start_time must be one time, or a list of {len(keys)}")
    return dict(zip(keys, zip(*parts, starts, strict=True), strict=True))


def _lists_series(y: Any, observed: int) -> bool:
    if not isinstance(y, list | tuple) or not all(hasattr(one, "__len__") for one in y):
        return False
    return any(len(one) != observed or np.ndim(one) > 1 for one in y)


def one_each(what: str, value: Any, keys: Sequence[Hashable]) -> list[Any]:
    """From a list or a mapping with an item for each series. Anything else serves them all."""
    if isinstance(value, Mapping):
        if lacking := [key for key in keys if key not in value]:
            raise InputError(f"{what} has nothing for the series {lacking[0]!r}")
        return [value[key] for key in keys]
    if not (isinstance(value, list | tuple) and all(hasattr(one, "__len__") for one in value)):
        return [value] * len(keys)
    if len(value) != len(keys):
        raise InputError(f"y has {len(keys)} series, so {what} needs as many, not {len(value)}")
    return list(value)


def _levels(index: Any) -> tuple[int, int] | None:
    """Which level names the series and which the time, where an index holds several series."""
    if index.nlevels == 1 or all(str(name).lower() in CALENDAR for name in index.names):
        return None
    if index.nlevels > 2:
        raise InputError("y's index may have two levels at most: the series, and the time")
    first, second = (
        (_is_dated(level), _is_named_as_time(level), level.dtype.kind in "iuf")
        for level in index.levels
    )
    levels = (1, 0) if first > second else (0, 1)
    return levels if len(index.unique(levels[0])) > 1 else None


def _is_dated(index: Any) -> bool:
    return index.dtype.kind in "mM" or str(index.dtype).startswith("period")


def _is_named_as_time(index: Any) -> bool:
    return re.split(r"[\W_]", str(index.name).lower())[0].removesuffix("s") in CLOCKS


def _refuse_disorder(index: Any) -> None:
    """Rows are one step apart, so an index of times must rise without a hole.

    Whole numbers are taken for times if they are named so or could be years, since they may
    otherwise be what is left of a frame's row numbers.
    """
    if index.nlevels > 1:
        return
    index = index.dropna()
    if index.inferred_type == "date":
        index = sys.modules["pandas"].DatetimeIndex(index)
    if len(index) < 2 or not (_is_dated(index) or index.dtype.kind in "iuf"):
        return
    times = index.asi8 if _is_dated(index) else index.to_numpy(float)
    gaps, timed = np.diff(times), _is_dated(index) or _is_named_as_time(index)
    years = 1000 < times.min() <= times.max() < 2200
    if (gaps < 0).any() if timed else (gaps < 0).all() and (years or index.name is not None):
        raise InputError(
            "the times in y's index are not oldest first; use y.sort_index(), or for several "
            "series an index of two levels"
        )
    if not (timed and gaps.any()):
        return
    usual = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    holes = gaps > 1.6 * usual
    if holes.any() and hasattr(index, "day_of_week") and index.day_of_week.max() < 5:
        days = index.to_timestamp() if hasattr(index, "to_timestamp") else index.tz_localize(None)
        days = days.to_numpy().astype("M8[D]")
        if np.quantile(np.diff(days).astype(int), 0.5, method="lower") == 1:
            holes = np.busday_count(days[:-1], days[1:]) > LONGEST_HOLIDAY
    if holes.any():
        row = holes.argmax()
        raise InputError(
            f"y's index jumps from {index[row]} to {index[row + 1]}, but its rows count as one "
            "step apart. Put NaN rows in the hole with y.asfreq or y.reindex, or give times= to a "
            "model that uses step.dt; if the rows do follow one another, give y.to_numpy()"
        )


def refuse_rows(faulty: np.ndarray, fault: str, remedy: str) -> None:
    if faulty.any():
        raise InputError(f"{fault} at row {faulty.any(axis=1).argmax() + 1}; {remedy}")
