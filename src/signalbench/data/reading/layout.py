"""Telling the rows of data from the units, comments, totals and notes around them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from signalbench.data.reading.cells import Mask, is_missing, is_typed, matches, mostly
from signalbench.data.reading.dates import MONTHS, WEEKDAYS, plain_times
from signalbench.data.reading.numbers import FIGURE, NUMBER, plain_numbers
from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.table import Table
from signalbench.errors import InputError

SUMMARY = r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|gesamt|mean|average)\b"
DATE_PART = rf"\PL|({MONTHS}|{WEEKDAYS})[a-z]*|st|nd|rd|th|at|[apmqtw]"
DATED = r".*\d\d?[-/.:]\d\d?[-/.:]\d.*"
TIME = rf"({DATE_PART})*\d(({DATE_PART})*|:\d\d.*)"


def has_figure(table: Table, positions: Iterable[int]) -> Mask:
    """The rows in which one of those columns holds a value."""
    found = np.zeros(len(table.lines), bool)
    for i in positions:
        cells, plain = table.columns[i], table.plain(i, plain_numbers)
        if plain is not None:
            found |= ~np.isnan(plain)
        else:
            found |= ~is_missing(cells) if is_typed(cells) else matches(cells, FIGURE)
    return found


def data_rows(
    table: Table, used: Sequence[int], valued: Mask, time: int | None, options: ReadOptions
) -> Table:
    """The table without the rows that are no data. `valued` rows have a used column's value."""
    labelled = valued & (_totals(table) if time is None else False)
    labelled = labelled | _units(table, used, time)
    doubtful = labelled | _doubtful(table, valued, time)
    if len(doubtful) and not doubtful.any():
        _check_widths(table, ~doubtful, used)
        return table
    blank, comment, text, void = (np.zeros(len(valued), bool) for _ in range(4))
    part = table.select(doubtful)
    void[doubtful] = np.all([is_missing(part.columns[i], options.missing) for i in used], axis=0)
    counted = 0 not in used and mostly(table.columns[0], NUMBER)  # so words there are out of place
    kinds = _kinds(part, used, valued[doubtful], void[doubtful], time, counted)
    blank[doubtful], comment[doubtful], text[doubtful] = kinds
    text |= labelled & ~comment
    single = len(table.names) == 1
    data = np.flatnonzero(~(comment | text | (blank & ~(single & (table.widths == 1)))))
    if not len(data):  # words throughout, which are refused by name later on
        data = np.flatnonzero(text)
    if not len(data):
        raise InputError("it has no rows under its header")
    rows = np.arange(len(valued))
    above, below = text & (rows < data[0]), text & (rows > data[-1])
    # A blank row is a step in time only where there are no times to say otherwise.
    step = (rows <= data[-1]) & (time is None) & (single | (table.widths > 1))
    left_out = {
        "between header and data": above,
        "under the data": below,
        "with a comment or no time": comment,
        "with blank cells": blank & ~step & (table.widths > 1),
    }
    notes = [_note(table, mask, where) for where, mask in left_out.items() if mask.any()]
    kept = ~(above | below | comment) & (~blank | step)
    if single and _is_double_spaced(data):
        kept &= rows % 2 == data[0] % 2
        notes.append("Every other line is blank, which was read as double spacing.")
    # Other text among the data is refused where its cells are parsed, for its own series alone.
    if time is None and (stray := kept & text & (void | valued | counted)).any():
        row = int(stray.argmax())
        cause = f"{table.first_text(row)!r} is text among the data; remove it"
        raise InputError(f"{table.line_word} {table.lines[row]}: {cause}")
    _check_widths(table, kept & ~blank, used)
    if (missing := kept & blank).any():
        first = f"{table.line_word} {table.lines[missing][0]}"
        notes.append(f"Blank rows count as missing values: {missing.sum()}, the first on {first}.")
    return replace(table.select(kept), notes=[*table.notes, *notes])


def _units(table: Table, used: Sequence[int], time: int | None) -> Mask:
    """The first row, if it has words above columns of numbers, though some units are numbers."""
    found = np.zeros(len(table.lines), bool)
    if len(found) < 3 or (time is not None and matches(table.columns[time][:1], DATED).all()):
        return found
    numeric = [i for i, cells in enumerate(table.columns) if mostly(cells[1:], NUMBER)]
    firsts = {i: table.columns[i][:1] for i in numeric}
    words = {i for i, cell in firsts.items() if not (is_missing(cell) | matches(cell, FIGURE))[0]}
    found[0] = len(words) > 1 and (bool(words & set(used)) or 2 * len(words) >= len(numeric))
    found[0] |= time is None and len(numeric) > 1 and set(used) <= words
    return found


def _totals(table: Table) -> Mask:
    """The rows that are labelled as a total or a mean, where no times tell them from data."""
    found, leading = np.zeros(len(table.lines), bool), np.ones(len(table.lines), bool)
    for i, cells in enumerate(table.columns):
        if not is_typed(cells) and table.plain(i, plain_numbers) is None:
            # Further on in a row, "mean of two" is a remark.
            rows = matches(cells, rf"{SUMMARY}\W*") | (leading & matches(cells, f"{SUMMARY}.*"))
            if rows.sum() <= 3:  # a label that many rows have is a category
                found |= rows
        if leading.any():
            leading &= is_missing(cells)
    return found


def _doubtful(table: Table, valued: Mask, time: int | None) -> Mask:
    """The rows that need a closer look. A row with a time is data, whatever it is labelled."""
    if time is None:
        doubtful = ~valued
    elif stamps := table.plain(time, plain_times):
        doubtful = np.isnat(stamps.local)
    elif (plain := table.plain(time, plain_numbers)) is not None:
        doubtful = np.isnan(plain)
    else:
        doubtful = ~matches(table.columns[time], TIME)
    first = table.columns[0]
    return doubtful if is_typed(first) else doubtful | np.asarray(pc.starts_with(first, "#"))


def _kinds(
    table: Table, used: Sequence[int], valued: Mask, void: Mask, time: int | None, counted: bool
) -> tuple[Mask, Mask, Mask]:
    """Which rows are blank, which are comments, and which are other text."""
    columns, first = table.columns, table.columns[0]
    blank = void & np.all(
        [is_missing(c) if is_typed(c) else matches(c, "") for c in columns], axis=0
    )
    short = table.widths <= table.position(max(used))
    # A row's own label may start with #, but then it has its values.
    unfilled = (table.widths < table.position(-1)) & (short | ~(valued | void))
    comment = matches(first, r"#+(\s.*)?") | (matches(first, "#.*") & unfilled)
    if time is not None:
        untimed = is_missing(columns[time])
        comment |= untimed & void & ~blank
        # A value beside a missing or mistyped time is data still, and its time is refused later.
        mistimed = valued & (untimed | matches(columns[time], r".*\d.*"))
        mistimed &= ~np.any([matches(cells, f"{SUMMARY}.*") for cells in columns], axis=0)
        return blank, comment, ~(blank | comment | mistimed | matches(columns[time], TIME))
    words = ~is_missing(first) & (short | counted) & (0 not in used)
    text = ~has_figure(table, range(len(columns))) & (~void | words)
    return blank, comment, text & ~(blank | comment)


def _note(table: Table, left_out: Mask, where: str) -> str:
    lines, word = table.lines[left_out], table.line_word
    which = f"{word.title()} {lines[0]}, {where}, was"
    if len(lines) > 1:
        which = f"{len(lines)} {word}s from {word} {lines[0]}, {where}, were"
    text = table.first_text(int(left_out.argmax()))
    return f"{which} left out: {text!r}." if text else f"{which} left out."


def _check_widths(table: Table, rows: Mask, used: Sequence[int]) -> None:
    """Only empty cells at the end may be absent, and only where no value can have moved."""
    widths, count = table.widths, table.position(-1)
    lone_time = (widths == 1) & (0 not in used)
    unused_end = (widths > table.position(max(used))) & (table.delimiter != " ")
    if (odd := rows & ((widths > count) | ((widths < count) & ~(lone_time | unused_end)))).any():
        raise InputError(
            f"line {table.lines[odd][0]} has {widths[odd][0]} cells and the header has {count}; "
            "look for a lost or extra delimiter, such as a decimal comma without quotes"
        )


def _is_double_spaced(filled: np.ndarray) -> bool:
    """In a single column, a blank line is a missing value, unless one follows every value."""
    apart = np.diff(filled)
    return bool(2 * (apart == 2).sum() > max(len(apart), 4) and not (apart % 2).any())
