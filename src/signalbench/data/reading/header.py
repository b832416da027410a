"""Finding the row of column names, which may lie under a title."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise

from signalbench.errors import InputError, unknown

SEARCHED_LINES = 200
WORDS = re.compile(r"\W*[^\W\d]")  # how no number starts
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_NAME = re.compile(
    rf"(?i)(19|20)\d\d[-/ ]?[qwm]\d\d?|(19|20)\d\d[-/]\d\d?([-/]\d.*)?|\d\d?[-/.]\d\d?[-/.]\d\d+"
    rf"|{MONTH}\W*\d+"
)
PERIOD_NAME = re.compile(rf"{DATE_NAME.pattern}|(19|20)\d\d|{MONTH}")


def plain(name: str) -> str:
    """A name without the differences that people do not mean: letter case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold().strip("#\"'")


def position(names: Sequence[str], wanted: str) -> int:
    """Where a column is. Its exact name counts before a near one."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
    shape = PERIOD_NAME if not found else DATE_NAME if DATE_NAME.fullmatch(wanted) else None
    if shape and len(dates := [name for name in names if shape.fullmatch(name.strip())]) > 3:
        raise InputError(
            f"the times run across its columns, as {dates[0]!r} and {dates[1]!r} do; reshape it to "
            "a row for each series and time, as pandas' melt or a spreadsheet's Unpivot does"
        )
    if not found:
        raise unknown("column", wanted, [name.strip()[:60] for name in names[:50] if name])
    if len(found) > 1:
        raise InputError(
            f"columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}; rename one"
        )
    return found[0]


def find_headers(views: Mapping[str, list[list[str]]], wanted: Sequence[str]) -> dict[str, int]:
    """The index of the header in each view of a file that has one, the widest header first.

    The views are the first rows of each sheet, or of a text split at each delimiter.
    """
    names = {plain(name) for name in wanted}
    found = {}
    for key, rows in views.items():
        if matches := [i for i, cells in enumerate(rows) if names <= set(map(plain, cells))]:
            found[key] = _likeliest(rows, matches)
    if not found:
        _explain(views, wanted)
    return dict(sorted(found.items(), key=lambda item: -width(views[item[0]][item[1]])))


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)


def _likeliest(rows: list[list[str]], matches: list[int]) -> int:
    """A title may hold the column's name too. The header is no narrower, and has data under it."""
    widest = max(width(rows[i]) for i in matches)
    wide = [i for i in matches if width(rows[i]) == widest]
    for index, end in pairwise(wide):
        if any(cell.strip() and not WORDS.match(cell) for r in rows[index + 1 : end] for cell in r):
            return index
    return wide[-1]


def _explain(views: Mapping[str, list[list[str]]], wanted: Sequence[str]) -> None:
    """Raise the error for the row that looks most like a header."""
    above_data = [
        cells
        for key, rows in views.items()
        for cells, below in pairwise([*rows, []])
        if any(map(WORDS.match, cells)) and (key != " " or len(cells) == len(below))
    ]
    if not any(width(cells) for rows in views.values() for cells in rows):
        raise InputError("it is empty")
    for cells in (cells for rows in views.values() for cells in rows[:5]):
        if sum(bool(DATE_NAME.fullmatch(cell.strip())) for cell in cells) > max(3, len(cells) / 2):
            position(cells, wanted[0])
    if not above_data:
        raise InputError(f"it has no header; add a first line that names {wanted[0]!r}")
    likeliest = max(above_data, key=lambda cells: sum(bool(WORDS.match(cell)) for cell in cells))
    for name in wanted:
        position(likeliest, name)
