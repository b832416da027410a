"""From a column of cells to numbers."""

import re
from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.data.reading.header import Cell
from signalbench.data.reading.options import ReadOptions, option
from signalbench.errors import InputError

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "none"}
    | {"nil", "missing", "-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "..."}
)
MISSING_CODES = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
LARGEST = 1e100  # squared errors of larger values would overflow
TRUTH = {"true": 1.0, "false": 0.0}
FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789+-.,"}
TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '") | FULL_WIDTH
UNIT = re.compile(r"[$€£¥%]|°[CF]?")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d+)?", re.ASCII)


PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
TO_PYTHON = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.strip().casefold() in MISSING


def is_number(cell: Cell) -> bool:
    return isinstance(cell, float) or any(p.fullmatch(_tidy(cell)) for p in PATTERNS.values())


def parse_numbers(
    name: str, cells: Sequence[Cell], lines: Sequence[int], delimiter: str, options: ReadOptions
) -> tuple[Array, list[str]]:
    """The values, with NaN for missing ones, and notes on how they were read."""
    missing = MISSING | {spelling.strip().casefold() for spelling in options.missing}
    values = np.full(len(cells), np.nan)
    texts: dict[int, str] = {}
    units: dict[str, int] = {}  # each with the first cell that has it
    for i, cell in enumerate(cells):
        if isinstance(cell, float):
            values[i] = cell
        elif (word := cell.strip().casefold()) in TRUTH:
            values[i] = TRUTH[word]
        elif word not in missing:
            texts[i] = _tidy(cell)
            units.setdefault("".join(UNIT.findall(cell)), i)

    def refusal(i: int, cause: str) -> InputError:
        shown = str(cells[i]).strip()[:60]
        return InputError(f"line {lines[i]}, column {name!r}: {shown!r} {cause}")

    mark, doubt = _decimal_mark(texts, delimiter, options.decimal)
    for i, text in texts.items():
        if not PATTERNS[mark].fullmatch(text):
            if is_number(text):
                raise refusal(i, f"is not written with a decimal {mark}, as the column is")
            remedy = option("missing", "TEXT")
            raise refusal(i, f"is not a number; correct it, or if it means missing use {remedy}")
        values[i] = float(text.translate(TO_PYTHON[mark]))
    if doubt is not None:
        remedy = f"{option('decimal', 'point')} or --decimal comma"
        raise refusal(doubt, f"has either a decimal mark or a thousands mark; use {remedy}")
    if len(units) > 1:
        raise refusal(list(units.values())[1], "is not in the unit of the values above it")
    for i in np.flatnonzero(np.abs(values) > LARGEST)[:1]:
        raise refusal(i, f"is infinite or beyond {LARGEST:g}; leave it blank if it is missing")
    stated = [float(code) for code in options.missing if re.fullmatch(r"-?\d+(\.\d*)?", code)]
    values[np.isin(values, stated)] = np.nan
    return values, [f"Column {name!r} has decimal commas."] * (mark == "comma")


def blank_missing_codes(name: str, values: Array) -> list[str]:
    """Set codes such as -999 to NaN where all else is positive or far above, and say so."""
    coded = np.isin(values, MISSING_CODES)
    others = values[~coded & np.isfinite(values)]
    if len(others) < 10:
        return []
    if others.min() < 0:
        coded &= values < others.min() - np.ptp(others) / 2
    codes = np.unique(values[coded])
    values[coded] = np.nan
    return [f"In column {name!r}, {code:g} was read as a code for missing." for code in codes]


def _tidy(text: str) -> str:
    return UNIT.sub("", text.translate(TYPOGRAPHY)).strip()


def _decimal_mark(
    texts: dict[int, str], delimiter: str, stated: str | None
) -> tuple[str, int | None]:
    """The column's decimal mark, and the index of a cell that leaves it in doubt, if any."""
    if stated:
        return stated, None
    marked = {i: text for i, text in texts.items() if "." in text or "," in text}
    for text in marked.values():
        fitting = [mark for mark, pattern in PATTERNS.items() if pattern.fullmatch(text)]
        if len(fitting) == 1:
            return fitting[0], None
    if not marked:
        return "point", None
    # Every mark has three digits after it. The delimiter tells which mark is the usual one, but
    # 1.120 beside 963 looks like thousands whatever the delimiter.
    first, example = next(iter(marked.items()))
    mark = "point" if "." in example else "comma"
    usual = "comma" if delimiter == ";" else "point"
    hundreds = any(len(text.lstrip("+-")) == 3 for text in texts.values())
    return mark, None if mark == usual and (delimiter == "," or not hundreds) else first
