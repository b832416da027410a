"""What the figures share: colours that suit colour-blind readers, panels and axes."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import (
    EngFormatter,
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
)
from numpy.typing import NDArray

from signalbench.report import text
from signalbench.report.figures import fonts

Look = dict[str, Any]  # keyword arguments for a line

WIDTH = 9.0  # inches
# Okabe and Ito's colours, less the yellow that fades on white. Shapes and dashes differ too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, RED, GREEN, PINK, ORANGE, SKY = COLOURS
GREY = "#8C8C8C"
MARKERS = "os^DvPX"
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)))

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "figure.dpi": 130,
    "date.converter": "concise",
    "font.size": 9,
    "axes.unicode_minus": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # finding a place for each title is slow
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.titlesize": 11,  # not bold, since each further font costs a PDF a tenth of a second
    "figure.labelsize": 9,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
}


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    caption: str


def drawing_style() -> AbstractContextManager[None]:
    """The context in which figures are drawn and saved."""
    return matplotlib.style.context(["default", SETTINGS])


def save(figure: Figure, paths: Iterable[Path]) -> None:
    """In the format that each path's suffix names."""
    truetype = fonts.use_fallbacks(figure)
    if engine := figure.get_layout_engine():  # lay it out once, not once for each format
        engine.execute(figure)
        figure.set_layout_engine(None)
    # Publishers refuse the default, Type 3, but only TrueType fonts can be embedded as Type 42.
    with matplotlib.rc_context({"pdf.fonttype": 42 if truetype else 3}):
        for path in paths:
            undated = {"CreationDate": None} if path.suffix == ".pdf" else None
            figure.savefig(path, metadata=undated)


def panels(
    title: str, count: int = 1, across: int = 1, height: float = 2.4
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each so many inches high."""
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure(figsize=(WIDTH, 0.6 + down * height), layout="constrained")
    if title:
        figure.suptitle(name(title, 110), x=0.005, ha="left")
    grid = figure.add_gridspec(down, across)
    return figure, [figure.add_subplot(grid[place]) for place in range(count)]


def name(words: str, width: int = 32) -> str:
    """A user's words, as a figure can hold them."""
    return fonts.drawable(text.shorten(text.line(words), width))


def look(place: int) -> Look:
    """A colour, a marker and a dash. The same three recur only after 210 lines."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": MARKERS[place % len(MARKERS)],
        "linestyle": DASHES[place % len(DASHES)],
    }


def key(figure: Figure, looks: Iterable[tuple[str, Look]], below: bool = False) -> None:
    """A legend outside the panels."""
    names, styles = zip(*looks, strict=True)
    figure.legend(
        [Line2D([], [], **style) for style in styles],
        names,
        loc="outside lower center" if below else "outside right center",
        ncols=len(names) if below else 1,
        handlelength=1.6 if below else 3,
    )


def time_axis(axis: Axis, times: NDArray[Any], ticks: int) -> None:
    """About so many ticks, on dates or on numbers."""
    if times.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=ticks + 2)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))


def log_axis(axis: Axis, values: Iterable[float]) -> None:
    """A logarithmic scale for positive values that span enough to need one."""
    low, *_, high = sorted([*values] * 2)
    if low <= 0 or high < 8 * low:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    _rescale(axis, "log")
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def excess_axis(axis: Axis, shares: Iterable[float]) -> None:
    """Percentages: linear near zero and, if some are large, logarithmic further out."""
    largest = max((abs(share) for share in shares if math.isfinite(share)), default=0)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if largest > 0.3:
        # The contest is within a few per cent of the floor, however far off the last method is.
        decades = math.ceil(math.log10(largest)) + 2
        stride = math.ceil(decades / (4 if decades <= 6 else 3))  # longer labels need more room
        _rescale(axis, SymmetricalLogScale(axis, linthresh=0.01, linscale=stride))
        ticks = [10.0**power for power in range(-2, decades - 1, stride)]
        ticks = [tick - 1 if tick > 1 else tick for tick in ticks]  # 10 times is 900% more
        axis.set_major_locator(FixedLocator(sorted([0, *ticks, *(-t for t in ticks if t <= 1)])))
    axis.set_major_formatter(FuncFormatter(_share))


def _share(share: float, _: object) -> str:
    if share < 1:
        return f"{100 * share:.7g}%"
    return EngFormatter("\N{MULTIPLICATION SIGN}", sep="")(1 + share)  # k for thousands, and so on


def _rescale(axis: Axis, scale: str | SymmetricalLogScale) -> None:
    axis.axes.set(**{"xscale" if isinstance(axis, XAxis) else "yscale": scale})
    axis.axes.autoscale_view()
    axis.set_minor_locator(NullLocator())
