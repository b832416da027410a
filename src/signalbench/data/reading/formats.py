"""From delimited text, workbooks, Parquet files and data frames to tables."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from signalbench.data.reading.cells import Cells
from signalbench.data.reading.header import SEARCHED_LINES, find_headers, plain, width
from signalbench.data.reading.needed import needed_cells, needed_columns
from signalbench.data.reading.options import MOST_BYTES, MOST_ROWS, ReadOptions, check_size, option
from signalbench.data.reading.table import SPACES, Table, grid_of, tabulate
from signalbench.data.reading.text import read_text
from signalbench.errors import InputError, unknown

OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".gz", ".zip")
# A file of numbers has too few letters to be judged as language, so the detector is shown next to
# none of it, and takes the first of these in which all the bytes are valid.
DETECTION: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"],
    **{"steps": 1, "chunk_size": 1, "threshold": np.inf},
}
ENCODE = f"name its encoding, as in {option('encoding', 'cp1251')}"


def read_file(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    if not path.is_file():
        raise InputError("it is not a file" if path.exists() else "there is no such file")
    check_size(path.stat().st_size, MOST_BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(f"{suffix} files are not read; save it as CSV, xlsx or Parquet")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, wanted)
    if suffix in (".xlsx", ".xlsm"):
        return _read_workbook(path, wanted, options.sheet)
    with path.open("rb") as file:  # a row may take two lines, but none should be split in vain
        blocks = (np.frombuffer(one, np.uint8) for one in iter(lambda: file.read(2**18), b""))
        ends = (max(np.count_nonzero(block == end) for end in b"\n\r") for block in blocks)
        for lines in accumulate(ends):
            check_size(int(lines) // 2, MOST_ROWS, "rows")
    if options.encoding:
        try:
            text = path.read_bytes().decode(options.encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(f"it is not {options.encoding} text ({error}); {ENCODE}") from None
    elif found := charset_normalizer.from_path(path, **DETECTION).best():
        text = str(found)
    else:
        raise InputError(f"it is not UTF-8, UTF-16 or Western European text; {ENCODE}")
    try:
        return read_text(text.removeprefix("\ufeff"), wanted)
    except InputError as error:
        if str(error).isascii() and "\0" not in text[:9]:
            raise
        raise InputError(f"{error}. If letters are garbled, {ENCODE}") from None


def read_frame(frame: pd.DataFrame, wanted: Sequence[str]) -> Table:
    """An index counts as columns, unless it is a nameless numbering of the rows."""
    check_size(len(frame), MOST_ROWS, "rows")
    kinds = [dtype.kind for dtype in frame.dtypes]
    frame = frame.iloc[:, _needed(list(map(_name, frame.columns)), wanted, kinds)]
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    index = [
        (_index_name(level, frame), pd.Series(level))
        for level in levels
        if level.name not in list(frame)
        and (level.name is not None or level.dtype.kind not in "iuf")
    ]
    named = [*index, *frame.items()]
    names = [_name(name) for name, _ in named]
    lines = np.arange(1, len(frame) + 1)
    columns = [_column(values) for _, values in named]
    return Table(names, columns, lines, np.full(len(frame), len(names)), "", "row", len(index))


def _name(label: Any) -> str:
    return " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()


def _needed(names: list[str], wanted: Sequence[str], kinds: list[str]) -> list[int]:
    """By the NumPy kind of each column."""
    return needed_columns(names, wanted, [k in "Mm" for k in kinds], [k in "OU" for k in kinds])


def _index_name(level: pd.Index, frame: pd.DataFrame) -> Any:
    """Durations and years are read as plain numbers, which only a name shows to be times."""
    if level.name is not None:
        return level.name
    timelike = level.dtype.kind == "m" or str(level.dtype).startswith("period[Y")
    return "time" if timelike and "time" not in (plain(str(name)) for name in frame) else "index"


def _read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(
                sum(one.file_size for one in archive.infolist()), MOST_BYTES, "bytes, unzipped"
            )
        with (
            closing(load_workbook(path, read_only=True, data_only=True)) as values,
            closing(load_workbook(path, read_only=True)) as formulas,
        ):
            titles = [tab.title for tab in values.worksheets]
            if sheet is not None and sheet not in titles:
                raise unknown("sheet", sheet, titles)
            sheets = {t: _sheet_rows(values[t], formulas[t]) for t in titles if sheet in (t, None)}
            views = {title: list(islice(rows, SEARCHED_LINES)) for title, rows in sheets.items()}
            (title, start), *others = find_headers(views, wanted).items()
            if others:
                raise InputError(
                    f"sheets {title!r} and {others[0][0]!r} both have {wanted[0]!r}; "
                    f"choose one with {option('sheet', 'NAME')}"
                )
            header, *rows = views[title][start:]
            kept, count = needed_cells(header, wanted, rows[:40:8]), width(header)
            rows = [row[:count] for row in chain(rows, sheets[title])]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"it is not a sound xlsx workbook ({error})") from None
    while rows and not width(rows[-1]):
        rows.pop()
    table = tabulate(header, grid_of(iter(rows)), np.arange(len(rows)) + start + 2, kept)
    return replace(table, widths=np.full(len(rows), width(header)))


def _sheet_rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    """A formula that no spreadsheet has calculated yet has no value, and stands as its text."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs record them wrongly
    for cells, written in zip(values.rows, formulas.values, strict=True):
        # A format in a far column pads the row with blanks, which are only counted.
        filled = (index + 1 for index, one in enumerate(written) if one is not None)
        count = max(islice(filled, len(written) - written.count(None)), default=0)
        yield [
            _text(formula if cell.value is None and cell.data_type == "n" else cell.value)
            for cell, formula in zip(cells[:count], written[:count], strict=True)
        ]


def _read_parquet(path: Path, wanted: Sequence[str]) -> Table:
    try:
        with pa.parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, MOST_ROWS, "rows")
            schema = file.schema_arrow
            kinds = [pd.ArrowDtype(kind).kind for kind in schema.types]
            kept = [schema.names[i] for i in _needed(schema.names, wanted, kinds)]
            table = file.read(kept, use_threads=False, use_pandas_metadata=True)
            return read_frame(table.to_pandas(use_threads=False, split_blocks=True), wanted)
    except pa.ArrowException as error:
        raise InputError(f"it is not a sound Parquet file ({error})") from None


def _column(values: pd.Series) -> Cells:
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "iuf":
        values = pa.table({"": values})[0].to_pandas()
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.PeriodDtype) and values.dtype.name.startswith("period[W"):
        values = values.dt.start_time
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if values.dtype.kind not in "iuf":
        values = (values.map(_text) if values.dtype == object else values.astype(str)).where(
            values.notna(), ""
        )
    cells = pa.table({"": values})[0].combine_chunks()
    return cells if values.dtype.kind in "iuf" else pc.utf8_trim(cells.cast(pa.string()), SPACES)


def _text(value: Any) -> str:
    """A stored number is written with no decimal mark, 7.125 as 7125e-3, to leave no doubt."""
    if isinstance(value, float | np.floating | Decimal) and "." in str(value):
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        return (
            f"{'-' * sign}{''.join(map(str, digits))}e{exponent}" if value % 1 else f"{value:.0f}"
        )
    return "" if value is None else str(value)
