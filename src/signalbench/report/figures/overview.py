"""The maps of a study: scenarios against methods or sides, coloured by distance from the floor."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, product
from statistics import median
from typing import get_args

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from signalbench.evaluation.contests import best_of_sides, open_to
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.methods.bases.method import Knows, Side
from signalbench.report import text
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, Look, name
from signalbench.report.prose.rankings import HANDED
from signalbench.study.scenarios import Scenario

ROWS, COLUMNS = 100, 32  # the most that it shows
STEPS = {0.01: "within 1%", 0.03: "3%", 0.1: "10%", 0.3: "30%", 1: "2 times", 9: "10 times"}
SHADES = colormaps["YlGnBu"](np.linspace(0.03, 0.95, len(STEPS) + 1))
FAILED: Look = {"facecolor": "#FBE3D6", "edgecolor": style.RED}
TRAINING = {"train_steps": "row", "train_sequences": "sequence"}
COLUMN_INCHES, LETTER_INCHES = 0.42, 0.068

Column = tuple[Knows, str]  # with a label or a side


def overview(every: Sequence[Ranking]) -> Drawing | None:
    """Of every method."""
    rankings = every[:ROWS]
    if not any(ranking.ranked for ranking in rankings):
        return None
    entries = [_entries(ranking) for ranking in rankings]
    columns, left_out = _columns(rankings, entries)
    caption = _caption(rankings, len(every) - len(rankings), left_out)
    return Drawing(_map(rankings, entries, columns), caption)


def by_side(every: Sequence[Ranking]) -> Drawing | None:
    """For each thing that one may know, the best classical method, hybrid and network."""
    rankings = every[:ROWS]
    entries = [_best_of_sides(ranking) for ranking in rankings]
    columns = [one for one in product(HANDED, get_args(Side)) if any(one in row for row in entries)]
    if len({knows for knows, _ in columns}) < 2 or len({side for _, side in columns}) < 2:
        return None
    caption = _caption(rankings, len(every) - len(rankings), 0)
    picked = " Each square names the best of its side, picked on the test rows."
    return Drawing(_map(rankings, entries, columns, named=True), caption + picked)


def _map(
    rankings: Sequence[Ranking],
    entries: list[dict[Column, RankedMethod]],
    columns: list[Column],
    named: bool = False,
) -> Figure:
    """If `named`, each square is large enough to say whose it is."""
    asked, rows = _rows(rankings)
    margin = 0.3 + LETTER_INCHES * max(map(len, rows))
    width = max(style.WIDTH, margin + COLUMN_INCHES * (1 + 1.2 * named) * len(columns))
    figure = Figure(
        figsize=(width, 2.3 + (0.25 + 0.1 * named) * len(rankings)), layout="constrained"
    )
    axes = figure.add_subplot()
    distances = np.full((len(rankings), len(columns)), np.nan)
    for row, column in np.ndindex(distances.shape):
        if one := entries[row].get(columns[column]):
            distances[row, column] = _distance(rankings[row], one)
            _annotate(axes, row, column, one, float(distances[row, column]), named)
    shades = np.where(np.isnan(distances), np.nan, np.searchsorted([*STEPS], distances))
    norm = BoundaryNorm(np.arange(len(SHADES) + 1) - 0.5, len(SHADES))
    grid = np.arange(len(columns) + 1) - 0.5, np.arange(len(rankings) + 1) - 0.5
    axes.pcolormesh(*grid, shades, cmap=ListedColormap(SHADES), norm=norm, ec="white", lw=0.8)
    _label(axes, rows, columns, (width - margin) / len(columns))
    families = [ranking.scenario.family for ranking in rankings]
    for row, (above, below) in enumerate(pairwise(families)):
        if above != below and len(set(families)) < len(families):
            axes.axhline(row + 0.5, color="white", linewidth=3.5, zorder=1.5)

    floors = any(ranking.yardstick for ranking in rankings)
    base = "the best possible" if floors else "the first method"
    figure.suptitle(f"{name(asked, 60)}: error above {base}", x=0.005, ha="left")
    keys = [Patch(color=c, label=k) for c, k in zip(SHADES, [*STEPS.values(), "more"], strict=True)]
    keys.append(Patch(**FAILED, label="failed"))
    figure.legend(
        handles=keys,
        loc="outside lower center",
        ncols=len(keys),
        columnspacing=1.2,
        title="    ".join(_marks(rankings)),
        title_fontsize=8,
    )
    return figure


def _entries(ranking: Ranking) -> dict[Column, RankedMethod]:
    """The best setting of each label."""
    return {(one.knows, one.label): one for one in reversed(ranking.methods)}


def _best_of_sides(ranking: Ranking) -> dict[Column, RankedMethod]:
    best: dict[Column, RankedMethod] = {}
    for knows in {one.knows for one in ranking.methods}:
        sides = best_of_sides(open_to(knows, ranking.methods))
        best |= {(knows, side): one for side, one in sides.items()}
    return best


def _distance(ranking: Ranking, one: RankedMethod) -> float:
    if ranking.yardstick and ranking.floor_mse:
        return one.excess
    if not one.rank:
        return math.nan
    own, least = ranking.score(one), ranking.score(ranking.ranked[0])
    return own / least - 1 if least else math.inf if own else 0.0


def _columns(
    rankings: Sequence[Ranking], entries: list[dict[Column, RankedMethod]]
) -> tuple[list[Column], int]:
    """The most widely entered labels, by what they know and typical distance; and how many more."""
    distances = defaultdict(list)
    for ranking, row in zip(rankings, entries, strict=True):
        for column, one in sorted(row.items()):
            distances[column].append(_distance(ranking, one) if one.rank else math.inf)
    entered = Counter({column: len(found) for column, found in distances.items()})
    shown = [column for column, _ in entered.most_common(COLUMNS)]
    shown.sort(key=lambda one: ([*HANDED].index(one[0]), median(distances[one]), one[1]))
    return shown, len(entered) - len(shown)


def _annotate(
    axes: Axes, row: int, column: int, one: RankedMethod, distance: float, named: bool
) -> None:
    if one.rank:
        words = brief(distance) + ("!" if one.status == "unreliable" else "")
        ink = "white" if distance > 0.3 else "black"
    else:
        axes.add_patch(Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, **FAILED, zorder=2))
        words, ink = "failed", "#8A3200"
    look: Look = {"ha": "center", "va": "center", "color": ink, "in_layout": False}
    axes.text(column, row - 0.17 * named, words, size=8, **look)
    if named:
        axes.text(column, row + 0.24, name(one.label, 20), size=5.8, **look)


def brief(share: float) -> str:
    """`text.gap`, in the space of five characters."""
    if share >= 1:
        ratio = float(f"{1 + share:.2g}")
        return f"{ratio:g}\N{MULTIPLICATION SIGN}" if ratio < 1e4 else ">10k\N{MULTIPLICATION SIGN}"
    return f"{100 * share:z.{1 if abs(share) < 0.0995 else 0}f}%"


def _rows(rankings: Sequence[Ranking]) -> tuple[str, list[str]]:
    """What the rows have in common, and a name for each."""
    floors = any(ranking.yardstick for ranking in rankings)
    marks = {"floor": "", "reference": " *", "": " †" if floors else ""}
    if len({ranking.scenario for ranking in rankings}) == 1:
        return rankings[0].scenario.name, [name(r.asked, 50) + marks[r.yardstick] for r in rankings]
    ((usual, _),) = Counter(ranking.question for ranking in rankings).most_common(1)
    rows = []
    for ranking in rankings:
        task, target = ranking.question
        other = f" ({task.kind} {target})" if task.horizon <= 1 else f" ({ranking.question})"
        question = "" if ranking.question == usual else other
        rows.append(_row_name(ranking.scenario) + question + marks[ranking.yardstick])
    return usual.doing, rows


def _row_name(scenario: Scenario) -> str:
    """A grid over the amount of training data reads as "linear, 300 rows"."""
    match list(scenario.swept.items()):
        case [(key, int(amount))] if key in TRAINING:
            return f"{name(scenario.family, 28)}, {text.count(amount, TRAINING[key])}"
    return name(scenario.name, 40)


def _label(axes: Axes, rows: list[str], columns: list[Column], inches: float) -> None:
    """`inches` is the width of a column."""
    axes.set_yticks(range(len(rows)), rows)
    labels = [name(label, 26) for _, label in columns]
    slanted: Look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    crowded = LETTER_INCHES * max(map(len, labels)) > inches
    axes.set_xticks(range(len(labels)), labels, **slanted if crowded else {})
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    start = 0
    groups = [(knows, len(list(run))) for knows, run in groupby(c[0] for c in columns)]
    for knows, size in groups if groups[1:] else ():
        letters = int(size * inches / LETTER_INCHES)
        axes.annotate(
            textwrap.fill(f"given {HANDED[knows]}", letters, break_long_words=False),
            (start + (size - 1) / 2, 1),
            (0, 3),
            axes.get_xaxis_transform(),
            "offset points",
            ha="center",
            va="bottom",
            size=9 if letters > 11 else 6.5,
        )
        if start:
            axes.axvline(start - 0.5, color="black", linewidth=1.2, zorder=3)
        start += size


def _marks(rankings: Sequence[Ranking]) -> Iterator[str]:
    """The figure explains these itself, since it is also shown without its caption."""
    yardsticks = {ranking.yardstick for ranking in rankings}
    if any(one.status == "unreliable" for ranking in rankings for one in ranking.tops):
        yield "! unreliable"
    if "reference" in yardsticks:
        yield "* against a reference, which only approximates the best possible"
    if "" in yardsticks and len(yardsticks) > 1:
        yield "† against the first method"


def _caption(rankings: Sequence[Ranking], more_rows: int, more_labels: int) -> str:
    caption = "How far each method's error is above that of the first method."
    if any(ranking.yardstick for ranking in rankings):
        caption = "How far each method's MSE is above the floor, the best possible error."
    caption += " Paler is better, and blank is not entered."
    if any(TRAINING.keys() & ranking.scenario.swept.keys() for ranking in rankings):
        caption += " Rows and sequences are those of training."
    if any(one.tried > 1 for ranking in rankings for one in ranking.tops):
        caption += " A grid is shown at its best setting."
    for more, noun in ((more_rows, "more row"), (more_labels, "more method")):
        if more:
            caption += f" It leaves out {text.count(more, noun)}."
    return caption
