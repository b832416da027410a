"""The rows' times as the steps that a model sees in `step.dt`."""

from numbers import Real
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.tables import as_table, refuse_rows
from signalbench.models.tracing import SymbolicModel

DAY = 86_400.0


def time_steps(times: Any, start_time: Any, steps: int, timed: SymbolicModel) -> Array:
    """The time from each row's predecessor. By default the first is as long as the next.

    Rows may share a time, in a model that uses `step.dt`.
    """
    dated = _is_dated(times)
    if dated:
        if timed.uses_dt:
            raise InputError(
                f"times are dates or durations, but {timed.name} needs step.dt as a number in its "
                'own unit; for days, give times=(dates - dates[0]) / np.timedelta64(1, "D")'
            )
        times, start_time = _seconds(times, start_time)
    column = as_table("times", times)
    if column.shape != (steps, 1):
        raise InputError(f"times must hold one number for each of the {steps} rows")
    refuse_rows(~np.isfinite(column), "the time is not finite", "times cannot be missing")
    gaps = np.diff(column, axis=0, prepend=-np.inf)
    refuse_rows(gaps < 0, "times do not increase", "sort the rows")
    if not timed.uses_dt:
        remedy = f"merge repeated times, or use step.dt in {timed.name}"
        refuse_rows(gaps == 0, "times do not increase", remedy)
    gaps, first = gaps[:, 0], column[0, 0]
    # Far from zero, as in seconds since 1970, a time's last digits are rounding.
    rounding = 2 * np.spacing(np.abs(column).max())
    if steps > 2 and np.ptp(gaps[1:]) <= min(rounding, gaps[1:].min() / 4):
        gaps[1:] = (column[-1, 0] - first) / (steps - 1)
    gaps[0] = next((gap for gap in gaps[1:] if gap), 1.0)
    if start_time is not None:
        if not isinstance(start_time, Real) or not -np.inf < float(start_time) <= first:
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
