"""The times of live readings, as the numbers that a whole series would have had."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from signalbench.data.reading.spacing import JITTER, Spacing, ticks_of
from signalbench.errors import InputError


@dataclass(frozen=True)
class Timing:
    """How an estimator counts time."""

    even: bool  # whether it takes equal steps, so that a longer gap is rows that were missed
    interval: float | None = None  # the usual time between rows, if that is known in advance
    start: float | None = None  # the time of the state before the first row
    dates: Spacing | None = None  # if the times are dates, which count in its steps
    zone: str | float | None = None  # that of dates which name none; see `Clock.zone`

    def read(self, time: Any) -> float:
        if self.dates:
            return self._date(time, self.dates)
        if not isinstance(time, float | Real) or not math.isfinite(time):
            raise InputError(f"the time must be a finite number, not {time!r}")
        return float(time)

    def multiple(self, gap: float, interval: float) -> int:
        """How many rows a gap spans."""
        count = round(gap / interval)
        if count < 1 or abs(gap / interval - count) > JITTER:
            raise InputError(
                f"the reading comes {gap / interval:.3g} steps after the last, but this estimator "
                "takes whole steps; for uneven times, use a model with step.dt"
            )
        return count

    def _date(self, time: Any, step: Spacing) -> float:
        import pandas as pd

        from signalbench.data.reading.dates import Stamps

        if isinstance(time, pd.Period):
            time = time.to_timestamp()
        try:
            moment = pd.NaT if isinstance(time, Real) else pd.Timestamp(time)
            if isinstance(self.zone, str) and moment.tzinfo is None:
                moment = moment.tz_localize(self.zone)
        except (TypeError, ValueError):
            moment = pd.NaT
        if moment is pd.NaT:
            raise InputError(f"the time must be a date, as in the compared data, not {time!r}")
        offset = moment.utcoffset()
        stamps = Stamps(
            np.array([moment.tz_localize(None).to_datetime64()], "datetime64[us]"),
            None if offset is None else np.array([offset], "timedelta64[us]"),
        )
        return float(step.times(ticks_of(stamps, step.unit))[0])
