"""Catching a method whose estimates depend on rows that its task may not see."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.execution import faults
from signalbench.measures.truth import LARGEST_ERROR
from signalbench.methods.bases.method import Estimator, Method
from signalbench.methods.bases.resumable import Resumable

CHECKED_ROWS = 128  # of the first sequence
ROUNDING = 1e-3  # of the usual change from row to row, since sums may be taken in another order


def check_causal(estimator: Estimator, series: Series, task: Task, estimate: Estimate) -> None:
    """Refuse the `estimate` of a series if its first rows change with what they must not see."""
    if task.kind == "smooth" or not estimator.method.checks_causality or _proven(estimator.method):
        return
    whole, first = _means(estimate), series[series.slices()[0]]
    seen = whole[: min(len(first), CHECKED_ROWS)]
    if len(seen) < 3 or np.nanmax(np.abs(whole), initial=0) > LARGEST_ERROR:  # scoring fails that
        return
    allowed = ROUNDING * np.abs(np.diff(seen, axis=0)).mean(axis=0) + 1e-6 * np.abs(seen)
    for shortened in _shortened(first, task.horizon):
        rows = len(shortened)
        try:
            again = _means(estimator.estimate(shortened, task))
            moved = np.abs(again - whole[:rows]) - allowed[:rows]
            if (moved > 0).any():  # unless it draws other numbers every time
                chance = np.abs(_means(estimator.estimate(shortened, task)) - again)
                moved -= 4 * chance.max(axis=0)
        except Exception as error:
            if faults.is_machine_fault(error):
                raise
            continue  # it needs a longer series, which shows nothing
        if (moved > 0).any():
            row = int(np.flatnonzero((moved > 0).any(axis=1))[0]) + 1
            raise InputError(
                f"it looks ahead: its estimate of row {row} changed with rows that it may not "
                f"see, when the series was cut to {rows} rows"
            )


def _proven(method: Method) -> bool:
    """The package's tests run its resumable methods a row at a time, but no plug-in's subclass."""
    return isinstance(method, Resumable) and type(method).__module__.startswith("signalbench.")


def _shortened(series: Series, horizon: int) -> Iterator[Series]:
    """Cut early, and in its first gap, since filling a gap is a common way to look ahead.

    The last `horizon` rows take the values of others, which no prediction up to there may see.
    """
    last = min(len(series) - 1, CHECKED_ROWS)
    missing = np.flatnonzero(np.isnan(series.observations[2:last]).any(axis=1)) + 2
    for rows in {last, *(min(int(row) + 1 + horizon, last) for row in missing[:1])}:
        y = series.observations[:rows].copy()
        if horizon:
            hidden, highest, lowest = y[-horizon:], np.fmax.reduce(y), np.fmin.reduce(y)
            hidden[:] = np.where(hidden == highest, lowest, highest + 0 * hidden)
        yield replace(series[:rows], observations=y)


def _means(estimate: Estimate) -> Array:
    beliefs = (estimate.state, estimate.observation)
    return np.hstack([np.asarray(one.mean, float) for one in beliefs if one])
