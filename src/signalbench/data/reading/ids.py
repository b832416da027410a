"""Several series in one long table."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from signalbench.data.reading import timecolumn
from signalbench.data.reading.cells import Cells, distinct, joined, matches, mostly, replaced
from signalbench.data.reading.header import plain
from signalbench.data.reading.numbers import NUMBER
from signalbench.data.reading.options import MOST_SERIES, NO_TIME, ReadOptions, check_size, option
from signalbench.data.reading.table import Table
from signalbench.errors import InputError

ID_NAME = (
    r"(unique|series|item|sensor|station|site|device|channel|subject|patient|shop|store|product"
    r"|sku|symbol|ticker|country|region|city|location|variable)?(id|name|code)?"
)


def rows_by_id(columns: Sequence[Cells]) -> dict[str, NDArray[Any]]:
    """The rows of each series, in order of appearance. With a part missing, its id is empty."""
    cells = columns[0]
    if len(columns) > 1:
        parts = [replaced(replaced(one, '"', '""'), '(?s)^(.*[/"].*)$', r'"\1"') for one in columns]
        blank = np.any([matches(one, "") for one in parts], axis=0)
        cells = pc.if_else(blank, "", joined("/", *parts))
    check_size(pc.count_distinct(cells).as_py(), MOST_SERIES, "series")
    codes, ids = distinct(cells)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(ids, groups, strict=True))


def lookalikes(keys: Sequence[str]) -> list[str]:
    """A note on ids that differ only in letter case or spacing."""
    first: dict[str, str] = {}
    pairs = [(first[plain(key)], key) for key in keys if first.setdefault(plain(key), key) != key]
    return [f"The ids {one!r} and {other!r} were read as two series." for one, other in pairs[:3]]


def parts_of(key: str) -> list[str]:
    """Of an id from several columns, such as north/17."""
    return next(csv.reader([key], delimiter="/"))


def refuse_several(
    table: Table, spare: Sequence[int], times: NDArray[Any] | None, options: ReadOptions
) -> None:
    """Refuse rows that a column sorts into series, to judge by repeated times or by its name.

    A name alone counts for nothing where the user has stated which column is the time.
    """
    keep = options.gaps == "keep"
    if keep and times is not None and (times[1:] >= times[:-1]).all():
        return
    rows = len(table.lines)
    moments = np.arange(rows)
    if times is not None and not (times[1:] > times[:-1]).all():
        moments = np.unique(times, return_inverse=True)[1]
    repeats = rows - moments.max() - 1
    if options.time and not repeats:
        return
    found = []
    for index in spare:
        name, cells = plain(table.names[index]), table.columns[index]
        named = bool(name and re.fullmatch(ID_NAME, name) and name not in ("name", "code"))
        if not (named or repeats > rows / 10) or mostly(cells, timecolumn.CALENDAR_NAME):
            continue
        codes, ids = distinct(cells)
        if (
            not 1 < len(ids) <= rows / 2
            or len(np.unique(moments * np.int64(len(ids)) + codes)) < rows
        ):
            continue
        # One sensor may replace another while the times go on.
        if repeats or times is None or np.count_nonzero(np.diff(codes)) >= len(ids):
            found.append((not named, mostly(cells, NUMBER), len(ids), table.names[index], ids[:2]))
    if found:
        *_, count, name, (one, other) = min(found)
        joining = "" if repeats else f". If they are one series, name its --time or use {NO_TIME}"
        raise InputError(
            f"column {name!r} sorts the rows into {count} series, such as {one!r} and {other!r}; "
            f"use {option('recording' if keep else 'id', name)}{joining}"
        )
