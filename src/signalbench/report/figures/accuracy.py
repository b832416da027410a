"""Figures of how the methods rank: by excess, against cost, over time and along a sweep."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes

from signalbench.core.arrays import Array
from signalbench.evaluation.ranking import LEAGUES, RankedMethod, Ranking
from signalbench.evaluation.scoring import CMSE_ROWS, Score
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, Look, name
from signalbench.report.sweeps import Sweep

MARKS: dict[str, Look] = {
    "best": {"color": style.BLUE, "marker": "D", "markersize": 6},
    "tied": {"color": style.SKY, "marker": "o"},
    "worse": {"color": style.RED, "marker": "s", "markerfacecolor": "white"},
    "classical": {"color": style.BLUE, "marker": "o"},
    "network": {"color": style.RED, "marker": "s"},
    "hybrid": {"color": style.PINK, "marker": "^"},
    "ensemble": {"color": style.GREEN, "marker": "D"},
    "unreliable": {"color": style.GREY, "marker": "X"},
}
FLOOR: Look = {"color": "black", "linewidth": 0.8}
SIGNALS = 18  # in the figure of error against time
FURTHEST = 1e12  # a larger excess is drawn here
PICKED = "A grid is shown at its best setting, which was picked on the test rows."


def excess(every: list[Ranking], headline: Ranking) -> Drawing | None:
    """Intervals of the excess; without a floor, the intervals that the verdicts are read off."""
    others = (ranking for ranking in every if ranking is not headline)
    rankings = [r for r in (headline, *others) if len(r.shortlist(2)) > 1][:4]
    if not rankings:
        return None
    first = rankings[0]
    shown = [one for ranking in rankings for one in ranking.shortlist(20)]
    leagues = {one.label: LEAGUES.index(one.league) for one in shown}
    labels = sorted(leagues, key=lambda label: -leagues[label])
    title = f"{first.scenario.name}: distance from the {_base(first)}"
    figure, panels = style.panels(title, len(rankings), 4, 0.8 + 0.19 * len(labels))
    looks: dict[str, Look] = {}
    for axes, ranking in zip(panels, rankings, strict=True):
        looks |= _intervals(axes, ranking, labels)
        axes.set_title(textwrap.fill(name(ranking.asked, 60), 80 // len(rankings)))
        for row, (above, below) in enumerate(pairwise(labels)):
            if leagues[above] != leagues[below]:
                axes.axhline(row + 0.5, color=style.GREY, linestyle=":")
    panels[0].set_yticks(range(len(labels)), [name(label, 26) for label in labels])
    style.key(figure, ((k, look | {"linestyle": ""}) for k, look in looks.items()), below=True)
    caption = f"{_measure(first)}, with 95% intervals."
    if len(set(leagues.values())) > 1:
        caption += " Dotted lines part the methods by what they were handed, most at the top."
    return Drawing(figure, f"{caption} {_picked(shown)}")


def cost(ranking: Ranking) -> Drawing | None:
    tops = ranking.shortlist(12)
    if len(tops) < 3:
        return None
    figure, (axes,) = style.panels(_title(ranking, "accuracy against cost"), height=2.8)
    looks = _looks(ranking, tops, linestyle="")
    every = []
    for top, (_, look) in zip(tops, looks, strict=True):
        points = [
            (max(one.mean("seconds"), 1e-5), _distance(ranking, one)[0])
            for one in ranking.settings_of(top.label)
        ]
        axes.plot(*np.transpose(points), **look, markersize=3.5, alpha=0.4)
        axes.plot(
            *points[0], **look, markersize=7, markeredgecolor="black", markeredgewidth=0.5, zorder=3
        )
        every += points
    axes.axhline(0, **FLOOR)
    style.log_axis(axes.xaxis, (seconds for seconds, _ in every))
    style.excess_axis(axes.yaxis, (share for _, share in every))
    axes.set(xlabel="CPU seconds to fit and estimate", ylabel=_measure(ranking))
    axes.grid()
    style.key(figure, looks)
    rest = " Small marks are the other settings of a grid." if _picked(tops) else ""
    return Drawing(figure, f"Lower and further left is better. Time covers all tasks.{rest}")


def against_time(rankings: Sequence[Ranking]) -> Drawing | None:
    """A panel for each signal, at the last of its settings."""
    shown = [*{one.scenario.family: one for one in rankings if one.ranked}.values()][:SIGNALS]
    if len(shown) < 2:
        return None
    title = f"{shown[0].doing}: error against the time for one reading"
    figure, panels = style.panels(title, len(shown), 3, 2.1)
    marked = set()
    for axes, ranking in zip(panels, shown, strict=True):
        tops = [one for one in ranking.tops if one.rank]
        points = [(1e6 * max(o.mean("step_seconds"), 1e-9), _distance(ranking, o)[0]) for o in tops]
        for one, point in zip(tops, points, strict=True):
            marked.add(mark := one.side if one.status == "ok" else one.status)
            axes.plot(*point, **MARKS[mark], linestyle="", alpha=0.8)
        axes.axhline(0, **FLOOR)
        style.log_axis(axes.xaxis, (microseconds for microseconds, _ in points))
        style.excess_axis(axes.yaxis, (share for _, share in points))
        axes.set_title(name(ranking.scenario.family))
        axes.grid()
    figure.supxlabel("Microseconds of CPU for one row, in a pass over the whole series")
    figure.supylabel(_measure(shown[0]))
    style.key(figure, [(mark, MARKS[mark] | {"linestyle": ""}) for mark in sorted(marked)])
    return Drawing(figure, "Each mark is a method. Lower and further left is better.")


def over_time(ranking: Ranking) -> Drawing | None:
    tops = ranking.shortlist(10)
    if len(tops) < 2 or ranking.scaled:
        return None
    figure, (total, above) = style.panels(_title(ranking, "CMSE over time"), 2, 2, 2.7)
    rows, base = _cumulative(tops[0].scores, floor=bool(ranking.yardstick))
    looks = _looks(ranking, tops, marker="")
    curves = np.array([_cumulative(one.scores)[1] for one in tops])
    for curve, (_, look) in zip(curves, looks, strict=True):
        total.plot(rows, curve, **look)
        above.plot(rows, curve - base, **look)
    if ranking.yardstick:
        total.plot(rows, base, **FLOOR)
        looks.append((f"the {ranking.yardstick}", FLOOR))
    above.axhline(0, **FLOOR)
    cut = ""
    # One method far behind would flatten the rest.
    for axes, heights, slack in ((total, curves, 4), (above, curves - base, 8)):
        usual = slack * np.sort(heights.max(axis=1))[len(tops) // 2]
        if heights.max() > usual > 0:
            top = heights[heights[:, -1] <= usual].max()
            axes.set_ylim(heights.min() - 0.04 * top, 1.3 * top)
            cut = "A line far behind leaves the panel."
    total.set(xlabel="scored rows", title="CMSE")
    above.set(xlabel="scored rows", title=f"CMSE above the {_base(ranking)}")
    style.key(figure, looks)
    caption = "The sum of the MSEs of blocks of 100 rows, as it builds up"
    caption += " over all rolling origins." if ranking.scenario.data else ", for a mean replicate."
    return Drawing(figure, f"{caption} {cut} {_picked(tops)}")


def sweep(sweep: Sweep) -> Drawing | None:
    last = sweep.rankings[-1]
    tops = last.shortlist(8)
    looks = _looks(last, tops)
    if len(looks) < 2 or len({_base(ranking) for ranking in sweep.rankings}) > 1:
        return None
    figure, (axes,) = style.panels(f"{sweep.name}: {last.question}, by {sweep.key}", height=3.4)
    every = []
    for top, (_, look) in zip(tops, looks, strict=True):
        points = [
            _distance(ranking, members[0])
            if (members := ranking.settings_of(top.label))
            else (math.nan,) * 3
            for ranking in sweep.rankings
        ]
        middle, low, high = np.transpose(points)
        axes.plot(sweep.values, middle, **look)
        axes.fill_between(sweep.values, low, high, color=look["color"], alpha=0.13, linewidth=0)
        every += [*middle]
    axes.axhline(0, **FLOOR)
    style.log_axis(axes.xaxis, sweep.values)
    if len(sweep.values) <= 8:
        axes.set_xticks(sweep.values, [f"{value:,}" for value in sweep.values])
    style.excess_axis(axes.yaxis, every)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], min(2 * np.nanmin(every), -0.004)))
    axes.set(xlabel=name(sweep.key), ylabel=_measure(last))
    axes.grid()
    style.key(figure, looks)
    return Drawing(figure, f"Shading is a 95% interval. {sweep.story} {_picked(last.tops)}")


def _intervals(axes: Axes, ranking: Ranking, labels: list[str]) -> dict[str, Look]:
    """A row for each label. Returns the marks that it used."""
    marked, every = defaultdict(list), []
    for one in ranking.tops:
        if one.rank and one.label in labels:
            marked[_mark(ranking, one)].append((labels.index(one.label), *_distance(ranking, one)))
    for mark, points in marked.items():
        rows, middle, low, high = np.transpose(points)
        axes.hlines(rows, low, high, color=MARKS[mark]["color"])
        axes.plot(middle, rows, **MARKS[mark], linestyle="")
        every += [*middle, *low, *high]
    axes.axvline(0, **FLOOR)
    axes.hlines(range(len(labels)), 0, 1, "#F0F0F0", transform=axes.get_yaxis_transform(), zorder=0)
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
    style.excess_axis(axes.xaxis, every)
    axes.grid(axis="x")
    return {mark: MARKS[mark] for mark in marked}


def _mark(ranking: Ranking, one: RankedMethod) -> str:
    """A verdict is shown only on the interval that it is read off."""
    if one.status == "unreliable":
        return one.status
    return one.side if ranking.yardstick else one.verdict


def _looks(ranking: Ranking, shown: list[RankedMethod], **changes: str) -> list[tuple[str, Look]]:
    """A label keeps its look from one scenario to the next, wherever it ranks."""
    labels = sorted(one.label for one in ranking.tops)
    return [(_marked(one), style.look(labels.index(one.label)) | changes) for one in shown]


def _marked(one: RankedMethod) -> str:
    return name(one.label, 26) + (" (unreliable)" if one.status == "unreliable" else "")


def _measure(ranking: Ranking) -> str:
    return f"{'MSE' if ranking.yardstick else ranking.title} above the {_base(ranking)}"


def _base(ranking: Ranking) -> str:
    return ranking.yardstick or "first method"


def _distance(ranking: Ranking, one: RankedMethod) -> tuple[float, float, float]:
    """How far its MSE is above that of the `_base`, and the ends of the interval."""
    if ranking.yardstick:
        found = one.excess, *one.excess_interval
    else:
        found = (0, 0, 0) if one in ranking.leaders else (one.gap.value, one.gap.low, one.gap.high)
    middle, low, high = np.minimum(found, FURTHEST).tolist()
    return middle, low, high


def _cumulative(scores: list[Score], floor: bool = False) -> tuple[Array, Array]:
    """Rows and the CMSE so far: a file's origins end to end, or else the mean of the replicates."""
    rows, steps = [], []
    for score in scores:
        source = score.floor if floor and score.floor else score
        rows.append(score.block_rows)
        steps.append(source.squared * score.rows / CMSE_ROWS)
    if scores[0].cell.scenario.data:
        return np.cumsum(np.concatenate([[0], *rows])), np.cumsum(np.concatenate([[0], *steps]))
    return np.cumsum([0, *rows[0]]), np.cumsum([0, *np.mean(steps, axis=0)])


def _title(ranking: Ranking, subject: str) -> str:
    return f"{name(ranking.scenario.name, 50)}: {ranking.asked}, {subject}"


def _picked(shown: list[RankedMethod]) -> str:
    return PICKED if any(one.tried > 1 for one in shown) else ""
