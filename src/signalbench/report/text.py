"""Numbers as words, and users' names as plain text in each format that we write."""

import csv
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# pdflatex stops at a Greek letter, and people name scenarios after their parameters.
GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
            "tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
        ),
        strict=True,
    )
)
# A plain number is no formula. One that has apostrophes before it gains another, to be read back.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*([\t\r]|\s*[=+\-@])")
LATEX = str.maketrans(
    {character: "\\" + character for character in "{}$&#_%"}
    | {character: "{" + character + "}" for character in "[]*`"}  # after \\, and in ligatures
    | {letter: rf"\ensuremath{{\{name}}}" for letter, name in GREEK.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def line(text: str) -> str:
    """On one line, without the control characters that a terminal would obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def without_folders(text: str) -> str:
    """With each absolute path cut down to its last part, since results get shared."""
    return re.sub(r"""(?<![^\s"'`(\[=,])/(?:[^/\s"']+(?: [^/\s"']+)?/)+""", "", text)


def shareable(value: Any) -> Any:
    """JSON-like content, with each absolute path cut down to its last part."""
    if isinstance(value, dict):
        return {key: shareable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shareable(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def shorten(text: str, width: int) -> str:
    """Cut in the middle, since generated names differ at their ends."""
    half = (width - 1) // 2
    return text if len(text) <= width else text[:half] + "…" + text[-half:]


def markdown(text: str) -> str:
    # An underscore inside a word is plain text already, and reads better left alone.
    marks = r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", line(text)).replace("&", "&amp;").replace("<", "&lt;")


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", line(text).translate(LATEX))


def spreadsheet(value: object) -> object:
    """A CSV field. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    if isinstance(value, str):
        return "'" + value if FORMULA.match(value) else value
    return "" if isinstance(value, float) and math.isnan(value) else value


def from_spreadsheet(field: str) -> str:
    """The text that `spreadsheet` was given."""
    return field[1:] if field.startswith("'") and FORMULA.match(field) else field


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(spreadsheet, row) for row in rows)


def slug(text: str) -> str:
    """Part of a file's name, safe in any shell and in LaTeX. Distinct texts may share one."""
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:60]


def number(value: float | None, digits: int = 4) -> str:
    """To so many significant digits, trailing zeros included; nothing for a missing number."""
    if value is None or math.isnan(value):
        return ""
    if 10 ** (digits - 1) <= abs(value) < 1e7 or math.isinf(value):
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def located(value: float, low: float, high: float) -> tuple[str, str, str]:
    """A value and the ends of its interval, with digits enough to tell them apart."""
    if not 0 < high - low < math.inf or not 1e-6 < max(abs(low), abs(high)) < 1e15:
        return number(value), number(low), number(high)
    decimals = max(0, 2 - math.floor(math.log10(high - low)))
    first, second, third = (f"{one:z.{decimals}f}" for one in (value, low, high))
    return first, second, third


def percent(share: float) -> str:
    if math.isnan(share):
        return ""
    value = 100 * share
    if abs(value) >= 1e6:
        return f"{value:.1e}%"
    decimals = 2 if abs(value) < 0.995 else 1 if abs(value) < 99.95 else 0
    return f"{value:z.{decimals}f}%"


def gap(share: float) -> str:
    """A ratio of errors less 1: as "12%", or from twice the error on, as "440 times"."""
    if not share >= 1:
        return percent(share)
    ratio = float(f"{1 + share:.2g}")
    if ratio > 1e100:
        return "infinite"
    digits = ".1f" if ratio < 10 else ",.0f" if ratio < 1e7 else ".1e"
    return f"{ratio:{digits}} times"


def against(share: float, base: str) -> str:
    """The same in a sentence: "12% above the floor", or "440 times the floor"."""
    if abs(share) < 5e-5:
        return f"level with {base}"
    if share >= 1:
        return f"{gap(share)} {base}".replace("infinite", "infinitely far above", 1)
    return f"{percent(abs(share))} {'above' if share > 0 else 'below'} {base}"


def between(low: float, high: float) -> str:
    """An interval of gaps. Its lower end shows its sign however small, since verdicts follow it."""
    if math.isnan(low):
        return ""
    start = f"{100 * low:.1g}%" if 0 < low < 1e-4 else gap(low)
    return f"{start} to {gap(high)}"


def duration(seconds: float) -> str:
    for unit, size in (("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= size * (10 if unit == "min" else 1):
            return f"{number(seconds / size, 2)} {unit}"
    return "" if math.isnan(seconds) else "0"


def count(amount: int, noun: str) -> str:
    plural = noun if noun.endswith("series") else f"{noun}s"
    return f"{amount:,} {noun if amount == 1 else plural}"


def listing(names: Iterable[str], most: int = 4) -> str:
    """The distinct names, as in "a, b, c and 7 more"."""
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def subject(names: Iterable[str], singular: str, plural: str) -> str:
    """A listing with its verb, as in "a and b are"."""
    items = list(dict.fromkeys(names))
    return f"{listing(items)} {plural if items[1:] else singular}"
