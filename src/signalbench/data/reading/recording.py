"""A source's columns as numbers, one row for each step in time, oldest first."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading import ids, layout, timecolumn
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.header import position
from signalbench.data.reading.numbers import NumberColumn, blank_missing_codes
from signalbench.data.reading.options import MOST_FILLED_VALUES, MOST_ROWS, ReadOptions, check_size
from signalbench.data.reading.spacing import Spacing
from signalbench.data.reading.timeline import Timeline
from signalbench.data.sources import Source, source_of
from signalbench.errors import InputError

FEW_ROWS = 16  # too few to show their own step


@dataclass(frozen=True)
class Recording:
    """What was read of one series."""

    columns: dict[str, Array]  # by the names asked for; NaN is missing
    clock: Clock | None
    notes: tuple[str, ...]  # whatever was decided on the user's behalf
    lines: NDArray[Any]  # where each row is in the source, from 1; 0 for a row that fills a gap
    line_word: str  # "line" of a text or sheet, "row" of a frame
    time_columns: tuple[str, ...]  # those that the times are from, apart from a frame's index

    def __len__(self) -> int:
        return len(self.lines)

    def stack(self, names: Sequence[str]) -> Array:
        """Those columns side by side: (rows, len(names))."""
        return np.column_stack([np.empty((len(self), 0)), *(self.columns[name] for name in names)])

    def place(self, row: int) -> str:
        """Where the user finds a row, such as "line 57"."""
        return f"{self.line_word} {self.lines[row]}" if self.lines[row] else "a gap"


def read(
    data: Source | Path, names: Sequence[str], options: ReadOptions, step: Spacing | None = None
) -> Recording:
    """The named columns of one series. `step` is the spacing of its times, if that is known."""
    source = source_of(data)
    with _about(source):
        reader = _Reader(source, names, options)
        if len(reader.series) > 1:
            raise InputError(f"it holds {len(reader.series)} series, where one is needed")
        return reader.recording(next(iter(reader.series)), step)


def read_each(
    data: Source | Path,
    names: Sequence[str],
    options: ReadOptions,
    steps: Mapping[str, Spacing | None] | None = None,
) -> dict[str, Recording | InputError]:
    """By `options.id`, in order of appearance: each series, or why it cannot be read."""
    source = source_of(data)
    with _about(source):
        reader = _Reader(source, names, options)
    found: dict[str, Recording | InputError] = {}
    for key in reader.series:
        try:
            found[key] = reader.recording(key, steps.get(key) if steps else None)
        except InputError as error:
            found[key] = error
        if reader.filled > MOST_FILLED_VALUES:
            raise InputError(
                f"{source.name}: filling its gaps is past the limit of {MOST_FILLED_VALUES:,} "
                f"values by series {key!r}; look for a time that is far from the others"
            )
    return found


@contextmanager
def _about(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        raise InputError(f"{source.name}: {getattr(error, 'strerror', None) or error}") from None


class _Reader:
    """Does once whatever can be done for all the series of a source."""

    def __init__(self, source: Source, names: Sequence[str], options: ReadOptions) -> None:
        table = source.table(
            [*names, *([options.time] if options.time else []), *options.ids], options
        )
        used = [position(table.names, name) for name in names]
        keys = [position(table.names, name) for name in options.ids]
        spare = [i for i in range(len(table.names)) if i not in (*used, *keys)]
        valued = layout.has_figure(table, used)
        time = position(table.names, options.time) if options.time else None
        if options.time is None and len(valued):
            sample = table.select(valued) if valued.any() else table
            time = timecolumn.find(sample, spare, bool(keys))
        table = layout.data_rows(table, used, valued, time, options)
        check_size(len(table.lines), MOST_ROWS, "rows")
        self.timeline = None if time is None else Timeline(table, time, options)
        if not keys and options.time is not False:
            times = self.timeline.parsed if self.timeline else None
            ids.refuse_several(table, [i for i in spare if i != time], times, options)
        self.notes = table.notes
        if time is None or (not options.time and not keys and timecolumn.only_cycles(table, time)):
            self.timeline = None
            self.notes.insert(
                0, "There is no time column, so the rows count as even steps, oldest first."
            )
        elif not options.time:
            self.notes.append(f"Column {table.names[time]!r} was taken as the time.")
        self.table, self.options = table, options
        self.columns = [
            NumberColumn(table, name, i, options) for name, i in zip(names, used, strict=True)
        ]
        whole = np.arange(len(table.lines))
        self.series = ids.rows_by_id([table.columns[i] for i in keys]) if keys else {"": whole}
        self.notes += ids.lookalikes(list(self.series))
        self._ends: dict[Spacing, float] = {}
        self.filled = 0  # how many values have been added for gaps

    def recording(self, key: str, step: Spacing | None) -> Recording:
        rows, table = self.series[key], self.table
        if self.options.id and not key:
            raise table.refusal(
                rows[:1], "/".join(self.options.ids), "the id is missing; fill it in"
            )
        clock, given, notes = None, np.arange(len(rows)), list[str]()
        if self.timeline:
            clock, rows, notes = self._placed(self.timeline, rows, step)
            given = clock.given
        lines = np.zeros(len(clock.ticks) if clock else len(rows), int)
        self.filled += (len(lines) - len(rows)) * len(self.columns)
        lines[given] = table.lines[rows]
        columns = {column.name: np.full(len(lines), np.nan) for column in self.columns}
        for name in self.options.zero_in_gaps(list(columns)):
            if clock:
                columns[name][(lines == 0) & (clock.ticks <= self._end(clock.step))] = 0
        for column in self.columns:
            values = columns[column.name]
            values[given] = column.take(rows)
            notes += column.notes
            if not self.options.keep_codes:
                notes += blank_missing_codes(
                    column.name, values, lambda row: f"{table.line_word} {lines[row]}"
                )
            if not clock and _ends_with_total(values):
                cause = "the value is the sum of those above it; remove the total"
                raise table.refusal(rows[-1:], column.name, cause)
        timed = self.timeline.positions if self.timeline else []
        names = tuple(table.names[i] for i in timed if i >= table.index_levels)
        return Recording(columns, clock, (*self.notes, *notes), lines, table.line_word, names)

    def _placed(
        self, timeline: Timeline, rows: NDArray[Any], step: Spacing | None
    ) -> tuple[Clock, NDArray[Any], list[str]]:
        """A series with few rows of its own, or with none for its zeros, keeps the file's time."""
        if self.options.gaps == "zero" and (step := step or self._usual_step):
            return timeline.place(rows, step, self._end(step))
        if not step and len(rows) < FEW_ROWS and len(self.series) > 1:
            with suppress(InputError):
                return timeline.place(rows, self._usual_step)
        return timeline.place(rows, step)

    @cached_property
    def _usual_step(self) -> Spacing | None:
        assert self.timeline
        sparse, longest = self.options.gaps == "zero", max(self.series.values(), key=len)
        return self.timeline.extent(np.arange(len(self.table.lines)) if sparse else longest)[0]

    def _end(self, step: Spacing) -> float:
        """The tick of the last value in any series, up to which an absent row means zero."""
        assert self.timeline
        if step not in self._ends:
            zeros = self.options.zero_in_gaps([column.name for column in self.columns])
            valued = [np.isfinite(one.values) for one in self.columns if one.name in zeros]
            self._ends[step] = self.timeline.extent(np.flatnonzero(np.any(valued, 0)), step)[1]
        return self._ends[step]


def _ends_with_total(values: Array) -> bool:
    above = np.nan_to_num(values[:-1])
    return bool(values[-1] > 4 * above.max(initial=0) > 0 and np.isclose(values[-1], above.sum()))
