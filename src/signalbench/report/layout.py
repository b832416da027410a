"""A table of plain text, and how it is set in Markdown, in LaTeX and in a terminal."""

from dataclasses import dataclass
from functools import cached_property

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

    @property
    def columns(self) -> list[str]:
        """Those with anything in them."""
        names = dict.fromkeys(name for row in self.rows for name in row.entries)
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
    grid = table.grid()
    kinds = (
        "r" if cells[0] in table.numeric else "l" if max(map(len, cells)) <= 16 else "p{8em}"
        for cells in zip(*grid, strict=True)
    )
    head, *body = (" & ".join(map(text.latex, cells)) + r" \\" for cells in grid)
    shape = "".join(kinds).replace("p", r">{\raggedright\arraybackslash}p")
    return "\n".join(
        [
            r"% Needs \usepackage{array,booktabs,longtable}.",
            r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{shape}}}",
            rf"\caption{{{text.latex(f'{table.title}. {table.note}')}}} \\",
            *(r"\toprule", head, r"\midrule \endfirsthead"),
            *(r"\toprule", head, r"\midrule \endhead"),
            *body,
            r"\bottomrule",
            r"\end{longtable}\endgroup",
            "",
        ]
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
