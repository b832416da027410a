"""The series that a model is fitted to, and the rows that would follow each."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_request, prepare
from signalbench.models.tables import as_table, one_each, refuse_rows, split_series
from signalbench.models.tracing import trace


@dataclass(frozen=True)
class Data:
    """Independent series, whose problems share one symbolic model."""

    model: Model
    problems: Sequence[Problem]
    names: Sequence[Hashable]  # a series' key, or its place in a list
    last_times: Sequence[float]  # where no times were given, the number of rows

    @classmethod
    def of(cls, model: Model, y: Any, inputs: Any, times: Any, start_time: Any) -> Data:
        check_request(model, 1)
        series = split_series(trace(model).observation_size, y, inputs, times, start_time)
        problems, last_times = [], []
        for name, own in series.items():
            with within(f"series {name}") if len(series) > 1 else nullcontext():
                problems.append(prepare(model, *own))
            clock = np.ravel(problems[-1].steps if own[2] is None else own[2])
            last_times.append(float(clock[-1]) if clock.dtype.kind in "iuf" else np.nan)
        timed = [problem.symbolic for problem in problems if problem.symbolic.uses_dt]
        problems = [replace(one, symbolic=timed[0]) for one in problems] if timed else problems
        return cls(model, problems, list(series), last_times)

    def future(self, steps: int, inputs: Any, times: Any) -> list[Problem]:
        """Blank rows that follow each series, with an index that continues its own."""
        check_request(self.model, steps)
        inputs, times = (
            one_each(*pair, self.names) for pair in (("inputs", inputs), ("times", times))
        )
        each = zip(self.problems, self.last_times, inputs, times, strict=True)
        return [self._following(steps, *own) for own in each]

    def _following(
        self, steps: int, past: Problem, last_time: float, inputs: Any, times: Any
    ) -> Problem:
        symbolic, dt = past.symbolic, np.full(steps, np.median(past.dt))
        if times is not None:
            symbolic, clock = trace(self.model, timed=True), as_table("times", times).ravel()
            dt = np.diff(clock, prepend=last_time)
            if not symbolic.uses_dt:
                raise InputError(f"{symbolic.name} does not use step.dt, so leave out the times")
            if dt.shape != (steps,) or not ((dt >= 0) & (dt < np.inf)).all():
                raise InputError(f"times must be {steps} numbers that rise from {last_time:g}")
        if inputs is None and symbolic.input_size and not symbolic.known_inputs:
            raise InputError(f"{symbolic.name} takes inputs, so give those of the coming rows")
        given = symbolic.declared_inputs(steps, past.steps) if inputs is None else inputs
        if (table := as_table("inputs", given)).shape != (steps, symbolic.input_size):
            raise InputError(
                f"inputs must have the shape {(steps, symbolic.input_size)}, not {table.shape}"
            )
        refuse_rows(~np.isfinite(table), "an input is not finite", "inputs cannot be missing")
        index = _continued(past, steps) if times is None else clock
        y = np.full((steps, past.y.shape[1]), np.nan)
        return replace(past, symbolic=symbolic, y=y, inputs=table, dt=dt, index=index)


def _continued(past: Problem, steps: int) -> Any:
    """The index of the next rows: by the calendar or the usual gap, or else their numbers."""
    import pandas as pd

    index = past.index
    if isinstance(index, pd.PeriodIndex):
        return pd.period_range(index[-1] + 1, periods=steps, name=index.name)
    if isinstance(index, pd.DatetimeIndex) and len(index) > 1:
        usual = pd.Series(index[1:] - index[:-1]).median()
        frequency = index.freq or (len(index) > 2 and index.inferred_freq) or usual
        if frequency == pd.Timedelta(days=1) and len(index) > 7 and index.day_of_week.max() < 5:
            frequency = "B"
        elif frequency is usual and 28 <= usual.days <= 366 and index.day.nunique() == 1:
            months = (
                index[-1] + pd.DateOffset(months=k * round(usual.days / 30.4))
                for k in range(1, steps + 1)
            )
            return pd.DatetimeIndex(months, name=index.name)
        return pd.date_range(index[-1], periods=steps + 1, freq=frequency, name=index.name)[1:]
    if index is not None and len(index) > 1 and index.dtype.kind in "iufm":
        gaps = np.diff(index)
        if index.is_monotonic_increasing:
            gap = np.sort(gaps)[(len(gaps) - 1) // 2]
            return pd.Index(index.to_numpy()[-1] + gap * np.arange(1, steps + 1), name=index.name)
    return pd.RangeIndex(past.steps, past.steps + steps)
