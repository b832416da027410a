"""Which figures a study gets, and saving them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from signalbench.evaluation import fits
from signalbench.evaluation.findings import Findings, Panel, ScenarioResult
from signalbench.evaluation.ranking import Ranking
from signalbench.evaluation.recordings import is_recorded
from signalbench.evaluation.winner import winner_and_given
from signalbench.report import text
from signalbench.report.figures import accuracy, estimates, fitting, forecast, recordings, style
from signalbench.report.figures.overview import by_side, overview
from signalbench.report.figures.style import Drawing
from signalbench.report.sweeps import find_sweeps

# The most that are drawn, since each figure takes a good part of a second.
SCENARIOS = 100
SERIES = 24  # in the figure of all the series
MAPS = 6  # beside the main one
SWEEPS = 8
LABELS = 3  # in one scenario: of grids, of tuned methods, of samplers and of models' states

Named = Iterator[tuple[str, Drawing | None]]


@dataclass(frozen=True, eq=False)
class Picture:
    """A saved figure."""

    path: Path  # of the PNG
    caption: str
    width: int  # on a page, in CSS pixels
    height: int
    about: ScenarioResult | Panel | None  # unless it is about the whole study
    priority: int  # its place among those about the same thing


def write_figures(findings: Findings, folder: Path) -> list[Picture]:
    folder.mkdir(exist_ok=True)
    groups: dict[ScenarioResult | Panel | None, Named] = {None: _of_study(findings)}
    groups |= {panel: _of_panel(findings, panel) for panel in findings.panels}
    groups |= {one: _of_scenario(findings, one) for one in findings.singles[:SCENARIOS]}
    pictures: list[Picture] = []
    with style.drawing_style():
        for about, named in groups.items():
            drawings = ((text.slug(name), drawing) for name, drawing in named if drawing)
            for place, (stem, drawing) in enumerate(drawings):
                while any(stem == picture.path.stem for picture in pictures):
                    stem = f"{stem}_{len(pictures)}"
                path = folder / f"{stem}.png"
                style.save(drawing.figure, [path, path.with_suffix(".pdf")])
                width, height = (round(110 * inches) for inches in drawing.figure.get_size_inches())
                caption = drawing.caption.strip()
                pictures.append(Picture(path, caption, width, height, about, place))
    return pictures


def left_out(findings: Findings) -> Iterator[str]:
    """What the limits above leave undrawn."""
    if rest := findings.singles[SCENARIOS:]:
        yield f"This page and the figures leave out {text.count(len(rest), 'more scenario')}."
    if sweeps := find_sweeps(findings)[SWEEPS:]:
        yield f"The figures leave out {text.count(len(sweeps), 'more sweep')}."
    for result in findings.singles[:SCENARIOS]:
        grids = fitting.grids(result, result.headline) if result.headline else {}
        models = {
            one.cell.contender.label for one in result.last_cells if one.cell.pairing.unscored
        }
        if max(map(len, (grids, models, fitting.tuned(result), fitting.sampled(result)))) > LABELS:
            yield (
                f"Figures of grids, tuning, chains and states are drawn for {LABELS} methods each, "
                "and leave out the rest."
            )
            return


def _of_study(findings: Findings) -> Named:
    several = len(findings.headlines) > 1
    if not several and len(findings.results.plan.contenders) == 1:
        return  # the scenario's own figures show all that there is
    if several:
        yield "sides", by_side(findings.headlines)
        yield "map", overview(findings.headlines)
    elif not findings.only_files:
        yield "map", overview(findings.scenarios[0].rankings)
    for sweep in find_sweeps(findings)[:SWEEPS]:
        yield f"sweep {sweep.key} {sweep.name}", accuracy.sweep(sweep)
    if findings.only_files:
        return
    others = [one for one in findings.by_question.values() if several and one != findings.headlines]
    for rankings in others[:MAPS]:
        if rankings[0].question.task.kind == "filter":
            yield "sides filter", by_side(rankings)
            yield "time filter", accuracy.against_time(rankings)
        yield f"map {rankings[0].question.slug}", overview(rankings)
    yield "series", estimates.series(findings.results, findings.singles, SERIES)


def _of_panel(findings: Findings, panel: Panel) -> Named:
    scenarios = [one.scenario for one in panel.series[: forecast.PANELS]]
    plotted = [forecast.columns(one, findings.forecasts.get(one))[0] for one in scenarios]
    yield f"forecast {panel.name}", forecast.draw(plotted, len(panel.series))
    if headline := panel.headline:
        yield f"excess {panel.name}", accuracy.excess(panel.rankings, headline)
        yield f"cost {panel.name}", accuracy.cost(headline)


def _of_scenario(findings: Findings, result: ScenarioResult) -> Named:
    results, name = findings.results, result.scenario.name
    yield from (_of_recordings if is_recorded(result) else _of_series)(findings, result)
    for one in fitting.tuned(result)[:LABELS]:
        yield f"tuning {one.cell.contender.label} {name}", fitting.tuning(results, one.cell)
    for one in fitting.sampled(result)[:LABELS]:
        label, chains = one.cell.contender.label, one.diagnostics["chains"]
        yield f"chains {label} {name}", fitting.chains(one.cell, chains)


def _of_recordings(findings: Findings, result: ScenarioResult) -> Named:
    if (ranking := result.headline) and ranking.ranked:
        name, shown = result.scenario.name, winner_and_given(ranking)
        yield f"errors {name}", recordings.errors_in_time(findings.results, ranking, shown)
        yield f"path {name}", recordings.paths(findings.results, ranking, shown)
        yield f"recordings {name}", recordings.by_recording(ranking, shown)


def _of_series(findings: Findings, result: ScenarioResult) -> Named:
    scenario, name = result.scenario, result.scenario.name
    if scenario.data:
        plotted = forecast.columns(scenario, findings.forecasts.get(scenario))
        yield f"forecast {name}", forecast.draw(plotted)
    if headline := result.headline:
        yield from _of_rankings(findings, result, headline)
    for one, states in islice(fits.hidden_states(findings.results, result), LABELS):
        label = one.cell.contender.label
        yield f"states {label} {name}", estimates.hidden_states(result, label, states)


def _of_rankings(findings: Findings, result: ScenarioResult, headline: Ranking) -> Named:
    name = result.scenario.name
    # Of two methods on a file, the table says all that the comparing figures would.
    comparing = not result.scenario.data or len(headline.tops) > 2
    if comparing:
        yield f"excess {name}", accuracy.excess(result.rankings, headline)
    yield f"estimates {name}", estimates.against_truth(findings.results, result, headline)
    if comparing:
        yield f"cost {name}", accuracy.cost(headline)
        yield f"cmse {name}", accuracy.over_time(headline)
        for ranking in [one for one in result.rankings if one.question.target != "state"][:1]:
            yield f"direction {name}", estimates.confusion(ranking)
    for label, ranking in list(fitting.grids(result, headline).items())[:LABELS]:
        yield f"settings {label} {name}", fitting.effects(ranking, label)
