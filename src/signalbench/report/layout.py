"""A table of plain text, and how it is set in Markdown, in LaTeX and in a terminal."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from signalbench.report import text

HEADINGS = ("Scenario", "League", "Grid")  # columns that can head a run of rows instead


@dataclass(frozen=True)
class Entry:
    text: str
    order: float | None = None  # what a column of numbers is sorted by


@dataclass(frozen=True)
class Row:
    entries: dict[str, Entry]  # by column
    mark: str = ""  # its verdict and status, or "floor", for the page to style


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    note: str = ""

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
    def entry(row: Row, column: str) -> Entry:
        return row.entries.get(column, Entry(""))

    @cached_property
    def numeric(self) -> set[str]:
        entries = (item for row in self.rows for item in row.entries.items())
        return {name for name, entry in entries if entry.order is not None}

    def texts(self, row: Row, columns: Iterable[str]) -> list[str]:
        return [self.entry(row, name).text for name in columns]

    def sections(self) -> Iterator[tuple[str, list[list[str]]]]:
        """For narrow media: runs of rows, each under a heading that saves their leading columns."""
        for heading, rows in groupby(self.rows, lambda row: self.texts(row, HEADINGS)):
            yield ": ".join(filter(None, heading)), [self.texts(row, self.narrow) for row in rows]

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
    def cut(cell: str) -> str:
        return text.shorten(text.line(cell), 32)

    pads = []
    for name in table.narrow:
        width = max(
            len(cut(cell)) for cell in (name, *(table.entry(row, name).text for row in table.rows))
        )
        pads.append((">" if name in table.numeric else "<") + str(width))
    lines = [text.line(table.title)]
    for heading, rows in [("", [table.narrow]), *table.sections()]:
        lines += [f"  {heading}:"] * bool(heading)
        lines += ("    " + "  ".join(map(format, map(cut, cells), pads)).rstrip() for cells in rows)
    return "\n".join(lines)
