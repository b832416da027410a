"""Finding the column of times in a file whose user named none."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from signalbench.data.reading import dates
from signalbench.data.reading.header import Cell, is_blank, is_words, plain
from signalbench.data.reading.numbers import MISSING, TRUTH, is_number

TIME_NAME = re.compile(
    r"(t|time|timestamp|date|datetime|epoch|unixtime|elapsed|step|period|yr|year|quarter|month"
    r"|week|day|hour|minute|second)s?(\W?(s|ms|us|ns|sec|min|h|utc)\W?)?"
)


def is_candidate(name: str, first: Sequence[Cell]) -> bool:
    """Whether a column may hold times, to judge by its name and first cells."""
    return bool(TIME_NAME.fullmatch(plain(name))) or _holds_dates(first)


def is_remark(cell: Cell) -> bool:
    """Whether a cell is words, and neither a value, a missing value nor a date."""
    return (
        is_words(cell)
        and (word := str(cell).strip().casefold()) not in MISSING
        and word not in TRUTH
        and not dates.WORDED.fullmatch(word[:80])
    )


def find(names: Sequence[str], spare: Mapping[int, Sequence[Cell]]) -> int | None:
    """The first spare column of dates, or else of steadily running numbers under a time's name."""
    dated = [i for i, cells in spare.items() if _holds_dates(cells[:20])]
    dated.sort(key=lambda i: _holds_times_of_day(spare[i]))
    running = (i for i in spare if _runs(completed(i, names, spare)))
    return dated[0] if dated else next(running, None)


def completed(index: int, names: Sequence[str], spare: Mapping[int, Sequence[Cell]]) -> list[Cell]:
    """A column's cells, joined to a time of day, or a month and day, in columns of their own."""
    cells = spare[index]
    named = {plain(names[i]): column for i, column in spare.items()}
    clocks = [column for i, column in spare.items() if i != index and _holds_times_of_day(column)]
    if plain(names[index]) in ("year", "yr") and "month" in named:
        rest = [named[part] for part in ("month", "day") if part in named]
    elif _holds_dates(cells[:20]) and len(set(cells)) < len(cells):
        rest = clocks[:1]
    else:
        rest = []
    if not rest:
        return list(cells)
    return [" ".join(map(as_text, parts)).strip() for parts in zip(cells, *rest, strict=True)]


def as_text(cell: Cell) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else cell.strip().removesuffix("T00:00:00")


def _holds_dates(cells: Sequence[Cell]) -> bool:
    texts = [str(cell) for cell in cells if not is_blank(cell)]
    suspects = [text for text in texts if re.search(r"\d", text) and not is_number(text)]
    return bool(suspects) and 2 * dates.are_dates(suspects).sum() > len(texts)


def _holds_times_of_day(cells: Sequence[Cell]) -> bool:
    return dates.is_time_of_day(as_text(cells[0]))


def _runs(cells: Sequence[Cell]) -> bool:
    """Whether nearly every cell is new, as in a count and unlike an hour of the day."""
    if _holds_dates(cells[:20]):
        return True
    try:
        values = [float(as_text(cell).replace(",", ".")) for cell in cells if not is_blank(cell)]
    except ValueError:
        return False
    steps = np.sign(np.diff(values))
    return abs(steps.sum()) >= 0.6 * len(steps) and len(set(values)) >= max(0.8 * len(values), 1)
