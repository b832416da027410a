"""The cells under a header, as every source hands them over."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from signalbench.data.reading.cells import Cells, Mask, as_text
from signalbench.data.reading.header import width
from signalbench.errors import InputError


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
    notes: list[str] = field(default_factory=list)

    def select(self, kept: Mask) -> Self:
        if kept.all():
            return self
        columns = [cells.filter(kept) for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[kept], widths=self.widths[kept])

    def first_text(self, row: int) -> str:
        texts = (as_text(cells[row : row + 1])[0].as_py() for cells in self.columns)
        return next(filter(None, texts), "")[:60]

    def refusal(self, rows: Iterable[int], column: str, cause: str) -> InputError:
        lines = [str(self.lines[row]) for row in sorted(rows)]
        word = self.line_word if len(lines) == 1 else f"{self.line_word}s"
        return InputError(f"{word} {' and '.join(lines)}, column {column!r}: {cause}")


def tabulate(header: list[str], rows: Iterator[list[str]]) -> Table:
    """From rows of any length. Lines are counted from 0, and blank cells past the header's go."""
    names = [name.strip() for name in header[: width(header)]]
    batches = iter(lambda: list(islice(rows, 500)), [])  # few lists live, so few are collected
    kind = pa.list_(pa.string())
    grid = pa.chunked_array([pa.array(batch, kind) for batch in batches], kind).combine_chunks()
    cells, offsets = pc.utf8_trim_whitespace(grid.values), np.asarray(grid.offsets)
    starts, widths = offsets[:-1], np.diff(offsets)
    columns = [
        cells.take(pa.array(starts + i, mask=widths <= i)).fill_null("") for i in range(len(names))
    ]
    filled = np.cumsum(np.append(False, np.asarray(pc.binary_length(cells)) > 0), dtype=np.int32)
    inside = np.minimum(widths, len(names))
    spills = filled[offsets[1:]] > filled[starts + inside]
    return Table(names, columns, np.arange(len(grid)), np.where(spills, widths, inside))
