"""Putting rows on an even clock, oldest first, or saying why they do not fit one."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading import dates, timecolumn
from signalbench.data.reading.calendars import DAY, zone_of
from signalbench.data.reading.cells import as_text, is_missing
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.dates import Stamps
from signalbench.data.reading.numbers import NumberColumn
from signalbench.data.reading.options import MOST_ROWS, NO_TIME, ReadOptions, check_size, option
from signalbench.data.reading.spacing import Spacing, finest, spacing_of, ticks_of, unit_of
from signalbench.data.reading.table import Table
from signalbench.errors import InputError

Rows = NDArray[np.intp]  # of the table

LONGEST_HOLIDAY = 4  # in working days
AS_THEY_STAND = f"if the rows are one series in even steps, oldest first, use {NO_TIME}"
CLOCKS_WENT_BACK = f"if clocks went back, use {option('timezone', 'Area/City')}"


class Timeline:
    """A table's column of times, parsed once for all the series in it."""

    def __init__(self, table: Table, index: int, options: ReadOptions) -> None:
        self.table, self.name, self.options = table, table.names[index], options
        self.cells, self.positions = timecolumn.completed(table, index)
        self.dated = timecolumn.is_dated(self.cells)

    def place(
        self, rows: Rows, expected: Spacing | None, end: float = -np.inf
    ) -> tuple[Clock, Rows, list[str]]:
        """The clock of a series, its rows in time order, and notes.

        `expected` is a known step. Rows are added up to the tick `end`.
        """
        ticks, spacing, stamps, date_order, zone = self._read(rows, expected)
        notes = [f"Dates were read in the order {date_order}."] if date_order else []
        order = self._order(rows, ticks, spacing, notes)
        rows, ticks = rows[order], ticks[order]
        steps = self._steps(rows, ticks, spacing, notes)
        after = round(max(end - ticks[-1], 0) / spacing.step)
        check_size(int(steps.sum()) + 1 + after, MOST_ROWS, "rows, with its gaps filled")
        given = np.append(0, np.cumsum(steps.astype(int)))
        if given[-1] >= len(given):
            ticks = np.interp(np.arange(given[-1] + 1), given, ticks)
        ticks = np.append(ticks, ticks[-1] + spacing.step * np.arange(1, after + 1))
        whole = len(rows) == len(self.cells) and isinstance(order, slice)
        cells = self.cells if whole else self.cells.take(rows)
        local = stamps.local[order] if stamps else np.empty(0)
        clock = Clock(self.name, spacing, ticks, given, cells, local, date_order, zone)
        return replace(clock, uneven=self.options.gaps == "ignore"), rows, notes

    def extent(self, rows: Rows, expected: Spacing | None = None) -> tuple[Spacing | None, float]:
        """The step among those of the rows whose times can be read, and their last tick."""
        with suppress(InputError):
            if len(rows := rows[~np.isnan(self.parsed[rows])]):
                ticks, spacing, *_ = self._read(rows, expected)
                return spacing, ticks.max()
        return None, -np.inf

    def _read(
        self, rows: Rows, expected: Spacing | None
    ) -> tuple[Array, Spacing, Stamps | None, str | None, str | float | None]:
        """The ticks and their step; and of dates, their stamps, order and zone."""
        unread = rows[np.isnan(self.parsed[rows])]
        if len(unread) and len(missing := unread[is_missing(self.cells.take(unread))]):
            raise self._refusal(missing[:1], "the time is missing; fill it in or remove the row")
        stamps = date_order = zone = None
        if expected.unit == "number" if expected else not self.dated:
            ticks = self._numbers.take(rows)
        elif not self.dated:
            cause = f"{self._text(rows[0])} is a number, where the fitted series had dates"
            raise self._refusal(rows[:1], cause)
        else:
            stamps, date_order, zone = self._stamps(rows)
            unit = expected.unit if expected else unit_of(stamps)
            ticks = ticks_of(stamps, unit)
        spacing = expected or spacing_of(ticks, unit if stamps else "number", self.options.uneven)
        if self.options.gaps == "zero" and not expected:
            spacing = finest(ticks, spacing)
        if not stamps and spacing.step % DAY == 0 and 1e8 < ticks.min() <= ticks.max() < 1e10:
            # Seconds since 1970, which may be local midnights.
            zone = self.options.timezone or zone_of(ticks, (DAY / 2 - ticks) % DAY - DAY / 2)
        return ticks, spacing, stamps, date_order, zone

    @property
    def parsed(self) -> NDArray[Any]:
        """Each row's number, or its date in one of the readings."""
        return next(iter(self._readings.values())).local if self.dated else self._numbers.values

    @cached_property
    def _numbers(self) -> NumberColumn:
        options = self.options.model_copy(update={"missing": ()})
        return NumberColumn(self.table, self.name, self.positions[0], options)

    @cached_property
    def _readings(self) -> dict[str, Stamps]:
        """Those that fit the most rows, by the order of day and month if that plays a part."""
        index, *others = self.positions
        if not others and (plain := self.table.plain(index, dates.plain_times)):
            return {"": plain}
        readings = dates.read_dates(as_text(self.cells))
        if _agree(readings):
            return {"": readings["ymd"]}
        if stated := self.options.date_order:
            return {stated: readings[stated]}
        failures = {order: np.isnat(stamps.local).sum() for order, stamps in readings.items()}
        return {o: readings[o] for o in readings if failures[o] == min(failures.values())}

    def _stamps(self, rows: Rows) -> tuple[Stamps, str | None, str | float | None]:
        """The only reading of the dates that is valid, or else the only one evenly spaced."""
        readings = {order: stamps[rows] for order, stamps in self._readings.items()}
        valid = {order: s for order, s in readings.items() if not np.isnat(s.local).any()}
        if not valid:
            row = rows[np.isnat(next(iter(readings.values())).local).argmax()]
            cause = f"{self._text(row)} is no time, or not written like the others"
            raise self._refusal([row], f"{cause}; write times as in 2024-01-31 14:00")
        if not _agree(valid):
            even = {order: stamps for order, stamps in valid.items() if _is_even(stamps)}
            # A two-digit year comes first so seldom that only even spacing suggests it.
            valid = even or {order: valid[order] for order in valid if order != "ymd"}
        order, stamps = next(iter(valid.items()))
        if not _agree(valid):
            row = rows[np.any([stamps.local != s.local for s in valid.values()], axis=0).argmax()]
            choices = " or ".join([option("date_order", order), *list(valid)[1:]])
            cause = f"day and month could be either way round in {self._text(row)}; use {choices}"
            raise self.table.refusal([row], self.name, cause)
        zone: str | float | None = self.options.timezone
        if stamps.offset is not None:
            offsets = stamps.offset / np.timedelta64(1, "s")
            zone = zone or zone_of(ticks_of(stamps, "second"), offsets)
            zone = zone or float(offsets[stamps.local.argmax()])
        elif name := self.options.timezone:
            stamps = dates.in_zone(stamps, name)
            if len(skipped := rows[np.isnat(stamps.local)]):
                cause = f"clocks in {name} skipped {self._text(skipped[0])}"
                raise self._refusal(skipped[:1], cause)
        return stamps, order if order and len(valid) == 1 else None, zone

    def _order(self, rows: Rows, ticks: Array, spacing: Spacing, notes: list[str]) -> Rows | slice:
        """The order that sorts the rows, unless sorting would hide a fault."""
        keep = self.options.gaps == "keep"
        if (ticks[1:] >= ticks[:-1] if keep else ticks[1:] > ticks[:-1]).all():
            return slice(None)
        order, moves = np.argsort(ticks, kind="stable"), np.sign(np.diff(ticks))
        forward = moves.sum() >= 0
        remedies = [CLOCKS_WENT_BACK] if spacing.unit == "second" else []
        turns = np.flatnonzero(moves == (-1 if forward else 1))
        if forward or len(turns) > len(moves) / 4:  # not for rows that are plainly newest first
            remedies.append(AS_THEY_STAND)
        if self.options.id and not keep:
            remedies.insert(0, "name each further column that tells its series apart with an --id")
        if keep:
            remedies.insert(0, f"name the column of the runs with {option('recording', 'NAME')}")
        multiples = spacing.multiples(ticks[order])
        # Sorting moves a misplaced row or block as a whole, but interleaves two recordings.
        mixes = np.count_nonzero(np.abs(np.diff(order)) != 1) > 3 * len(turns)
        doubtful = not self.dated and self.options.time is None and np.isnan(multiples).any()
        if len(turns) and (doubtful or (mixes and not (self.dated and (multiples == 1).all()))):
            pair = rows[turns[0] : turns[0] + 2]
            if not mixes:
                remedies.append(f"to sort the rows by it, use {option('time', self.name)}")
            cause = f"the time turns back from {self._text(pair[0])} to {self._text(pair[1])}"
            remedy = ", or ".join(["keep one recording in each file", *remedies])
            raise self.table.refusal(pair, self.name, f"{cause}; {remedy}")
        if not keep and len(repeats := np.flatnonzero(np.diff(ticks[order]) == 0)):
            pair = rows[order[repeats[0] : repeats[0] + 2]]
            remedy = ", or ".join(["keep one row for each time", *remedies])
            cause = f"the time {self._text(pair[0])} is repeated; {remedy}"
            raise self.table.refusal(pair, self.name, cause)
        notes.append(f"The rows were {'out of order' if len(turns) else 'newest first'}; sorted.")
        return order

    def _steps(self, rows: Rows, ticks: Array, spacing: Spacing, notes: list[str]) -> Array:
        """The number of steps from each row to the next, by the rule for gaps."""
        multiples = spacing.multiples(ticks)
        odd = np.flatnonzero(multiples != 1)
        if not len(odd) or self.options.gaps == "keep":
            return np.ones(len(multiples))
        first = f"the first before {self.table.line_word} {self.table.lines[rows[odd[0] + 1]]}."
        holidays = multiples.max() <= LONGEST_HOLIDAY + 1 and 10 * len(odd) <= len(multiples)
        gaps = self.options.gaps
        if gaps == "ignore" or (holidays and skips_holidays(spacing, self.options)):
            count = f"{len(odd)} of the intervals are not {spacing}"
            notes.append(f"Each row counts as one step, although {count}, {first}")
            return np.ones(len(multiples))
        uneven = np.flatnonzero(np.isnan(multiples))
        if gaps in ("missing", "zero") and not len(uneven):
            count = f"{int((multiples - 1).sum())} {gaps} rows"
            notes.append(f"Gaps in the times were filled with {count}, {first}")
            return multiples
        at = uneven[0] if len(uneven) else odd[0]
        remedies = [f"{option('gaps', 'ignore')} to count each row as one step"]
        if not np.isnan(finest(ticks, spacing).multiples(ticks)).any():
            remedies.insert(0, f"{option('gaps', 'zero')} if no row means none, as of sales")
        if not len(uneven):
            remedies.insert(0, f"{option('gaps', 'missing')} to treat the gap as missing values")
        if spacing.unit == "second" and spacing.step * (multiples[at] - 1) == 3600:
            remedies.append(f"{option('timezone', 'Area/City')} if clocks went forward")
        fault = "an uneven gap" if len(uneven) else f"a gap of {multiples[at]:.0f} steps"
        cause = (
            f"there is {fault} from {self._text(rows[at])} to {self._text(rows[at + 1])}, where "
            f"the usual step is {spacing}; use {', or '.join(remedies)}"
        )
        if rows[0] < rows[-1]:
            raise self._refusal(rows[at : at + 2], cause)
        raise self.table.refusal(rows[at : at + 2], self.name, cause)

    def _text(self, row: int) -> str:
        return repr(as_text(self.cells[row : row + 1])[0].as_py()[:60])

    def _refusal(self, rows: Iterable[Any], cause: str) -> InputError:
        if self.options.time is None:
            cause += f". If this column is not the time, name another, or {AS_THEY_STAND}"
        return self.table.refusal(rows, self.name, cause)


def skips_holidays(spacing: Spacing, options: ReadOptions) -> bool:
    """Whether a few absent working days count as no steps, without being asked."""
    return spacing.unit == "working day" and options.gaps == "refuse" and options.time is None


def _agree(readings: dict[str, Stamps]) -> bool:
    first, *others = readings.values()
    return all(np.array_equal(first.local, other.local, equal_nan=True) for other in others)


def _is_even(stamps: Stamps) -> bool:
    unit = unit_of(stamps)
    ticks = ticks_of(stamps, unit)
    rising = ticks if ticks[0] <= ticks[-1] else ticks[::-1]
    return bool((spacing_of(ticks, unit).multiples(rising) == 1).all())
