"""The cells under a header, as every source hands them over."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from signalbench.data.reading.cells import Cells, Mask, as_text
from signalbench.data.reading.header import width
from signalbench.errors import InputError

T = TypeVar("T")

SPACES = " \t\r\n\u00a0\u200b\u2009\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Table:
    """Columns of cells, as yet unparsed."""

    names: list[str]
    columns: list[Cells]
    lines: NDArray[Any]
    widths: NDArray[Any]  # how many cells each line had; none, if it was empty
    delimiter: str = ""
    line_word: str = "line"  # what messages call one
    index_levels: int = 0  # how many of the first columns were a frame's index
    positions: Sequence[int] = ()  # in a line, of the columns and then of its end; or all were read
    notes: list[str] = field(default_factory=list)
    conversions: dict[Any, Any] = field(default_factory=dict)

    def plain(self, index: int, convert: Callable[[Cells], T]) -> T:
        """A column's conversion, made once. Trying one is far quicker than matching the cells."""
        if (index, convert) not in self.conversions:
            self.conversions[index, convert] = convert(self.columns[index])
        return cast(T, self.conversions[index, convert])

    def position(self, index: int) -> int:
        """Where a column is in its line. That of -1 is the header's width."""
        return (self.positions or range(len(self.names) + 1))[index]

    def select(self, kept: Mask) -> Self:
        if kept.all():
            return self
        columns = [cells.filter(kept) for cells in self.columns]
        lines, widths = self.lines[kept], self.widths[kept]
        return replace(self, columns=columns, lines=lines, widths=widths, conversions={})

    def first_text(self, row: int) -> str:
        texts = (as_text(cells[row : row + 1])[0].as_py() for cells in self.columns)
        return next(filter(None, texts), "")[:60]

    def refusal(self, rows: Iterable[int], column: str, cause: str) -> InputError:
        lines = [str(self.lines[row]) for row in sorted(rows)]
        word = self.line_word if len(lines) == 1 else f"{self.line_word}s"
        return InputError(f"{word} {' and '.join(lines)}, column {column!r}: {cause}")


def grid_of(rows: Iterator[list[str]]) -> Any:
    """Rows of any length as an Arrow array of lists, with their cells trimmed."""
    batches = iter(lambda: list(islice(rows, 500)), [])  # few lists live, so few are collected
    kind = pa.list_(pa.string())
    grid = pa.chunked_array([pa.array(batch, kind) for batch in batches], kind).combine_chunks()
    return pa.ListArray.from_arrays(grid.offsets, pc.utf8_trim(grid.values, SPACES))


def tabulate(header: list[str], grid: Any, lines: NDArray[Any], kept: Sequence[int] = ()) -> Table:
    """The `kept` columns, or all. Absent cells become blank; blanks past the header are dropped."""
    count, starts = width(header), np.asarray(grid.offsets)[:-1]
    kept = kept or range(count)
    widths = np.array(pc.list_value_length(grid).fill_null(0))
    columns = [grid.values.take(pa.array(starts + i, mask=widths <= i)) for i in kept]
    columns = [cells.fill_null("") if cells.null_count else cells for cells in columns]
    if (wide := widths > count).any():
        filled = np.cumsum(np.append(0, np.asarray(pc.binary_length(grid.values))))
        spills = filled[(starts + widths)[wide]] > filled[starts[wide] + count]
        widths[wide] = np.where(spills, widths[wide], count)
    names = [header[i].strip() for i in kept]
    return Table(names, columns, lines, widths, positions=[*kept, count])
