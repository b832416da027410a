"""Opening delimited text, workbooks and Parquet files."""

import csv
import datetime
import io
import numbers
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from signalbench.data.reading.header import SEARCHED_LINES, Cell, Row, find_headers, width
from signalbench.data.reading.options import MOST_BYTES, MOST_ROWS, ReadOptions, check_size, option
from signalbench.data.reading.table import Table, build_table, columns_to_keep
from signalbench.errors import InputError, unknown

# The first is in no text, so that a single column keeps its decimal commas.
DELIMITERS = ("\x1f", "\t", ";", ",", "|", " ")
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".gz", ".zip")


def read_table(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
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
    return _read_text(path, wanted, options.encoding)


def _read_text(path: Path, wanted: Sequence[str], encoding: str) -> Table:
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it cannot be read as {encoding} text ({error}); save it as UTF-8, "
            f"or name its encoding, as in {option('encoding', 'cp1252')}"
        ) from None
    check_size(text.count("\n") - SEARCHED_LINES, MOST_ROWS, "rows")
    lines = io.StringIO(text)
    head = list(islice(lines, SEARCHED_LINES))
    # Each line is split alone here, so that a stray quote in a title does no harm.
    views = {
        delimiter: [(i + 1, _split(line, delimiter)) for i, line in enumerate(head)]
        for delimiter in DELIMITERS
    }
    headers = find_headers(views, wanted)
    # Spaces also occur inside names, so they separate only where nothing else does.
    delimiter = next((d for d in headers if d != " "), " ")
    lines.seek(0)
    start = headers[delimiter]
    return build_table(_rows(islice(lines, start, None), delimiter, start), wanted, delimiter)


def _split(line: str, delimiter: str) -> list[Cell]:
    line = line[: csv.field_size_limit()]
    return list(next(csv.reader([line.strip("\n ")], delimiter=delimiter, skipinitialspace=True)))


def _rows(lines: Iterator[str], delimiter: str, skipped: int) -> Iterator[Row]:
    trimmed = (line.strip("\n ") + "\n" for line in lines)
    reader: Any = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; look for a stray quote") from None


def _read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(unpacked, MOST_BYTES, "bytes, unpacked")
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            return _read_sheets({tab.title: tab for tab in book.worksheets}, wanted, sheet)
        finally:
            book.close()
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"it is not a sound xlsx workbook ({error})") from None


def _read_sheets(sheets: dict[str, Any], wanted: Sequence[str], sheet: str | None) -> Table:
    if sheet is not None and sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    titles = list(sheets) if sheet is None else [sheet]
    views = {title: list(islice(_sheet_rows(sheets[title]), SEARCHED_LINES)) for title in titles}
    (title, start), *others = find_headers(views, wanted).items()
    if others:
        raise InputError(
            f"sheets {title!r} and {others[0][0]!r} both have {wanted[0]!r}; "
            f"choose one with {option('sheet', 'NAME')}"
        )
    return build_table(islice(_sheet_rows(sheets[title]), start, None), wanted)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [_cell(value) for value in values]
        yield line, cells if width(cells) else ["", ""]


def _read_parquet(path: Path, wanted: Sequence[str]) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            count, names = file.metadata.num_rows, file.schema_arrow.names
            check_size(count, MOST_ROWS, "rows")
            if not count:
                raise InputError("it has no rows")
            first = next(file.iter_batches(batch_size=20)).to_pylist()
            sample = [(0, [_cell(value) for value in row.values()]) for row in first]
            kept = columns_to_keep(names, sample, wanted)
            stored = file.read([names[i] for i in kept]).to_pandas(ignore_metadata=True)
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not a sound Parquet file ({error})") from None
    columns = {i: [_cell(value) for value in stored[names[i]]] for i in kept}
    return Table(names, columns, list(range(1, count + 1)))


def _cell(value: object) -> Cell:
    if value is None or str(value) in ("nan", "NaT"):
        return ""
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)
