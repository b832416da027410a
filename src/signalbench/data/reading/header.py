"""Finding the row of column names, which may lie under a title."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise

from signalbench.errors import InputError, unknown

SEARCHED_LINES = 200
WORDS = re.compile(r"\W*[^\W\d]")  # how no number starts


def plain(name: str) -> str:
    """A name without the differences that people do not mean: letter case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold().strip("#\"'")


def position(names: Sequence[str], wanted: str) -> int:
    """Where a column is. Its exact name counts before a near one."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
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
    if not above_data:
        raise InputError(f"it has no header; add a first line that names {wanted[0]!r}")
    likeliest = max(above_data, key=lambda cells: sum(bool(WORDS.match(cell)) for cell in cells))
    for name in wanted:
        position(likeliest, name)
