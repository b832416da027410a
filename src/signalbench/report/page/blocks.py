"""What a page is made of. report.html sets each kind of block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from signalbench.report.figures.gallery import Picture
from signalbench.report.layout import Table
from signalbench.report.text import count

ROWS = 200  # the most that the page shows of one table or list


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["", "note", "alert"] = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Terms:
    meanings: dict[str, str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks that a click opens."""

    title: str
    blocks: list[Block]
    aside: str = ""
    open: bool = False


Block = Paragraph | Heading | Bullets | Terms | Code | Fold | Table | Picture


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Page:
    title: str
    answer: list[Block]
    lead: list[Block]  # what follows the answer at once
    sections: list[Section]


def paragraph(sentences: Iterable[str], style: Literal["", "note", "alert"] = "") -> list[Block]:
    text = " ".join(filter(None, sentences))
    return [Paragraph(text, style)] if text else []


def bullets(sentences: Iterable[str]) -> list[Block]:
    items = list(filter(None, sentences))
    if items[ROWS:]:
        items[ROWS:] = [f"This page leaves out {len(items) - ROWS:,} more."]
    return [Bullets(items)] if items else []


def bounded(table: Table, rest: str = "the CSV files have the rest") -> Iterator[Block]:
    if table.rows[ROWS:]:
        note = f"These are the first {ROWS} of {count(len(table.rows), 'row')}; {rest}."
        yield replace(table, rows=table.rows[:ROWS], note=f"{note} {table.note}")
    elif table.rows:
        yield table


def titled(table: Table, rest: str = "the CSV files have the rest") -> list[Block]:
    return [Heading(table.title), *bounded(table, rest)] if table.rows else []


def folded(title: str, blocks: Iterable[Block]) -> list[Block]:
    inside = list(blocks)
    return [Fold(title, inside)] if inside else []
