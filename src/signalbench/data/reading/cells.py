"""What cells look like, asked of a whole column at once. Patterns are in RE2's syntax."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells: TypeAlias = Any  # an Arrow array: trimmed text, or numbers where the source stores numbers
Mask = NDArray[np.bool_]

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "none"),
    *("nil", "missing", "-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "..."),
)


def is_typed(cells: Cells) -> bool:
    return not pa.types.is_string(cells.type)


def as_text(cells: Cells) -> Cells:
    return cells.cast(pa.string()).fill_null("") if is_typed(cells) else cells


def matches(cells: Cells, pattern: str) -> Mask:
    """Where the whole cell fits, in any letter case."""
    return np.asarray(pc.match_substring_regex(as_text(cells), f"(?is)^(?:{pattern})$"))


def mostly(cells: Cells, pattern: str) -> bool:
    """Whether most of the first cells fit."""
    return 2 * int(matches(cells[:20], pattern).sum()) > len(cells[:20])


def replaced(cells: Cells, pattern: str, replacement: str) -> Cells:
    return pc.replace_substring_regex(as_text(cells), pattern, replacement)


def joined(separator: str, *parts: Cells) -> Cells:
    return pc.binary_join_element_wise(*parts, separator)


def is_missing(cells: Cells, further: Iterable[str] = ()) -> Mask:
    if is_typed(cells):
        return np.asarray(cells.is_null(nan_is_null=True))
    spellings = pa.array([*MISSING, *(spelling.strip().lower() for spelling in further)])
    return np.asarray(pc.is_in(pc.utf8_lower(cells), spellings))


def converted(cells: Cells, kind: pa.DataType) -> NDArray[Any] | None:
    """Text as that type, if every cell converts or is plainly missing."""
    if not is_typed(cells):
        if pc.min(pc.binary_length(cells)).as_py() in (0, 1, 2):
            cells = pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells)
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(kind))
    return None


def distinct(cells: Cells) -> tuple[NDArray[Any], list[str]]:
    """Each cell's index among the different texts, and those in order of appearance."""
    coded = as_text(cells).dictionary_encode()
    return np.asarray(coded.indices), coded.dictionary.to_pylist()
