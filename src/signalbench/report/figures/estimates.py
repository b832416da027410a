"""Figures of the series themselves, and of what the methods made of them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Kind
from signalbench.evaluation import direction
from signalbench.evaluation.findings import ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.execution.results import Results
from signalbench.report import text
from signalbench.report.figures import style
from signalbench.report.figures.forecast import moments
from signalbench.report.figures.style import Drawing, Look, name
from signalbench.report.fit_tables import band_of
from signalbench.study.scenarios import Scenario

SERIES_ROWS, ESTIMATE_ROWS, STATE_ROWS = 500, 80, 2000
COMPONENTS = 4
OBSERVED: Look = {"color": style.GREY, "marker": ".", "markersize": 3, "linestyle": ""}
TRUTH: Look = {"color": "black", "linewidth": 0.9}
ESTIMATE: Look = {"color": style.RED, "linewidth": 1.3}
BAND: Look = {"color": style.ORANGE, "alpha": 0.3}
STATES: dict[Kind, tuple[str, Look]] = {
    "filter": ("filtered", {"color": style.SKY, "linewidth": 1}),
    "smooth": ("smoothed", {"color": style.RED}),
}


def series(results: Results, every: list[ScenarioResult], most: int) -> Drawing:
    ends: dict[bytes, tuple[list[Scenario], ArrayLike, Array, Array | None]] = {}
    drawn = 0
    for result in every:
        split = results.split(result.cells[-1].cell.replicate)
        rows = np.arange(split.test.starts[-1], len(split.test))[-SERIES_ROWS:]
        observed = split.test.observations[rows, 0]
        if len(ends) == most and observed.tobytes() not in ends:
            break
        states = None if split.test_states is None else split.test_states[rows, 0]
        # Scenarios that differ only in their training share a test series.
        sharing, *_ = ends.setdefault(observed.tobytes(), ([], rows + 1, observed, states))
        sharing.append(result.scenario)
        drawn += 1
    across = 3 if len(ends) > 6 else 2
    figure, panels = style.panels("The end of each test series", len(ends), across, 1.6)
    for axes, (sharing, times, observed, states) in zip(panels, ends.values(), strict=True):
        if states is None:
            axes.plot(times, observed, color=style.GREY, linewidth=0.9, marker=".", markersize=2)
        else:
            axes.plot(times, observed, **OBSERVED)
            axes.plot(times, states, **TRUTH)
        others = f" and {len(sharing) - 1} more" if sharing[1:] else ""
        axes.set_title(name(sharing[0].name + others, 130 // across))
        axes.locator_params(nbins=4)
    caption = f"Up to {SERIES_ROWS} rows of the first component of the last replicate:"
    caption += " observations in grey and, where known, the state in black."
    if more := len(every) - drawn:
        caption += f" It leaves out {text.count(more, 'more scenario')}."
    return Drawing(figure, caption)


def against_truth(results: Results, result: ScenarioResult, headline: Ranking) -> Drawing | None:
    others = [
        (ranking, one)
        for ranking in result.rankings
        if ranking.question.task.kind not in ("predict", headline.question.task.kind)
        for one in ranking.shortlist(3)
    ]
    shown = [*((headline, one) for one in headline.shortlist(3 if others else 6)), *others]
    if not shown:
        return None
    title = f"{result.scenario.name}: estimates against the truth"
    figure, panels = style.panels(title, len(shown), 2 if len(shown) in (2, 4) else 3, 1.7)
    for axes, (ranking, one) in zip(panels, shown, strict=True):
        _estimate(axes, results, ranking, one)
    looks = {"truth": TRUTH, "estimate": ESTIMATE, "95% band": BAND | {"linewidth": 7}}
    if any(axes.get_lines()[2:] for axes in panels):
        looks["observation"] = OBSERVED
    style.key(figure, looks.items(), below=True)
    if result.scenario.data:
        return Drawing(figure, "The last test rows of the first column, by the best methods.")
    caption = (
        "The last rows of the last replicate, by row number; first scored component. A method "
        "that predicts only the observation has no band for the state."
    )
    return Drawing(figure, caption)


def confusion(ranking: Ranking) -> Drawing | None:
    scored = [
        (one, counts) for one in ranking.shortlist(5) if (counts := one.confusion) is not None
    ]
    if not scored:
        return None
    title = f"{name(ranking.scenario.name, 50)}: {ranking.asked}, direction"
    figure, panels = style.panels(title, len(scored), 5, 1.9)
    for axes, (one, counts) in zip(panels, scored, strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(range(3), range(3), shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), number in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{number:,}", ha="center", va="center", color=ink)
        axes.set_xticks(range(3), direction.MOVES)
        axes.set_yticks(range(3), direction.MOVES if axes is panels[0] else [""] * 3)
        right = text.percent(direction.accuracy(counts))
        axes.set(title=f"{name(one.label, 22)}\n{right} right", xlabel="predicted")
        axes.invert_yaxis()
    panels[0].set_ylabel("happened")
    move, share = direction.majority(scored[0][1])
    return Drawing(figure, f"Always answering “{move}” would be right in {text.percent(share)}.")


def hidden_states(result: ScenarioResult, label: str, states: dict[Kind, Belief]) -> Drawing:
    """A model's filtered and smoothed states, where a file has none to score them against."""
    size = next(iter(states.values())).mean.shape[1]
    title = f"{result.scenario.name}: the states of {label}"
    figure, panels = style.panels(title, min(size, COMPONENTS), 1, 1.8 if size > 1 else 2.6)
    times = moments(result.scenario)
    rows = slice(-STATE_ROWS, None)
    for index, axes in enumerate(panels):
        for kind, belief in states.items():
            look = STATES[kind][1]
            axes.plot(times[rows], belief.mean[rows, index], **look)
            lower, upper = (end[rows, index] for end in band_of(belief))
            axes.fill_between(times[rows], lower, upper, color=look["color"], alpha=0.15, lw=0)
        ends = np.concatenate([end[rows, index] for b in states.values() for end in band_of(b)])
        means = np.concatenate([belief.mean[rows, index] for belief in states.values()])
        _limit(axes, means, ends)
        axes.set_ylabel(f"state {index}")
    style.key(figure, (STATES[kind] for kind in states), below=True)
    caption = "With 95% bands. Filtered states use the rows so far, and smoothed ones all rows."
    if size > COMPONENTS or len(times) > STATE_ROWS:
        caption += f" These are up to {COMPONENTS} states on the last {STATE_ROWS:,} rows."
    return Drawing(figure, f"{caption} states.csv has the numbers.")


def _limit(axes: Axes, means: Array, ends: Array) -> None:
    """Show all the means, but not the widest bands: the first may be as wide as the prior."""
    values = [one for one in (means[np.isfinite(means)], ends[np.isfinite(ends)]) if one.size]
    shown = np.concatenate(
        [[], *values[:1], *(np.quantile(one, [0.02, 0.98]) for one in values[1:])]
    )
    if shown.size and (span := np.ptp(shown)):
        axes.set_ylim(shown.min() - 0.1 * span, shown.max() + 0.1 * span)


def _estimate(axes: Axes, results: Results, ranking: Ranking, one: RankedMethod) -> None:
    score, scenario = one.scores[-1], ranking.scenario
    split, target = results.split(score.cell.replicate), score.question.target
    truth, belief = split.truth(target), score.scored_belief(results)
    assert truth is not None
    index = min(scenario.scored_states, default=0) if target == "state" else 0
    rows = np.arange(split.test.starts[-1] + split.first_scored, len(truth))[-ESTIMATE_ROWS:]
    times, belief = moments(scenario)[rows] if scenario.data else rows + 1, belief[-len(rows) :]
    if target == "state" and scenario.model is not None and scenario.model.observes_state:
        axes.plot(times, split.test.observations[rows, index], **OBSERVED)
    gaps = np.isnan(truth[rows, index]).any()  # a value between two gaps would have no line
    axes.plot(times, truth[rows, index], **TRUTH, marker="." if gaps else "", markersize=3)
    axes.plot(times, belief.mean[:, index], **ESTIMATE)
    lower, upper = (end[:, index] for end in band_of(belief))
    axes.fill_between(times, lower, upper, **BAND, linewidth=0)
    doubt = " (unreliable)" if score.status == "unreliable" else ""
    axes.set_title(f"{name(one.label, 26)}{doubt}\n{name(ranking.asked, 44)}")
    style.time_axis(axes.xaxis, times, 4)
    axes.yaxis.set_major_locator(MaxNLocator(4))
