"""A table of plain text, and how it is set in Markdown, in LaTeX and in a terminal."""

import textwrap
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from signalbench.report import text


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

    def grid(self) -> list[list[str]]:
        columns = self.columns
        return [columns, *([self.entry(row, name).text for name in columns] for row in self.rows)]


def as_markdown(table: Table) -> str:
    head, *body = ([text.markdown(cell) for cell in cells] for cells in table.grid())
    rule = ["--:" if name in table.numeric else "---" for name in table.columns]
    lines = (f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
    title, note = text.markdown(table.title), text.markdown(table.note)
    return "\n".join([f"## {title}", "", *lines, "", note, ""])


def as_latex(table: Table) -> str:
    """A long table, narrow enough for a page: each scenario heads its rows."""
    columns = [name for name in table.columns if name != "Scenario"]
    shape = "".join(_latex_column(table, name) for name in columns)
    head = " & ".join(map(_latex_heading, columns)) + r" \\"
    title, body = text.latex(table.title), []
    for scenario, rows in groupby(table.rows, lambda row: table.entry(row, "Scenario").text):
        heading = rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{text.latex(scenario)}}}}} \\*"
        body += [rf"\addlinespace {heading}"] * bool(scenario)
        for row in rows:
            body.append(" & ".join(text.latex(table.entry(row, c).text) for c in columns) + r" \\")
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
    return rf">{{\raggedright\arraybackslash}}p{{{9 if name == 'Method' else 6}em}}"


def _latex_heading(name: str) -> str:
    return (
        r"\shortstack[l]{"
        + r"\\".join(map(text.latex, textwrap.wrap(name, 10, break_long_words=False)))
        + "}"
    )


def as_text(table: Table) -> str:
    grid = [[text.shorten(text.line(cell), 40) for cell in cells] for cells in table.grid()]
    widths = [max(map(len, cells)) for cells in zip(*grid, strict=True)]
    pads = [str.rjust if name in table.numeric else str.ljust for name in table.columns]
    lines = (
        "  ".join(["", *(pad(c, w) for pad, c, w in zip(pads, cells, widths, strict=True))])
        for cells in grid
    )
    return "\n".join([text.line(table.title), *map(str.rstrip, lines)])
