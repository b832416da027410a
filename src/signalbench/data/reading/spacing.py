"""Counting the steps between times, in the calendar unit that they keep to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array

if TYPE_CHECKING:
    from signalbench.data.reading.dates import Stamps

Unit = Literal["number", "second", "day", "working day", "month"]

JITTER = 0.1  # the share of a step by which an interval may be off
SECONDS = (("hour", 3600), ("minute", 60), ("second", 1))
PERIODS = {
    "number": (),
    "second": (60, 3600, 24 * 3600, 7 * 24 * 3600),
    "day": (7, 365.25),
    "working day": (5,),
    "month": (12,),
}


@dataclass(frozen=True)
class Spacing:
    """Times as counts of a unit, and their usual interval."""

    unit: Unit
    step: float

    def multiples(self, ticks: Array) -> Array:
        """How many steps lie between successive ticks; NaN where that is no whole number."""
        ratio = np.diff(ticks) / self.step
        whole = np.round(ratio)
        slack = JITTER if self.unit in ("number", "second") else 0
        return np.where((np.abs(ratio - whole) <= slack) & (whole > 0), whole, np.nan)

    @property
    def calendar(self) -> tuple[float, ...]:
        """The periods, in steps, at which such a series commonly repeats."""
        periods = [period / self.step for period in PERIODS[self.unit]]
        if self.unit == "second":  # a minute or an hour counts only if it spans many steps
            periods = [p for p in periods[:2] if p > 30] + periods[2:]
            periods = [period for period in periods if period >= 2][:2]
        return tuple(period for period in periods if period >= 2)

    def times(self, ticks: Array) -> Array:
        """For a model's `step.dt`: numbers in their own unit, and dates in steps."""
        return ticks if self.unit == "number" else ticks / self.step

    def start(self, ticks: Array) -> NDArray[Any]:
        """The moment at which each tick begins, as datetime64."""
        if self.unit == "second":
            return np.round(ticks * 1e6).astype("datetime64[us]")
        counts = np.round(ticks).astype(int)
        if self.unit == "working day":
            return np.busday_offset(np.datetime64("1970-01-01"), counts).astype("datetime64[us]")
        return counts.astype(f"datetime64[{self.unit[0].upper()}]").astype("datetime64[us]")

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.step:.6g}"
        larger = {"second": SECONDS, "day": [("week", 7)], "month": [("year", 12), ("quarter", 3)]}
        fitting = (pair for pair in larger.get(self.unit, ()) if self.step % pair[1] == 0)
        unit, size = next(fitting, (self.unit, 1))
        return f"{self.step / size:.6g} {unit}{'s' * (self.step != size)}"


def ticks_of(stamps: Stamps, unit: Unit) -> Array:
    """The times, counted in `unit` from the start of 1970."""
    if unit == "second":
        instants = stamps.local if stamps.offset is None else stamps.local - stamps.offset
        return instants.astype("int64") / 1e6
    if unit == "working day":
        days = stamps.local.astype("datetime64[D]")
        return np.busday_count(np.datetime64("1970-01-01"), days).astype(float)
    return stamps.local.astype(f"datetime64[{unit[0].upper()}]").astype(float)


def unit_of(stamps: Stamps) -> Unit:
    """The calendar unit of a series. Days and longer go by the wall clock, whatever the zone."""
    days = stamps.local.astype("datetime64[D]")
    if np.ptp(stamps.local - days) > np.timedelta64(round(24 * 60 * JITTER), "m"):
        return "second"
    apart = _intervals(days.astype(float))
    if not len(apart) or len(_intervals(stamps.local.view(np.int64))) > len(apart):  # several a day
        return "second"
    counts_days = (apart % 7 == 0).all() or (len(apart) > 3 and not np.ptp(apart))
    if apart.min() >= 25 and not counts_days:
        return "month"
    if _usual(apart) == 1 and np.is_busday(days).all() and (apart >= 3).any():
        return "working day"
    return "day"


def spacing_of(ticks: Array, unit: Unit, uneven: bool = False) -> Spacing:
    """Of times that may be `uneven`, the step is the commonest interval, or else the median."""
    intervals = _intervals(ticks)
    if not len(intervals):
        return Spacing(unit, 1.0)
    step = _usual(intervals)
    if uneven:
        kinds, counts = np.unique(np.round(np.log(intervals), 3), return_counts=True)
        common = counts.max() > max(1, len(intervals) / 20)
        step = float(np.exp(kinds[counts.argmax()]) if common else np.median(intervals))
        step = float(intervals[np.abs(intervals - step).argmin()])
    if unit in ("number", "second"):
        alike = np.abs(intervals / step - 1) <= (0.001 if uneven else 2 * JITTER)
        exact = 2 * np.count_nonzero(intervals == np.median(intervals[alike])) > alike.sum()
        # A few days of 23 or 25 hours must not make the step a fraction.
        step = float(f"{(np.median if exact else np.mean)(intervals[alike]):.9g}")
    return Spacing(unit, step)


def finest(ticks: Array, usual: Spacing) -> Spacing:
    """The longest step that every interval is a multiple of, for rows that are mostly absent."""
    intervals = _intervals(ticks)
    if (intervals % 1).any() or not np.isnan(usual.multiples(np.unique(ticks))).any():
        return usual
    step = float(np.gcd.reduce(intervals.astype(np.int64)))
    return usual if usual.unit == "second" and step % 60 else Spacing(usual.unit, step)


def _intervals(ticks: NDArray[Any]) -> NDArray[Any]:
    """Between the different ticks, in rising order."""
    intervals = np.diff(ticks)
    if not (intervals > 0).all():
        intervals = np.diff(np.sort(ticks))
        intervals = intervals[intervals > 0]
    return intervals


def _usual(intervals: NDArray[Any]) -> float:
    """A short interval, but not the shortest, which may be a slip."""
    return float(np.sort(intervals)[(len(intervals) - 1) // 4])
