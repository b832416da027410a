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
from signalbench.data.reading.cells import Cells, as_text
from signalbench.data.reading.spacing import Spacing

DAY = np.timedelta64(1, "D")
ZONE = re.compile(r"(?:(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})|(?<=[AP]M)) ?(?![AP]M)[-+A-Z].*")
TOKEN = re.compile(r"[QWM]\d+|\d+|[A-Za-z]+|.")
# The ways to write each field of a time. %q is the quarter, and %L the milliseconds.
FIELDS = (
    *("%Y %y %Y%m%d %Y%m", "%m %-m %b %B M%m", "%d %-d", "Q%q", "W%V", "%a %A"),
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
            return self.stored_style or {}
        sample = np.unique(np.linspace(0, len(self.local) - 1, 30).astype(int))
        texts, dates = as_text(self.cells.take(sample)).to_pylist(), self.local[sample]
        days = dates.astype("datetime64[D]")
        return {
            "form": _form(texts, dates.tolist(), self.date_order == "dmy"),
            "zone": self.zone,
            "shift": (dates[-1] - self.step.start(self.ticks[-1:])[0]).item().total_seconds(),
            "at_ends": bool(((days + DAY).astype("datetime64[M]") > days).all()),
        }

    def ticks_to(self, ahead: int = 0) -> Array:
        """The ticks of the rows, and of `ahead` further ones."""
        return np.append(self.ticks, self.ticks[-1] + self.step.step * np.arange(1, ahead + 1))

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
        moments[self.given] = self.local
        return moments

    def labels(self, ahead: int = 0) -> list[str]:
        """The same as text in one style: the source's if it can be continued, or else ISO 8601."""
        moments, form = self.moments(ahead), self.style.get("form")
        if form is None and self.step.unit != "number":
            offsets = self.step.unit == "second" and isinstance(self.zone, float)
            times = self._zoned(self.ticks_to(ahead)) if offsets else pd.DatetimeIndex(moments)
            return times.astype(str).tolist()
        labels, added = np.empty(len(moments), object), np.ones(len(moments), bool)
        labels[self.given], added[self.given] = as_text(self.cells).to_pylist(), False
        labels[added] = [_write(t, form) if form else f"{t:.15g}" for t in moments[added].tolist()]
        return labels.tolist()

    def _zoned(self, ticks: Array) -> pd.DatetimeIndex:
        zone = timezone(timedelta(seconds=self.zone)) if isinstance(self.zone, float) else self.zone
        return pd.DatetimeIndex(self.step.start(ticks), tz="UTC").tz_convert(zone)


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
    form = form.replace("%q", str((time.month + 2) // 3))
    return time.strftime(form.replace("%L", f"{time.microsecond // 1000:03}"))
