"""A caller's arrays, lists and pandas objects as tables of numbers."""

import sys
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError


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
    dated = index.dtype.kind in "mM" or str(index.dtype).startswith("period")
    if dated and times is None and not index.dropna().is_monotonic_increasing:
        raise InputError("the times in y's index are not oldest first; use y.sort_index()")
    if y.ndim == 2:
        return index, tuple(y.columns)
    return index, None if y.name is None else (y.name,)


def refuse_rows(faulty: np.ndarray, fault: str, remedy: str) -> None:
    if faulty.any():
        raise InputError(f"{fault} at row {faulty.any(axis=1).argmax() + 1}; {remedy}")
