"""Figures of the series themselves, and of what the methods made of them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from signalbench.evaluation import direction
from signalbench.evaluation.findings import Chapter
from signalbench.evaluation.ranking import Standing
from signalbench.execution.results import Results, belief_about
from signalbench.report import text
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, Look, name

SERIES_ROWS, ESTIMATE_ROWS = 500, 80
OBSERVED: Look = {"color": style.GREY, "marker": ".", "markersize": 3, "linestyle": ""}
TRUTH: Look = {"color": "black", "linewidth": 0.9}
ESTIMATE: Look = {"color": style.RED, "linewidth": 1.3}
BAND: Look = {"color": style.ORANGE, "alpha": 0.3}


def series(results: Results, chapters: list[Chapter]) -> Drawing:
    figure, panels = style.panels("The end of each test series", len(chapters), 2, 1.7)
    for axes, chapter in zip(panels, chapters, strict=True):
        split = results.split(chapter.scores[-1].cell.replicate)
        rows = np.arange(len(split.test))[-SERIES_ROWS:]
        observed = split.test.observations[rows, 0]
        if split.test_states is None:
            axes.plot(rows + 1, observed, color=style.GREY, linewidth=0.9, marker=".", markersize=2)
        else:
            axes.plot(rows + 1, observed, **OBSERVED)
            axes.plot(rows + 1, split.test_states[rows, 0], **TRUTH)
        axes.set_title(name(chapter.scenario.name, 60))
    caption = f"Up to {SERIES_ROWS} rows of the first component of the last replicate:"
    return Drawing(figure, f"{caption} observations in grey and, where known, the state in black.")


def against_truth(results: Results, chapter: Chapter) -> Drawing | None:
    headline = chapter.headline
    others = [
        one
        for ranking in chapter.rankings
        if ranking.question.task.kind not in ("predict", headline.question.task.kind)
        for one in ranking.shortlist(3)
    ]
    shown = [*headline.shortlist(6), *others]
    if not shown:
        return None
    title = f"{chapter.scenario.name}: estimates against the truth"
    figure, panels = style.panels(title, len(shown), 2 if len(shown) in (2, 4) else 3, 1.7)
    for axes, one in zip(panels, shown, strict=True):
        _estimate(axes, results, one)
    looks = {"truth": TRUTH, "estimate": ESTIMATE, "95% band": BAND | {"linewidth": 7}}
    if any(axes.get_lines()[2:] for axes in panels):
        looks["observation"] = OBSERVED
    style.key(figure, looks.items(), below=True)
    caption = (
        "The last rows of the last replicate, by row number; first component. A method that "
        "predicts only the observation has no band for the state."
    )
    return Drawing(figure, caption)


def confusion(chapter: Chapter) -> Drawing | None:
    tops = [one for ranking in chapter.rankings for one in ranking.shortlist(5)]
    scored = [(one, counts) for one in tops if (counts := one.confusion) is not None]
    if not scored:
        return None
    question = scored[0][0].scores[0].question
    scored = [pair for pair in scored if pair[0].scores[0].question == question]
    title = f"{name(chapter.scenario.name, 50)}: {question}, direction"
    figure, panels = style.panels(title, len(scored), 5, 1.8)
    for axes, (one, counts) in zip(panels, scored, strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(range(3), range(3), shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), number in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{number:,}", ha="center", va="center", color=ink)
        axes.set_xticks(range(3), direction.MOVES)
        axes.set_yticks(range(3), direction.MOVES if axes is panels[0] else [""] * 3)
        right = text.percent(direction.accuracy(counts))
        axes.set(title=f"{name(one.label, 22)}\n{right} right", xlabel="predicted", aspect=1)
        axes.invert_yaxis()
    panels[0].set_ylabel("happened")
    move, share = direction.majority(scored[0][1])
    return Drawing(figure, f"Always answering “{move}” would be right in {text.percent(share)}.")


def _estimate(axes: Axes, results: Results, one: Standing) -> None:
    score = one.scores[-1]
    split, (task, target) = results.split(score.cell.replicate), score.question
    belief = belief_about(results.outcome(score.cell).estimates[task], target)
    truth, model = split.truth(target), score.cell.scenario.model
    assert truth is not None
    rows = np.arange(split.first_scored, len(truth))[-ESTIMATE_ROWS:]
    if target == "state" and model is not None and model.observes_state:
        axes.plot(rows + 1, split.test.observations[rows, 0], **OBSERVED)
    gaps = np.isnan(truth[rows, 0]).any()  # a value between two gaps would have no line
    axes.plot(rows + 1, truth[rows, 0], **TRUTH, marker="." if gaps else "", markersize=3)
    axes.plot(rows + 1, belief.mean[rows, 0], **ESTIMATE)
    with np.errstate(invalid="ignore"):
        if band := belief.band():
            axes.fill_between(rows + 1, *(end[rows, 0] for end in band), **BAND, linewidth=0)
    doubt = " (unreliable)" * (score.status == "unreliable")
    axes.set_title(f"{name(one.label, 26)}{doubt}\n{score.question}")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
