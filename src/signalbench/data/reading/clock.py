"""Putting rows on an even clock, oldest first, or saying why they do not fit one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading import dates, numbers
from signalbench.data.reading.dates import Stamps
from signalbench.data.reading.header import Cell
from signalbench.data.reading.options import MOST_ROWS, NO_TIME, ReadOptions, check_size, option
from signalbench.data.reading.spacing import Spacing, Unit, spacing_of, ticks_of, unit_of
from signalbench.data.reading.timecolumn import as_text
from signalbench.errors import InputError

# 20240131, 202401 and 01.2024 are dates, though they look like numbers.
DIGIT_DATE = re.compile(r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d)?|[01]\d\.(19|20)\d\d")
LONGEST_HOLIDAY = 4  # in working days


@dataclass(frozen=True)
class Clock:
    """The time of each row."""

    name: str
    step: Spacing
    ticks: Array  # rising, in the step's unit
    texts: list[str]  # as in the file; empty for a row that fills a gap
    date_order: str | None  # if the dates depend on it
    zone: tzinfo | None  # the stated one, or the latest offset in the file; seconds then count UTC

    def labels(self, ahead: int = 0) -> list[str]:
        """Each row's time as text, and that of `ahead` further rows."""
        ticks = [*self.ticks, *(self.ticks[-1] + self.step.step * np.arange(1, ahead + 1))]
        return [
            text or self._label(tick)
            for text, tick in zip(self.texts + [""] * ahead, ticks, strict=True)
        ]

    def _label(self, tick: float) -> str:
        """On the same clock as the file's own times, and with an offset if they have one."""
        if self.zone is None or self.step.unit != "second":
            return self.step.label(tick)
        time = datetime.fromtimestamp(tick, self.zone)
        return str(time.replace(tzinfo=None) if isinstance(self.zone, ZoneInfo) else time)


@dataclass(frozen=True)
class TimeColumn:
    """A column of times as the file has it, and how to read it."""

    name: str
    cells: Sequence[Cell]
    lines: Sequence[int]
    delimiter: str
    options: ReadOptions
    expected: Spacing | None = None  # known from earlier rows of the same series

    def place(self) -> tuple[Clock, NDArray[np.intp], list[str]]:
        """The clock, the place on it of each row of the file, and notes."""
        ticks, unit, date_order, zone = self._read()
        order = np.argsort(ticks, kind="stable")
        spacing = self.expected or spacing_of(ticks, unit)
        notes = [f"Dates were read in the order {date_order}."] if date_order else []
        if (np.diff(order) != 1).any():
            reverse = (np.diff(order) == -1).all()
            notes.append(f"The rows were {'newest first' if reverse else 'out of order'}; sorted.")
        self._refuse_repeats(ticks, order, unit)
        steps = self._steps(spacing.multiples(ticks[order]), order, spacing, notes)
        check_size(int(steps.sum()) + 1, MOST_ROWS, "rows, with its gaps filled")
        places = np.empty(len(ticks), dtype=np.intp)
        places[order] = np.concatenate([[0], np.cumsum(steps)])
        every = np.arange(places.max() + 1)
        texts = [""] * len(every)
        for place, cell in zip(places, self.cells, strict=True):
            texts[place] = str(cell).strip() if unit == "second" else as_text(cell)
        filled = np.interp(every, places[order], ticks[order])
        return Clock(self.name, spacing, filled, texts, date_order, zone), places, notes

    def _read(self) -> tuple[Array, Unit, str | None, tzinfo | None]:
        texts = [as_text(cell) for cell in self.cells]
        for i, text in enumerate(texts):
            if numbers.is_missing(text):
                raise self._refusal([i], "the time is missing; fill it in or remove the row")
        counted = numbers.is_number(texts[0]) and not all(map(DIGIT_DATE.fullmatch, texts))
        if self.expected and self.expected.unit == "number":
            counted = True
        elif self.expected and counted:
            raise self._refusal([0], f"{texts[0]!r} is a number, where the fitted series had dates")
        if counted:
            options = self.options.model_copy(update={"missing": ()})
            ticks, _ = numbers.parse_numbers(
                self.name, self.cells, self.lines, self.delimiter, options
            )
            return ticks, "number", None, None
        stamps, date_order = self._choose(dates.read_dates(texts))
        zone: tzinfo | None = None
        if stamps.offset is not None:
            zone = timezone(stamps.offset[stamps.local.argmax()].item())
        elif self.options.timezone:
            zone = ZoneInfo(self.options.timezone)
            stamps = dates.in_zone(stamps, self.options.timezone)
            for i in np.flatnonzero(np.isnat(stamps.local))[:1]:
                raise self._refusal([i], f"clocks in {self.options.timezone} skipped {texts[i]!r}")
        unit = self.expected.unit if self.expected else unit_of(stamps)
        return ticks_of(stamps, unit), unit, date_order, zone

    def _choose(self, readings: dict[str, Stamps]) -> tuple[Stamps, str | None]:
        """The only reading of the dates that is valid, or else the only one evenly spaced."""
        first, *others = readings.values()
        plain = all(np.array_equal(first.local, other.local) for other in others)
        if stated := self.options.date_order:
            readings = {stated: readings[stated]}
        valid = {order: s for order, s in readings.items() if not np.isnat(s.local).any()}
        if not valid:
            failures = min((np.isnat(stamps.local) for stamps in readings.values()), key=np.sum)
            i = int(failures.argmax())
            cause = f"{as_text(self.cells[i])[:60]!r} is no time, or not written like the others"
            raise self._refusal([i], f"{cause}; write times as in 2024-01-31 14:00")
        if not _agree(valid):
            even = {order: stamps for order, stamps in valid.items() if _is_even(stamps)}
            # A two-digit year comes first so seldom that only even spacing suggests it.
            valid = even or {order: valid[order] for order in valid if order != "ymd"}
        order, stamps = next(iter(valid.items()))
        if not _agree(valid):
            i = int(np.any([stamps.local != s.local for s in valid.values()], axis=0).argmax())
            choices = " or ".join([option("date_order", order), *list(valid)[1:]])
            cause = f"day and month could be either way round in {as_text(self.cells[i])!r}"
            raise self._refusal([i], f"{cause}; use {choices}")
        return stamps, None if plain or len(valid) > 1 else order

    def _refuse_repeats(self, ticks: Array, order: NDArray[np.intp], unit: Unit) -> None:
        for at in np.flatnonzero(np.diff(ticks[order]) == 0)[:1]:
            remedy = "keep one row for each time"
            if unit == "second":
                remedy += f", or if clocks went back, use {option('timezone', 'Area/City')}"
            repeated = as_text(self.cells[order[at]])
            raise self._refusal(order[at : at + 2], f"the time {repeated!r} is repeated; {remedy}")

    def _steps(
        self, multiples: Array, order: NDArray[np.intp], spacing: Spacing, notes: list[str]
    ) -> NDArray[Any]:
        """The number of steps from each row to the next, by the rule for gaps."""
        odd = np.flatnonzero(multiples != 1)
        if not len(odd):
            return multiples
        holidays = multiples.max() <= LONGEST_HOLIDAY + 1 and 10 * len(odd) <= len(multiples)
        trading = spacing.unit == "working day" and holidays
        gaps = self.options.gaps
        if gaps == "ignore" or (gaps == "refuse" and trading and self.options.time is None):
            notes.append(
                f"Each row counts as one step, although {len(odd)} of the intervals are not "
                f"{spacing}, the first before line {self.lines[order[odd[0] + 1]]}."
            )
            return np.ones(len(multiples))
        uneven = np.flatnonzero(np.isnan(multiples))
        if gaps == "missing" and not len(uneven):
            notes.append(
                f"Gaps in the times were filled with {int((multiples - 1).sum())} missing rows, "
                f"the first before line {self.lines[order[odd[0] + 1]]}."
            )
            return multiples
        at = uneven[0] if len(uneven) else odd[0]
        before, after = (as_text(self.cells[i]) for i in order[at : at + 2])
        remedies = [f"{option('gaps', 'ignore')} to count each row as one step"]
        if not len(uneven):
            remedies.insert(0, f"{option('gaps', 'missing')} to treat the gap as missing values")
        if spacing.unit == "second" and spacing.step * (multiples[at] - 1) == 3600:
            remedies.append(f"{option('timezone', 'Area/City')} if clocks went forward")
        fault = "an uneven gap" if len(uneven) else f"a gap of {multiples[at]:.0f} steps"
        raise self._refusal(
            order[at : at + 2],
            f"there is {fault} from {before!r} to {after!r}, where the usual step is {spacing}; "
            f"use {', or '.join(remedies)}",
        )

    def _refusal(self, rows: Any, cause: str) -> InputError:
        lines = " and ".join(str(line) for line in sorted(self.lines[i] for i in rows))
        if self.options.time is None:
            cause += f". If this column is not the time, name another or use {NO_TIME}"
        return InputError(f"line{'s' * (len(rows) > 1)} {lines}, column {self.name!r}: {cause}")


def _agree(readings: dict[str, Stamps]) -> bool:
    first, *others = readings.values()
    return all(np.array_equal(first.local, other.local) for other in others)


def _is_even(stamps: Stamps) -> bool:
    unit = unit_of(stamps)
    ticks = ticks_of(stamps, unit)
    rising = ticks if ticks[0] <= ticks[-1] else ticks[::-1]
    return bool((spacing_of(ticks, unit).multiples(rising) == 1).all())
