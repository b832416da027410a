"""Figures of how methods were fitted: grids of settings, tuning, and PMMH's chains."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from signalbench.evaluation.findings import ScenarioResult
from signalbench.evaluation.ranking import Ranking, setting_text
from signalbench.evaluation.scoring import CellResult
from signalbench.execution.results import Results
from signalbench.report import text
from signalbench.report.figures import style
from signalbench.report.figures.style import Drawing, name
from signalbench.study.plan import Cell

TICKS = 6  # the most values of one setting that are named on its axis


def grids(result: ScenarioResult, headline: Ranking) -> dict[str, Ranking]:
    """Each label with several settings to compare, and the first ranking that has them."""
    found: dict[str, Ranking] = {}
    for ranking in (headline, *result.rankings):
        for one in ranking.tops:
            if one.tried > 2 and len(ranking.settings_of(one.label)) > 2:
                found.setdefault(one.label, ranking)
    return found


def tuned(result: ScenarioResult) -> list[CellResult]:
    """The first tuned cell of each label."""
    return _firsts(one for one in result.cells if one.tuned)


def sampled(result: ScenarioResult) -> list[CellResult]:
    """A cell of each label that sampled parameters, an unreliable one if there is any."""
    cells = (one for one in result.cells if one.diagnostics.get("chains", {}).get("parameters"))
    return _firsts(sorted(cells, key=lambda one: one.status != "unreliable"))


def effects(ranking: Ranking, label: str) -> Drawing:
    members = ranking.settings_of(label)
    keys = members[0].contender.swept[:10]
    title = f"{name(ranking.scenario.name, 40)}: {ranking.question}, settings of {name(label)}"
    figure, panels = style.panels(title, len(keys), 5, 2.2)
    errors = [one.mse for one in members] + ([ranking.floor_mse] if ranking.yardstick else [])
    for axes, key in zip(panels, keys, strict=True):
        groups = defaultdict(list)
        for one in sorted(members, key=lambda one: _order(one.contender.settings.get(key))):
            groups[one.point[key]].append(one.mse)
        places = [
            place + 0.4 * ((0.618 * index + 0.5) % 1 - 0.5)  # spread out, in no order
            for place, values in enumerate(groups.values())
            for index in range(len(values))
        ]
        axes.plot(places, np.concatenate([*groups.values()]), ".", color=style.SKY, markersize=4)
        axes.plot([np.mean(values) for values in groups.values()], "D-", color=style.RED)
        if ranking.yardstick:
            axes.axhline(ranking.floor_mse, color="black", linewidth=0.8)
        every = -(-len(groups) // TICKS)
        axes.set_xticks(range(len(groups))[::every], [name(v, 12) for v in groups][::every])
        axes.set(xlabel=name(key, 22), xlim=(-0.5, len(groups) - 0.5))
        style.log_axis(axes.yaxis, errors)
        axes.tick_params(labelleft=panels.index(axes) % 5 == 0)
    panels[0].set_ylabel("MSE")
    floor = f" The black line is the {ranking.yardstick}." if ranking.yardstick else ""
    lost = members[0].tried - len(members)
    failed = f" It leaves out {text.count(lost, 'setting')} that failed." if lost else ""
    return Drawing(figure, f"A dot is one setting, and a diamond their mean.{floor}{failed}")


def tuning(results: Results, cell: Cell) -> Drawing:
    record = results.outcome(cell).tuning
    assert record is not None
    shares = sorted(record["importance"].items(), key=lambda item: item[1])
    title = f"{name(cell.scenario.name, 50)}: tuning of {name(cell.contender.label)}"
    figure, panels = style.panels(title, 2 if shares[1:] else 1, 2, 2.2)
    history, trials = panels[0], record["trials"]
    numbers, losses = zip(
        *((t["number"], t["loss"]) for t in trials if t["loss"] is not None), strict=True
    )
    history.plot(numbers, losses, "o", color=style.SKY)
    history.step(numbers, np.minimum.accumulate(losses), where="post", color=style.BLUE)
    stopped = [trial["number"] for trial in trials if trial["loss"] is None]
    top = history.get_xaxis_transform()
    history.plot(stopped, [0.97] * len(stopped), "x", color=style.RED, transform=top)
    history.set(xlabel="trial", title="validation loss", xlim=(0.5, len(trials) + 0.5))
    history.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.log_axis(history.yaxis, losses)
    for axes in panels[1:]:
        axes.barh([name(key) for key, _ in shares], [s for _, s in shares], color=style.BLUE)
        axes.set(xlabel="share", title="importance")
    best = ", ".join(f"{key}={_brief(value)}" for key, value in record["best"].items())
    crosses = " Crosses were pruned or failed." if stopped else ""
    return Drawing(
        figure,
        f"Replicate {cell.replicate.number} chose {best}, from its training series alone. "
        f"The line is the best so far.{crosses}",
    )


def chains(cell: Cell, record: dict[str, Any]) -> Drawing:
    parameters = list(record["parameters"].items())[:6]
    title = f"{name(cell.scenario.name, 50)}: chains of {name(cell.contender.label)}"
    figure, panels = style.panels(title, len(parameters), 2, 2.0)
    truth = cell.scenario.model.settings() if cell.scenario.model else {}
    for axes, (key, found) in zip(panels, parameters, strict=True):
        for place, trace in enumerate(np.atleast_2d(found["trace"])):
            axes.plot(trace, color=style.look(place)["color"], linewidth=0.7)
        if isinstance(truth.get(key), int | float):
            axes.axhline(truth[key], color="black", linestyle="--", linewidth=0.9)
        mean, sd, r_hat, ess = (text.number(found[k], 3) for k in ("mean", "sd", "r_hat", "ess"))
        axes.set_title(f"{name(key)}\nmean {mean}, sd {sd}, R-hat {r_hat}, ESS {ess}")
        axes.set_xlabel("draw, thinned")
    likelihood = "the filter's own likelihood"
    if "particles" in record:
        particles = text.count(record["particles"], "particle")
        likelihood = f"the {record['proposal']} filter with {particles}"
    return Drawing(
        figure,
        f"Replicate {cell.replicate.number}: {likelihood}, accepting "
        f"{text.percent(float(np.mean(record['acceptance'])))} of proposals. Chains that have "
        f"mixed overlap.{' A dashed line is the true value.' if truth else ''}",
    )


def _firsts(cells: Iterable[CellResult]) -> list[CellResult]:
    firsts: dict[str, CellResult] = {}
    return [one for one in cells if firsts.setdefault(one.cell.contender.label, one) is one]


def _order(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, setting_text(value))


def _brief(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else setting_text(value)
