"""Finding the column of times, and joining a time that is spread over several columns."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signalbench.core.arrays import Array
from signalbench.data.reading import dates
from signalbench.data.reading.cells import (
    Cells,
    as_text,
    is_missing,
    is_typed,
    joined,
    matches,
    mostly,
    replaced,
)
from signalbench.data.reading.header import plain
from signalbench.data.reading.numbers import NUMBER, plain_numbers
from signalbench.data.reading.table import Table

# In the order in which they are looked for, so that of two columns `mm` the first is the month.
PARTS = {
    "year": "(epi|mmwr|iso)?year|yr|yy|yyyy|jahr|année|año|ano",
    "month": "month|mon?|mm|monat|mois|mes",
    "day": "day|dd|dy|tag|jour|d[ií]a|doy|dayof(month|year)",
    "quarter": "quarter|qtr",
    "week": "(epi|mmwr|iso)?(week|wk)",
    "hour": "hour|hr|hh|stunde|heure|hora|time|hhmm",
    "minute": "minute|min|mm|mn",
    "second": "second|sec|ss",
}
CYCLES = {"month": 12, "quarter": 4, "week": 53, "day": 31, "hour": 24, "minute": 60, "second": 60}
UNIT = r"(\W?(s|ms|us|ns|sec|min|h|utc)\W?|[(\[].*)?"
SURE_NAME = (
    rf"(time|timestamp|date|datetime|epoch|unixtime|ds|datum|zeit|fecha|{PARTS['year']}){UNIT}"
)
# These may also name a temperature, a count of steps or a duration, so the values must run.
LIKELY_NAME = (
    rf"(t|step|period|year|{'|'.join(CYCLES)}|monat|mois|mes|tag|jour)s?{UNIT}"
    rf"|.*(time|timestamp|date|datum|(year|epi|mmwr|iso)week)(step|index)?{UNIT}"
    r"|(time|elapsed|epoch|unix)(?!.*(left|remain|to)).*"
)
DIGIT_DATE = r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])"  # 202401 and 20240131 look like numbers
DIGIT_WEEK = r"(19|20)\d\d(0[1-9]|[1-4]\d|5[0-3])"
DIGIT_TIME = rf"{DIGIT_DATE}[0-3]\dt?[0-2]\d([0-5]\d){{0,2}}z?"
DATE_SHAPE = (
    r".*(\b\d{4}[-/.]\d\d?[-/.]\d|\d[-/.]\d\d?[-/.]\d{4}\b|\d:\d\d).*|[\d. ]*\pL{3,}\W+(19|20)\d\d"
)
CALENDAR_NAME = rf"({dates.MONTHS}|{dates.WEEKDAYS})[a-z]*"


class _Rank(IntEnum):
    """What a column seems to be, the likeliest time first. The last three may be refused."""

    DATES, YEAR_WITH_PARTS, TIMES_OF_DAY, RUNNING, ONE_DATE, UNREADABLE, DISORDERED = range(7)


def find(table: Table, spare: Sequence[int], several: bool) -> int | None:
    """The spare column that looks most like a time. `several` series each start theirs anew."""
    ranks = {i: rank for i in spare if (rank := _rank(table, i, several)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _rank(table: Table, index: int, several: bool) -> _Rank | None:
    name, first = plain(table.names[index]), table.columns[index][:200]
    first = _numbered(first.filter(~is_missing(first))[:20])
    if mostly(first, dates.TIME_OF_DAY):
        return _Rank.TIMES_OF_DAY
    if _holds_dates(first) or mostly(first, rf"{DIGIT_DATE}[0-3]\d|{DIGIT_TIME}"):
        cells, _ = completed(table, index)
        constant = len(cells) > 1 and pc.all(pc.equal(cells, cells[0])).as_py()
        return _Rank.ONE_DATE if constant else _Rank.DATES
    sure = re.fullmatch(SURE_NAME, name)
    if not mostly(first, NUMBER):
        named = sure or re.fullmatch(LIKELY_NAME, name)
        timelike = mostly(first, DATE_SHAPE) or (named and mostly(first, r".*\d.*"))
        return _Rank.UNREADABLE if timelike else None
    if not (sure or re.fullmatch(LIKELY_NAME, name)):
        return None
    if _day_parts(table, index):
        return _Rank.YEAR_WITH_PARTS
    values = _values(table, index)
    if len(values) and (values[1:] > values[:-1]).all():
        return _Rank.RUNNING
    kinds, counts = np.unique(values, return_counts=True)
    if len(kinds) < min(max(len(values), 1), 2):  # a constant says nothing of the order
        return None
    steps = np.sign(np.diff(values))
    runs = abs(steps.sum()) >= 0.6 * np.abs(steps).sum()
    if runs and (several or len(kinds) >= 0.8 * len(values)):
        return _Rank.RUNNING
    alike = np.mean(counts == np.median(counts)) >= 0.8  # a shuffled count has each value as often
    apart = np.diff(kinds)  # rows without a value leave holes in it
    shuffled = alike and len(kinds) > 2 and np.isclose(apart, np.median(apart)).mean() >= 0.6
    return _Rank.DISORDERED if sure or runs or shuffled or _cycle(table, index) else None


def only_cycles(table: Table, index: int) -> bool:
    """Whether a column counts round and round, as a month does. It shows the rows' order only."""
    period, first = _cycle(table, index), _numbered(table.columns[index][:20])
    if not (period and mostly(first, NUMBER)):
        return False
    values = _values(table, index)
    steps = np.sign(np.diff(values))
    return bool(values.max() <= period and len(np.unique(values)) < len(values) and steps.sum() > 0)


def completed(table: Table, index: int) -> tuple[Cells, list[int]]:
    """The times joined to a month and day, or a time of day, and the columns that they are from."""
    cells, parts = table.columns[index], _day_parts(table, index)
    if parts:
        year = replaced(replaced(_padded(cells), r"^([7-9]\d)$", r"19\1"), r"^(\d\d)$", r"20\1")
        cells = joined("-", year, *parts.values())
    elif is_typed(cells) and not mostly(cells, rf"{DIGIT_DATE}\d*"):
        return cells, [index]
    elif matches(cells[:20], DIGIT_TIME).all():
        cells = replaced(cells, r"^(\d{8})T?(\d\d)(\d\d)?(\d\d)?", r"\1 \2:\3:\4")
        cells = replaced(replaced(cells, "::", ":00"), ":(Z?)$", r"\1")
    cells = _numbered(as_text(cells))
    # A workbook stores its dates as times at midnight.
    if not table.delimiter and pc.all(pc.ends_with(cells, " 00:00:00")).as_py():
        cells = replaced(cells, " 00:00:00", "")
    clock = {} if matches(cells[:20], ".*:.*").any() else _clock_parts(table, index)
    if clock and is_dated(cells) and len(cells.unique()) < max(len(cells), 2):
        return joined(" ", cells, joined(":", *clock.values())), [index, *parts, *clock]
    return cells, [index, *parts]


def is_dated(cells: Cells) -> bool:
    """Whether times are dates rather than counts."""
    digits = rf"{DIGIT_DATE}([0-3]\d)?|[01]\d\.(19|20)\d\d"
    if not mostly(cells, NUMBER):
        return True
    return any(mostly(cells, one) and matches(cells, one).all() for one in (digits, DIGIT_WEEK))


def _parts(table: Table) -> dict[str, int]:
    found: dict[str, int] = {}
    part_cell = rf"[QWM]?\d{{1,4}}(\.0)?|{CALENDAR_NAME}"
    for part, names in PARTS.items():
        for i, name in enumerate(table.names):
            if (
                re.fullmatch(names, plain(name))
                and i not in found.values()
                and mostly(table.columns[i], part_cell)
            ):
                found.setdefault(part, i)
    return found


def _day_parts(table: Table, index: int) -> dict[int, Cells]:
    """If the column is a year, those that narrow it down to a month, a week or a day."""
    found = _parts(table)
    if found.get("year") != index:
        return {}
    years = table.columns[index][:100]
    if len(years.unique()) == len(years) > 4 and "month" not in map(plain, table.names):
        return {}  # a yearly series, in which mm may be the rainfall
    if "month" in found:
        return {found[p]: _padded(table.columns[found[p]]) for p in ("month", "day") if p in found}
    for part, letter in (("day", "D"), ("week", "W"), ("quarter", "Q")):
        if part in found:
            number = replaced(
                _padded(table.columns[found[part]]), "^[0Q]" if letter == "Q" else "^W", ""
            )
            return {found[part]: joined("", letter, number)}
    return {}


def _clock_parts(table: Table, index: int) -> dict[int, Cells]:
    """A time of day in one column, or its hour, minute and second."""
    for i, cells in enumerate(table.columns):
        if i != index and mostly(cells, dates.TIME_OF_DAY):
            return {i: cells}
    found = _parts(table)
    hour = found.get("hour", index)
    if hour == index:
        return {}
    cells = _padded(table.columns[hour])
    if matches(cells, r"\d{3,4}").any():  # 930 is 09:30
        return {hour: replaced(pc.utf8_lpad(cells, 4, "0"), r"(\d\d)$", r":\1")}
    if "minute" not in found:
        return {hour: joined(":", cells, "00")}
    positions = [found[part] for part in ("hour", "minute", "second") if part in found]
    return {i: _padded(table.columns[i]) for i in positions}


def _padded(cells: Cells) -> Cells:
    return pc.utf8_lpad(replaced(cells, r"\.0$", ""), 2, "0")


def _numbered(cells: Cells) -> Cells:
    """With bare names of months or weekdays as their numbers."""
    if not mostly(cells, CALENDAR_NAME):
        return cells
    names = dates.MONTHS if mostly(cells, rf"({dates.MONTHS})[a-z]*") else dates.WEEKDAYS
    starts = pc.utf8_lower(pc.utf8_slice_codeunits(cells, 0, 3))
    return as_text(pc.index_in(starts, pa.array(["", *names.split("|")])))


def _cycle(table: Table, index: int) -> int | None:
    return CYCLES.get(plain(table.names[index]))


def _values(table: Table, index: int) -> Array:
    if (plain := table.plain(index, plain_numbers)) is not None:
        return plain[np.isfinite(plain)]
    texts = pc.replace_substring(as_text(_numbered(table.columns[index])), ",", ".")
    return np.asarray(texts.filter(matches(texts, r"-?\d*\.?\d+(e[+-]?\d+)?")).cast(pa.float64()))


def _holds_dates(cells: Cells) -> bool:
    if mostly(cells, NUMBER) or not mostly(cells, r".*\d.*"):
        return False
    read = [~np.isnat(stamps.local) for stamps in dates.read_dates(as_text(cells)).values()]
    return 2 * int(np.any(read, axis=0).sum()) > len(cells)
