"""From the rows under a header to columns of cells, leaving out what is not data."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise

from signalbench.data.reading import timecolumn
from signalbench.data.reading.header import Cell, Row, is_blank, is_words, position, width
from signalbench.data.reading.options import MOST_ROWS, check_size
from signalbench.errors import InputError

SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)


@dataclass
class Table:
    """The columns that are wanted, and those that might be times, as yet unparsed."""

    names: list[str]  # of all columns
    columns: dict[int, list[Cell]]  # by position
    lines: list[int]
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)

    def keep_rows(self, kept: Sequence[int]) -> None:
        self.lines = [self.lines[i] for i in kept]
        self.columns = {key: [cells[i] for i in kept] for key, cells in self.columns.items()}


def columns_to_keep(names: list[str], sample: Sequence[Row], wanted: Sequence[str]) -> list[int]:
    first = [[cells[i] for _, cells in sample if i < len(cells)] for i in range(len(names))]
    times = [i for i, name in enumerate(names) if timecolumn.is_candidate(name, first[i])]
    return sorted({*(position(names, name) for name in wanted), *times})


def build_table(rows: Iterable[Row], wanted: Sequence[str], delimiter: str = "") -> Table:
    """`rows` starts at the header. An empty line has no cells, unlike a row of blank cells."""
    rows = iter(rows)
    _, header = next(rows)
    names = [f"{c:g}" if isinstance(c, float) else c.strip() for c in header[: width(header)]]
    sample = list(islice(rows, 20))
    table = Table(names, {i: [] for i in columns_to_keep(names, sample, wanted)}, [], delimiter)
    places = [position(names, name) for name in wanted]
    worded = _worded_columns(sample, len(names)) - set(table.columns)
    held: list[Row] = []  # rows without data: what they are depends on whether data follows
    for line, cells in chain(sample, rows):
        if cells and _is_comment(cells, len(names)):
            continue
        if not _has_data(cells, len(names), worded):
            held.append((line, cells))
            continue
        for row in [*_between_data(held, table), (line, cells)]:
            _append(table, row, places)
        held = []
        check_size(len(table.lines), MOST_ROWS, "rows")
    _leave_out([row for row in held if width(row[1])], table, "under the data")
    if not table.lines:
        raise InputError("it has no rows under its header")
    if len(names) == 1:
        _undo_double_spacing(table)
    return table


def _is_comment(cells: list[Cell], count: int) -> bool:
    """A line that starts with #, unless that is a spreadsheet's error value or a row's label."""
    first = cells[0]
    return isinstance(first, str) and (
        first == "#" or first.startswith("# ") or (first.startswith("#") and len(cells) < count)
    )


def _worded_columns(sample: Sequence[Row], count: int) -> set[int]:
    """The columns that hold words beside numbers, such as a site's name or a comment."""
    rows = [cells for _, cells in sample if len(cells) == count and not all(map(_is_text, cells))]
    return {i for i in range(count) if any(timecolumn.is_remark(cells[i]) for cells in rows)}


def _is_text(cell: Cell) -> bool:
    return is_blank(cell) or timecolumn.is_remark(cell)


def _has_data(cells: list[Cell], count: int, worded: set[int]) -> bool:
    if count == 1:
        return cells == [""] or width(cells) > 0  # the former was written as "", on purpose
    if not width(cells) or (isinstance(cells[0], str) and SUMMARY.match(cells[0])):
        return False
    if not all(map(_is_text, cells)):
        return True
    # Words where words belong leave a row whose values are missing.
    return len(cells) > 1 and all(i in worded or is_blank(cell) for i, cell in enumerate(cells))


def _between_data(held: list[Row], table: Table) -> list[Row]:
    """Those of the held rows that stand for a step in time."""
    if not table.lines:
        _leave_out([row for row in held if width(row[1])], table, "between header and data")
        held = [row for row in held if not width(row[1])]
    for line, cells in held:
        if width(cells):
            raise InputError(f"line {line}: {_first_text(cells)!r} is text among the data")
    return [row for row in held if len(table.names) == 1 or len(row[1]) > 1]


def _leave_out(rows: list[Row], table: Table, where: str) -> None:
    for line, cells in rows[:5]:
        table.notes.append(f"Line {line}, {where}, was left out: {_first_text(cells)!r}.")
    if len(rows) > 5:
        raise InputError(f"line {rows[0][0]}: {_first_text(rows[0][1])!r} is text, not data")


def _first_text(cells: list[Cell]) -> str:
    return next(str(cell).strip()[:60] for cell in cells if not is_blank(cell))


def _append(table: Table, row: Row, places: list[int]) -> None:
    line, cells = row
    count = len(table.names)
    if table.delimiter and len(cells) != count and width(cells):
        # Only empty cells at the end may be absent, and only where no value can have moved.
        lone_time = len(cells) == 1 and 0 not in places and not is_words(cells[0])
        unused_end = len(cells) > max(places) and table.delimiter != " "
        if width(cells) > count or not (unused_end or lone_time):
            raise InputError(
                f"line {line} has {len(cells)} cells and the header has {count}; "
                "look for a lost or extra delimiter, such as a decimal comma without quotes"
            )
    table.lines.append(line)
    for i, column in table.columns.items():
        column.append(cells[i] if i < len(cells) else "")


def _undo_double_spacing(table: Table) -> None:
    """In a single column, a blank line is a missing value, unless one follows every value."""
    filled = [i for i, cell in enumerate(table.columns[0]) if not is_blank(cell)]
    apart = [after - before for before, after in pairwise(filled)]
    if 2 * apart.count(2) > max(len(apart), 4) and not any(count % 2 for count in apart):
        table.keep_rows(range(filled[0] % 2, len(table.lines), 2))
        table.notes.append("Every other line is blank, which was read as double spacing.")
