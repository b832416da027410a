"""Finding the row of column names, which may lie under a title."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from signalbench.errors import InputError, unknown

Cell = str | float  # a float where the file itself stores a number
Row = tuple[int, list[Cell]]  # with its line
Key = TypeVar("Key")

SEARCHED_LINES = 200
WORDS = re.compile(r"\W*[^\W\d]")


def plain(name: Cell) -> str:
    """A name without the differences that people do not mean: letter case and spacing."""
    text = f"{name:g}" if isinstance(name, float) else unicodedata.normalize("NFKC", name)
    return re.sub(r"[\s_]+", "", text).casefold().strip("#\"'")


def position(names: Sequence[Cell], wanted: str) -> int:
    """Where a column is. Its exact name counts before a near one."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
    if not found:
        raise unknown("column", wanted, [str(name).strip()[:60] for name in names[:50] if name])
    if len(found) > 1:
        raise InputError(
            f"columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}; rename one"
        )
    return found[0]


def find_headers(views: Mapping[Key, list[Row]], wanted: Sequence[str]) -> dict[Key, int]:
    """The index of the header in each view of a file that has one, the widest header first.

    The views are the first rows of each sheet, or of a text split at each delimiter.
    """
    names = {plain(name) for name in wanted}
    found = {}
    for key, rows in views.items():
        matches = [i for i, (_, cells) in enumerate(rows) if names <= set(map(plain, cells))]
        if matches:
            found[key] = _likeliest(rows, matches)
    if not found:
        _explain(views, wanted)
    return dict(sorted(found.items(), key=lambda item: -width(views[item[0]][item[1]][1])))


def width(cells: Sequence[Cell]) -> int:
    """The number of cells up to the last that is not blank."""
    count = len(cells)
    while count and is_blank(cells[count - 1]):
        count -= 1
    return count


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_words(cell: Cell) -> bool:
    """Whether a cell starts as no number does."""
    return isinstance(cell, str) and bool(WORDS.match(cell))


def _likeliest(rows: list[Row], matches: list[int]) -> int:
    """A title may hold the column's name too. The header is no narrower, and has data under it."""
    widest = max(width(rows[i][1]) for i in matches)
    wide = [i for i in matches if width(rows[i][1]) == widest]
    for index, end in pairwise(wide):
        below = (cell for _, cells in rows[index + 1 : end] for cell in cells)
        if not all(is_blank(cell) or is_words(cell) for cell in below):
            return index
    return wide[-1]


def _explain(views: Mapping[Key, list[Row]], wanted: Sequence[str]) -> None:
    """Raise the error for the row that looks most like a header."""
    above_data = [
        cells
        for key, rows in views.items()
        for (_, cells), (_, below) in zip(rows, [*rows[1:], (0, [])], strict=False)
        if any(map(is_words, cells)) and (key != " " or len(cells) == len(below))
    ]
    if not any(width(cells) for rows in views.values() for _, cells in rows):
        raise InputError("it is empty")
    if not above_data:
        raise InputError(f"it has no header; add a first line that names {wanted[0]!r}")
    likeliest = max(above_data, key=lambda cells: sum(map(is_words, cells)))
    for name in wanted:
        position(likeliest, name)
