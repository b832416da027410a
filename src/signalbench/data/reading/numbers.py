"""From a column of cells to numbers."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading.cells import (
    Cells,
    Mask,
    as_text,
    converted,
    distinct,
    is_missing,
    is_typed,
    matches,
    mostly,
    replaced,
)
from signalbench.data.reading.options import KEEP_CODES, ReadOptions, option
from signalbench.data.reading.table import Table
from signalbench.errors import InputError

NINES = [float("9" * count + tail) for count in range(2, 11) for tail in ("", ".9", ".99", ".999")]
CODES = [*NINES, 32767, 32768, 65535]  # for missing, with either sign
LARGEST = 1e100  # squared errors of larger values would overflow
TRUTH = {"true": "1", "false": "0"}
FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789+-.,"}
TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '") | FULL_WIDTH
UNIT = re.compile(r"[$€£¥%]|°[CF]?")
PATTERNS = {
    name: rf"[+-]?((\d+|[1-9]\d?\d?([{group} ']\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
NUMBER = "|".join(PATTERNS.values())
# Meant as a value, though perhaps no sound one: <0.5, an overflow, a formula, a formula's error.
FIGURE = rf"{NUMBER}|\PL*\pN\PL*(°[CF])?|true|false|[+-]?inf(inity)?|=.*|#\S+[!?]"


def plain_numbers(cells: Cells) -> Array | None:
    """The values, if each cell is blank or a number as a program prints it."""
    return converted(cells, pa.float64()) if mostly(cells, r"[-+.\de]*|nan?") else None


class NumberColumn:
    """A column parsed once. A bad cell is refused only when its row is asked for."""

    def __init__(self, table: Table, name: str, index: int, options: ReadOptions) -> None:
        self.table, self.name, self.cells = table, name, table.columns[index]
        self.notes: list[str] = []
        self.faults: list[tuple[Mask, str]] = []  # where, and the cause
        self.units: NDArray[Any] | None = None  # a number for each unit sign, where cells have any
        plain = table.plain(index, plain_numbers)
        # A point that the first cells do not show to be decimal may yet mark thousands.
        telling = not matches(self.cells[:100], rf"{PATTERNS['comma']}|[na]*").all()
        pointed = telling or (table.delimiter == "," and self._usual_mark() == "point")
        if is_typed(self.cells):
            self.values = self._stored()
        elif plain is None or options.decimal == "comma" or not pointed:
            self.values = self._parsed(options)
        else:
            self.values = plain.copy()
        stated = [
            float(code)
            for code in options.missing
            if re.fullmatch(r"-?\d+(\.\d*)?([eE]\+?\d+)?", code)
        ]
        for code in stated:
            self.values[self.values == code] = np.nan
        cause = f"is infinite or beyond {LARGEST:g}; leave it blank if it is missing"
        self.faults.append((np.abs(self.values) > LARGEST, cause))

    def take(self, rows: NDArray[Any]) -> Array:
        """The values, with NaN for missing ones."""
        for faulty, cause in self.faults:
            if faulty[rows].any():
                raise self._refusal(rows[faulty[rows].argmax()], cause)
        values = self.values[rows]
        if self.units is not None:
            seen = rows[np.isfinite(values)]
            if len(others := seen[self.units[seen] != self.units[seen[:1]]]):
                raise self._refusal(others[0], "is not in the unit of the values above it")
        return values

    def _stored(self) -> Array:
        """Single precision goes through its shortest decimal, so that -999.9 stays that."""
        cells = self.cells.cast(pa.string()) if self.cells.type == pa.float32() else self.cells
        return np.array(cells.cast(pa.float64(), safe=False))

    def _parsed(self, options: ReadOptions) -> Array:
        missing = is_missing(self.cells, options.missing)
        texts = pc.if_else(missing, "", self.cells)
        if (dressed := ~matches(texts, r"[-+.,\de]*")).any():
            odd = texts.filter(dressed).to_pylist()
            units = pa.array(["", *("".join(UNIT.findall(text)) for text in odd)])
            self.units = np.zeros(len(texts), int)
            self.units[dressed] = distinct(units)[0][1:]  # so that 0 stands for none
            texts = pc.replace_with_mask(texts, dressed, pa.array(map(_tidy, odd), pa.string()))
        fits = {mark: matches(texts, pattern) for mark, pattern in PATTERNS.items()}
        mark = options.decimal or self._decimal_mark(texts, fits)
        other, bad = fits["point"] | fits["comma"], ~fits[mark] & ~missing
        remedy = f"correct it, or if it means missing use {option('missing', 'TEXT')}"
        self.faults += [
            (bad & other, f"is not written with a decimal {mark}, as the column is"),
            (
                bad & matches(texts, "=.*"),
                "is a formula with no stored value; open and save the file",
            ),
            (bad, f"is not a number; {remedy}"),
        ]
        texts = replaced(
            pc.if_else(fits[mark], texts, "nan"), "[, ']" if mark == "point" else "[. ']", ""
        )
        if mark == "comma":
            texts = pc.replace_substring(texts, ",", ".")
            self.notes.append(f"Column {self.name!r} has decimal commas.")
        return np.array(texts.cast(pa.float64()))

    def _decimal_mark(self, texts: Cells, fits: dict[str, Mask]) -> str:
        if (telling := fits["point"] != fits["comma"]).any():
            return "point" if fits["point"][telling.argmax()] else "comma"
        if not (marked := fits["point"] & matches(texts, ".*[.,].*")).any():
            return "point"
        # Every mark has three digits after it. The delimiter tells which mark is the usual one,
        # unless the dates have points too, or 1.120 stands beside 963.
        first, delimiter = int(marked.argmax()), self.table.delimiter
        mark = "point" if "." in texts[first].as_py() else "comma"
        usual = self._usual_mark()
        if mark == usual and (delimiter == "," or not matches(texts, r"[+-]?\d\d\d").any()):
            return mark
        remedy = f"{option('decimal', 'point')} or --decimal comma"
        raise self._refusal(first, f"has either a decimal mark or a thousands mark; use {remedy}")

    def _usual_mark(self) -> str:
        dotted = any(mostly(cells, r"\d\d?\.\d\d?\.\d\d.*") for cells in self.table.columns)
        return "comma" if self.table.delimiter == ";" or dotted else "point"

    def _refusal(self, row: int, cause: str) -> InputError:
        shown = as_text(self.cells[row : row + 1])[0].as_py()[:60]
        return self.table.refusal([row], self.name, f"{shown!r} {cause}")


def blank_missing_codes(
    name: str, values: Array, place: Callable[[int], str] = lambda row: "a row"
) -> list[str]:
    """Set codes such as -999 to NaN where they lie far from all other values, and say so."""
    if not _is_code(np.array([np.fmin.reduce(values), np.fmax.reduce(values)])).any():
        return []
    coded = _is_code(values)
    others = values[~coded & np.isfinite(values)]
    if len(others) < 10:
        return []
    low, high, notes = others.min(), others.max(), []
    for code in np.unique(values[coded]):
        rows = np.flatnonzero(values == code)
        distance, spread = max(low - code, code - high), high - low
        if code > 0:  # a high value may be a peak, or one of a few prices
            doubtful = code > 2 * high and distance > spread and len(np.unique(others)) > 4
            certain = doubtful and distance > 3 * spread and (code > 99 or len(rows) > 1)
        else:  # a single -99 may well be real
            doubtful, unlikely = distance > spread / 2, code < -99 or len(rows) > 1
            certain = distance > 3 * spread or (unlikely and (doubtful or low >= 0))
        where = f"{code:.12g} in column {name!r}, first on {place(rows[0])},"
        if certain:
            values[rows] = np.nan
            notes.append(f"In column {name!r}, {code:.12g} was read as a code for missing.")
        elif doubtful:
            remedy = f"{option('missing', f'{code:.12g}')} or {KEEP_CODES}"
            raise InputError(f"{where} may be a value or a code for missing; use {remedy}")
        elif code < 0 <= low:
            notes.append(f"{where} was taken as a value; if it is a code, use --missing {code:g}.")
    return notes


def _is_code(values: Array) -> Mask:
    return np.isin(np.abs(values), CODES) | (np.abs(values) >= 1e30)


def _tidy(text: str) -> str:
    return TRUTH.get(text.lower()) or UNIT.sub("", text.translate(TYPOGRAPHY)).strip()
