"""The times of a series' rows, and of the steps that follow them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading.calendars import calendar_of, next_times
from signalbench.data.reading.cells import Cells, as_text
from signalbench.data.reading.dates import Stamps
from signalbench.data.reading.spacing import Spacing, ticks_of

DAY = np.timedelta64(1, "D")
ZONE = re.compile(r"(?:(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})|(?<=[AP]M)) ?(?![AP]M)[-+A-Z].*")
OFFSET = re.compile(r"[+-]\d\d(:?)\d\d$")
TOKEN = re.compile(r"[QWM]\d+|\d+|[A-Za-z]+|.")
# The ways to write each field of a time. %q is the quarter, and %L the milliseconds.
FIELDS = (
    *("%Y %y %Y%m%d %Y%m %G %G%V", "%m %-m %b %B M%m", "%d %-d", "Q%q", "W%V", "%a %A"),
    *("%H %-H %I %-I", "%M", "%S", "%L %f", "%p"),
)


@dataclass(frozen=True)
class Clock:
    """The time of each row."""

    name: str
    step: Spacing
    ticks: Array  # rising, in the step's unit
    given: NDArray[Any]  # the rows that the source has; the others fill gaps
    cells: Cells  # of those rows
    local: NDArray[Any]  # their dates, as on the wall; empty where the times are numbers
    date_order: str | None = None  # if the dates depend on it
    zone: str | float | None = None  # its name, or the latest offset in seconds; ticks count UTC
    stored_style: dict[str, Any] | None = None
    uneven: bool = False  # whether its gaps are ignored, as the nights are between opening hours

    @classmethod
    def restored(cls, step: Spacing, ticks: Array, style: dict[str, Any] | None) -> Self:
        """From what a stored winner keeps of a clock."""
        style = style or {}
        nothing = np.empty(0, int), pa.array([], pa.string()), np.empty(0, "datetime64[us]")
        return cls("time", step, ticks, *nothing, None, style.get("zone"), style)

    @cached_property
    def style(self) -> dict[str, Any]:
        """How to date and write further rows, in a form that JSON can hold."""
        if not len(self.local):
            return self.stored_style or ({"zone": self.zone} if self.zone else {})
        sample = np.unique(np.linspace(0, len(self.local) - 1, 30).astype(int))
        texts, dates = as_text(self.cells.take(sample)).to_pylist(), self.local[sample]
        days, recent = dates.astype("datetime64[D]"), self.local[-13:]
        shifts = recent - self.step.start(self.ticks[self.given[-13:]])
        # The 30th is cut short in February.
        short = self.step.unit == "month" and pd.Timestamp(recent[-1]).is_month_end
        return {
            "form": _form(texts, dates.tolist(), self.date_order == "dmy"),
            "zone": self.zone,
            "offsets": bool(OFFSET.search(texts[-1]) and ":" in texts[-1]),
            "shift": (shifts.max() if short else shifts[-1]).item().total_seconds(),
            "at_ends": bool(((days + DAY).astype("datetime64[M]") > days).all()),
        } | (calendar_of(self.local, self.step, self.uneven) if self._ends_given else {})

    @property
    def _ends_given(self) -> bool:
        return bool(self.given[-1] == len(self.ticks) - 1)

    def ticks_to(self, ahead: int = 0) -> Array:
        """The ticks of the rows, and of `ahead` further ones."""
        later = self.ticks[-1] + self.step.step * np.arange(1, ahead + 1)
        if ahead and (times := next_times(self.style, ahead)) is not None:
            times = self._localised(times) if self.zone and self.step.unit == "second" else times
            instants = times.tz_convert(None) if times.tz else times
            later = ticks_of(Stamps(instants.to_numpy("datetime64[us]"), None), self.step.unit)
        elif self.step.unit == "number" and self.zone:  # seconds since 1970, a whole day apart
            last = pd.Timestamp(self.ticks[-1], unit="s", tz=self.zone).tz_localize(None)
            times = self._localised(last + pd.to_timedelta(later - self.ticks[-1], "s"))
            later = times.as_unit("s").asi8
        return np.append(self.ticks, later)

    def moments(self, ahead: int = 0) -> NDArray[Any]:
        """The same as numbers, or as datetime64 on the source's own wall clock."""
        ticks = self.ticks_to(ahead)
        if self.step.unit == "number":
            return ticks
        shift = np.timedelta64(round(self.style.get("shift", 0) * 1e6), "us")
        moments = self.step.start(ticks) + shift
        if self.step.unit == "month":  # on the same day of each month, or on its last
            ends = self.step.start(ticks + 1) - DAY + shift % DAY
            moments = ends if self.style.get("at_ends") else np.minimum(moments, ends)
        elif self.step.unit == "second" and self.zone is not None:
            moments = self._zoned(ticks).tz_localize(None).to_numpy(copy=True)
        if ahead and "offset" in self.style:
            moments[-ahead:] = next_times(self.style, ahead)
        moments[self.given] = self.local
        return moments

    def labels(self, ahead: int = 0) -> list[str]:
        """The same as text in one style: the source's if it can be continued, or else ISO 8601."""
        moments, form = self.moments(ahead), self.style.get("form")
        timed = self.step.unit == "second"
        offsets = self.style.get("offsets", False) or isinstance(self.zone, float)
        if form is None and self.step.unit != "number":
            times = self._zoned(self.ticks_to(ahead)) if offsets and timed else moments
            return pd.DatetimeIndex(times).astype(str).tolist()
        labels, added = np.empty(len(moments), object), np.ones(len(moments), bool)
        labels[self.given], added[self.given] = as_text(self.cells).to_pylist(), False
        later = moments[added].tolist()
        if offsets and isinstance(self.zone, str):
            ticks = self.ticks_to(ahead)[added]
            later = self._zoned(ticks) if timed else self._localised(pd.DatetimeIndex(later))
        labels[added] = [_write(time, form) if form else f"{time:.15g}" for time in later]
        return labels.tolist()

    @property
    def _tzinfo(self) -> Any:
        return timezone(timedelta(seconds=self.zone)) if isinstance(self.zone, float) else self.zone

    def _localised(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        return times.tz_localize(self._tzinfo, np.ones(len(times), bool), "shift_forward")

    def _zoned(self, ticks: Array) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.step.start(ticks), tz="UTC").tz_convert(self._tzinfo)


def _form(texts: Sequence[str], times: Sequence[datetime], day_first: bool) -> str | None:
    """The format that writes the times as those texts, with the last one's zone, if any does."""
    rows = [TOKEN.findall(ZONE.sub("", text)) for text in texts]
    if len(set(map(len, rows))) > 1 or "%" in texts[-1]:
        return None
    fields, form = sorted(FIELDS, key=lambda field: not (day_first and "%d" in field)), ""
    for tokens in zip(*rows, strict=True):
        fitting = (
            (field, way)
            for field in fields
            for way in field.split()
            if all(_write(time, way) == token for time, token in zip(times, tokens, strict=True))
        )
        if found := next(fitting, None):
            fields.remove(found[0])
            form += found[1]
        elif len(set(tokens)) == 1 and re.fullmatch(r"[\W0T]+|at", tokens[0]):
            form += tokens[0]
        else:
            return None
    form = form.replace("H", "I") if "%p" in form else form
    form = form.replace("%Y", "%G") if "%V" in form else form
    return form + "".join(ZONE.findall(texts[-1]))


def _write(time: datetime, form: str) -> str:
    if time.tzinfo:
        offset = time.strftime("%z")
        form = OFFSET.sub(lambda found: offset[:3] + found[1] + offset[3:], form)
    if time.weekday() == 6:  # the first day of a week in US epidemiology
        middle = time + timedelta(days=3)
        week = (middle.timetuple().tm_yday + 6) // 7
        form = form.replace("%G", str(middle.year)).replace("%V", f"{week:02}")
    form = form.replace("%q", str((time.month + 2) // 3))
    return time.strftime(form.replace("%L", f"{time.microsecond // 1000:03}"))
