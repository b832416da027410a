"""A table of plain text, and how it is set in Markdown, in LaTeX and in a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from signalbench.report import text

HEADINGS = ("Scenario", "League", "Grid")  # columns that can head a run of rows instead


@dataclass(frozen=True)
class Entry:
    text: str
    order: float | None = None  # what a column of numbers is sorted by

    @classmethod
    def number(cls, value: float) -> "Entry":
        return cls(text.number(value), value)

    @classmethod
    def percent(cls, share: float) -> "Entry":
        return cls(text.percent(share), share)

    @classmethod
    def gap(cls, share: float) -> "Entry":
        return cls(text.gap(share), share)


@dataclass(frozen=True)
class TableRow:
    entries: dict[str, Entry]  # by column
    mark: str = ""  # its verdict and status, or "yardstick", for the page to style


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[TableRow]
    note: str = ""

    @classmethod
    def of(cls, title: str, rows: Iterable[Mapping[str, "Entry | str"]], note: str = "") -> "Table":
        """From plain rows, in which text needs no `Entry`."""
        entries = ({k: Entry(v) if isinstance(v, str) else v for k, v in r.items()} for r in rows)
        return cls(title, [TableRow(row) for row in entries], note)

    @cached_property
    def columns(self) -> list[str]:
        """Those with anything in them."""
        names: list[str] = []
        for headings in dict.fromkeys(tuple(row.entries) for row in self.rows):
            place = len(names)  # a new heading goes before the one that follows it in its row
            for name in reversed(headings):
                if name not in names:
                    names.insert(place, name)
                place = names.index(name)
        return [name for name in names if any(self.entry(row, name).text for row in self.rows)]

    @staticmethod
    def entry(row: TableRow, column: str) -> Entry:
        return row.entries.get(column, Entry(""))

    @cached_property
    def numeric(self) -> set[str]:
        entries = (item for row in self.rows for item in row.entries.items())
        return {name for name, entry in entries if entry.order is not None}

    def texts(self, row: TableRow, columns: Iterable[str]) -> list[str]:
        return [self.entry(row, name).text for name in columns]

    def groups(self) -> Iterator[tuple[str, list[TableRow]]]:
        """Runs of rows, each under a heading that saves their leading columns."""
        for heading, rows in groupby(self.rows, lambda row: self.texts(row, HEADINGS)):
            yield ": ".join(filter(None, heading)), list(rows)

    def sections(self) -> Iterator[tuple[str, list[list[str]]]]:
        """The same as text."""
        for heading, rows in self.groups():
            yield heading, [self.texts(row, self.narrow) for row in rows]

    @cached_property
    def narrow(self) -> list[str]:
        return [name for name in self.columns if name not in HEADINGS]


def as_markdown(table: Table) -> str:
    rule = ["--:" if name in table.numeric else "---" for name in table.columns]
    body = (map(text.markdown, table.texts(row, table.columns)) for row in table.rows)
    lines = (
        f"| {' | '.join(cells)} |" for cells in (map(text.markdown, table.columns), rule, *body)
    )
    title, note = text.markdown(table.title), text.markdown(table.note)
    return "\n".join([f"## {title}", "", *lines, "", note, ""])


def as_latex(table: Table) -> str:
    shape = "".join(_latex_column(table, name) for name in table.narrow)
    head = " & ".join(map(_latex_heading, table.narrow)) + r" \\"
    title, body = text.latex(table.title), []
    for heading, rows in table.sections():
        if heading:
            across = rf"\multicolumn{{{len(table.narrow)}}}{{l}}"
            body.append(rf"\addlinespace {across}{{\emph{{{text.latex(heading)}}}}} \\*")
        body += (" & ".join(map(text.latex, cells)) + r" \\" for cells in rows)
    return "\n".join(
        [
            r"% Needs \usepackage[T1]{fontenc} and \usepackage{array,booktabs,longtable}.",
            r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
            rf"\begin{{longtable}}{{{shape}}}",
            rf"\caption[{{{title}}}]{{{title}. {text.latex(table.note)}}} \\",
            *(r"\toprule", head, r"\midrule \endfirsthead"),
            *(r"\toprule", head, r"\midrule \endhead"),
            *body,
            r"\bottomrule",
            r"\end{longtable}\endgroup",
            "",
        ]
    )


def _latex_column(table: Table, name: str) -> str:
    if name in table.numeric:
        return "r"
    if max(len(table.entry(row, name).text) for row in table.rows) <= 14:
        return "l"
    return rf">{{\raggedright\arraybackslash}}p{{{14 if name == 'Method' else 7}em}}"


def _latex_heading(name: str) -> str:
    return (
        r"\shortstack[l]{"
        + r"\\".join(map(text.latex, textwrap.wrap(name, 8, break_long_words=False)))
        + "}"
    )


def as_text(table: Table) -> str:
    def cut(words: str) -> str:
        return text.shorten(text.line(words), 32)

    def padded(name: str, words: str) -> str:
        padding = " " * (widths[name] - _width(cut(words)))
        return padding + cut(words) if name in table.numeric else cut(words) + padding

    widths = {
        name: max(_width(cut(w)) for w in (name, *(table.entry(r, name).text for r in table.rows)))
        for name in table.narrow
    }
    lines = [text.line(table.title)]
    for heading, rows in [("", [table.narrow]), *table.sections()]:
        if heading:
            lines.append(f"  {text.line(heading)}:")
        lines += ("    " + "  ".join(map(padded, table.narrow, row)).rstrip() for row in rows)
    return "\n".join(lines)


def _width(words: str) -> int:
    """In a terminal, where East Asian characters take two places."""
    return sum(2 if unicodedata.east_asian_width(one) in "WF" else 1 for one in words)
