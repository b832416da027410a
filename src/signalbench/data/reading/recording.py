"""A file's columns as numbers, one row for each step in time, oldest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array
from signalbench.data.reading import numbers, timecolumn
from signalbench.data.reading.clock import Clock, TimeColumn
from signalbench.data.reading.formats import read_table
from signalbench.data.reading.header import is_blank, position
from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.spacing import Spacing
from signalbench.data.reading.table import Table
from signalbench.errors import InputError


@dataclass(frozen=True)
class Recording:
    """What was read from a file."""

    columns: dict[str, Array]  # by the names asked for; NaN is missing
    clock: Clock | None
    notes: tuple[str, ...]  # whatever was decided on the user's behalf

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def stack(self, names: Sequence[str]) -> Array:
        """Those columns side by side: (rows, len(names))."""
        return np.column_stack([np.empty((len(self), 0)), *(self.columns[name] for name in names)])


def read(
    path: Path, names: Sequence[str], options: ReadOptions, step: Spacing | None = None
) -> Recording:
    """Read the named columns. `step` is the spacing of the times, where it is known already."""
    try:
        table = read_table(path, [*names, options.time] if options.time else names, options)
        return _interpret(table, names, options, step)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _interpret(
    table: Table, names: Sequence[str], options: ReadOptions, step: Spacing | None
) -> Recording:
    used = {name: position(table.names, name) for name in names}
    time = _time_position(table, list(used.values()), options)
    notes = table.notes
    if time is None:
        clock, places = None, np.arange(len(table.lines))
        notes += _notes_without_time(table)
    else:
        _drop_empty_rows(table, [time, *used.values()])
        spare = {i: c for i, c in table.columns.items() if i == time or i not in used.values()}
        cells = timecolumn.completed(time, table.names, spare)
        column = TimeColumn(table.names[time], cells, table.lines, table.delimiter, options, step)
        clock, places, remarks = column.place()
        notes += [f"Column {clock.name!r} was taken as the time."] * (not options.time) + remarks
    columns = {}
    for name, index in used.items():
        values, remarks = numbers.parse_numbers(
            name, table.columns[index], table.lines, table.delimiter, options
        )
        notes += remarks + numbers.blank_missing_codes(name, values)
        columns[name] = np.full(places.max() + 1, np.nan)
        columns[name][places] = values
    return Recording(columns, clock, tuple(notes))


def _drop_empty_rows(table: Table, positions: list[int]) -> None:
    """Rows with neither a time nor a value. If one stood for a step, the times will show it."""
    rows = zip(*(table.columns[i] for i in positions), strict=True)
    table.keep_rows([i for i, cells in enumerate(rows) if not all(map(numbers.is_missing, cells))])
    if not table.lines:
        raise InputError("it has no rows under its header")


def _time_position(table: Table, used: list[int], options: ReadOptions) -> int | None:
    if options.time is None:
        spare = {i: cells for i, cells in table.columns.items() if i not in used}
        return timecolumn.find(table.names, spare)
    return position(table.names, options.time) if options.time else None


def _notes_without_time(table: Table) -> list[str]:
    notes = ["There is no time column, so the rows count as even steps, oldest first."]
    rows = zip(table.lines, *table.columns.values(), strict=True)
    if blank := [line for line, *cells in rows if all(map(is_blank, cells))]:
        notes.append(
            f"Blank rows count as missing values: {len(blank)}, the first on line {blank[0]}."
        )
    return notes
