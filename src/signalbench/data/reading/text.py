"""From delimited text to a table."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signalbench.data.reading.cells import matches
from signalbench.data.reading.header import SEARCHED_LINES, find_headers, width
from signalbench.data.reading.needed import needed_cells
from signalbench.data.reading.options import MOST_CELLS, MOST_FILE_COLUMNS, MOST_ROWS, check_size
from signalbench.data.reading.table import SPACES, Table, grid_of, tabulate
from signalbench.errors import InputError

# The first is in no text, so that a single column keeps its decimal commas.
DELIMITERS = ("\x1f", "\t", ";", ",", "|", " ")
SEARCHED_CHARACTERS = 500_000  # a header starts within so many
BLOCK = 2**18  # bytes searched at once, so that they stay in the cache
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_text(text: str, wanted: Sequence[str]) -> Table:
    first = islice(LINE.finditer(text), SEARCHED_LINES)
    head = [match[0] for match in takewhile(lambda line: line.start() < SEARCHED_CHARACTERS, first)]
    widest = max((line.count(mark) for line in head for mark in DELIMITERS[:-1]), default=0)
    check_size(widest + 1, MOST_FILE_COLUMNS, "columns")
    records = {delimiter: list(_first_records(head, delimiter)) for delimiter in DELIMITERS}
    views = {delimiter: [cells for _, cells in found] for delimiter, found in records.items()}
    headers = find_headers(views, wanted)
    # Spaces also occur inside names, so they separate only where nothing else does.
    delimiter = next((d for d in headers if d != " "), " ")
    skipped, header = records[delimiter][headers[delimiter]]
    header = header[1:] if delimiter == " " and header[0] == "#" else header
    kept = needed_cells(header, wanted, views[delimiter][headers[delimiter] + 1 :][:40:8])
    if delimiter != " " and len(text) > MOST_CELLS:
        check_size(text.count(delimiter), MOST_CELLS, "cells")
    content, start = text.encode(), len("".join(head[:skipped]).encode())
    simple = delimiter != " " and not any(line.endswith("\r") for line in head)
    if simple and (grid := _split(content, start, delimiter)) is not None:
        lines, notes = np.arange(len(grid)), []
    else:
        grid, lines = _parse(content[start:], delimiter, skipped)
        notes = _swallowed(grid, lines + skipped + 1, delimiter, width(header))
    table = tabulate(header, grid, lines + skipped + 1, kept)
    return replace(table, delimiter=delimiter, notes=notes)


def _swallowed(grid: Any, lines: Any, delimiter: str, count: int) -> list[str]:
    """Two stray quotes make one cell of the rows between them. Plain cases of that are refused."""
    notes = []
    for index in np.flatnonzero(np.asarray(pc.match_substring(grid.values, "\n"))):
        parts = grid.values[index].as_py().split("\n")
        if sum(part.count(delimiter) for part in parts) >= (len(parts) - 1) * (count - 1):
            line = lines[np.searchsorted(grid.offsets, index, side="right") - 1]
            cause = f"a quote joins lines {line} to {line + len(parts) - 1} into one row"
            if count > 1 and {part.count(delimiter) for part in parts[1:-1]} == {count - 1}:
                raise InputError(f"{cause}, though they look like rows; remove the stray quotes")
            notes.append(f"In the file, {cause}; if they are rows, remove the quotes.")
    return notes[:3]


def _first_records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its last line. A quote that does not close soon is a stray one in a title."""
    end = 0
    while end < len(lines):
        reader, cells, count = _reader(lines[end : end + 4], delimiter), [lines[end]], 1
        with suppress(csv.Error):
            cells, count = next(reader), reader.line_num
        end += count
        yield end, cells


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    trimmed = (line.strip("\r\n ") + "\n" for line in lines)
    return csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)


def _parse(body: bytes, delimiter: str, skipped: int) -> tuple[Any, Any]:
    """The rows, and the line on which each starts, counted from 0."""
    reader, starts = _reader(io.TextIOWrapper(io.BytesIO(body), "utf-8"), delimiter), [0]

    def rows() -> Iterator[list[str]]:
        for cells in reader:
            starts.append(reader.line_num)
            yield cells

    try:
        return grid_of(rows()), np.array(starts[:-1], int)
    except csv.Error as error:
        line = skipped + starts[-1] + 1
        raise InputError(f"line {line}: {error}; look for a stray quote") from None


def _split(content: bytes, start: int, delimiter: str) -> Any:
    """The same rows 20 times as fast, or None if quotes hide a delimiter or a line's end."""
    content = content if content.endswith(b"\n") else content + b"\n"
    body = np.frombuffer(content, np.uint8)[start:]
    blocks = ((at, body[at : at + BLOCK]) for at in range(0, len(body) + 1, BLOCK))
    marks = (at + np.flatnonzero((b == ord(delimiter)) | (b == ord("\n"))) for at, b in blocks)
    ends = np.concatenate([found.astype(np.int32) for found in marks])
    rows = np.append(0, np.flatnonzero(body[ends] == ord("\n")) + 1)
    check_size(len(rows) - SEARCHED_LINES, MOST_ROWS, "rows")
    offsets = pa.py_buffer(np.append(np.int32(0), ends + 1))
    cells = pa.StringArray.from_buffers(len(ends), offsets, pa.py_buffer(body))
    cells = pc.utf8_trim(cells, SPACES + delimiter)
    # An empty line has no cells, unlike one that holds "".
    empty = (np.diff(rows) == 1) & (np.asarray(pc.binary_length(cells))[rows[:-1]] == 0)
    if content.find(b'"', start) >= 0:
        if not matches(cells, '"[^"]*"|[^"]*').all():
            return None
        cells = pc.utf8_trim(cells, SPACES + '"')
    return pa.ListArray.from_arrays(rows, cells, mask=pa.array(empty))
