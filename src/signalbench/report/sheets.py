"""The CSV files. docs/results.md describes their columns."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path

from signalbench.evaluation import direction, fits
from signalbench.evaluation.findings import Findings, ScenarioResult
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.scoring import CellResult, Question, Score
from signalbench.execution.results import Results
from signalbench.measures.metrics import METRICS
from signalbench.report import text
from signalbench.report.fit_tables import band_of, by_component, component_names
from signalbench.study.contenders import Contender
from signalbench.study.scenarios import Scenario

Fields = dict[str, object]
TIMES = ("fit_seconds", "step_seconds")
PREDICTIONS = (
    *("row", "label", "observed", "predicted", "lower", "upper", "time", "column"),
    *("scenario", "task", "target", "horizon", "replicate"),
)
STATES = ("scenario", "label", "task", "state", "row", "time", "estimate", "lower", "upper")


def write_sheets(findings: Findings, folder: Path) -> None:
    """A file that would have no rows is left out, but for scores.csv and ranking.csv."""
    results, scenarios = findings.results, findings.scenarios
    cells = [cell for result in scenarios for cell in result.cells]
    rankings = [
        (ranking, ranking is part.headline)
        for parts in (findings.panels, scenarios)
        for part in parts
        for ranking in part.rankings
    ]
    sheets: dict[str, Iterator[tuple[Scenario, Fields]]] = {
        "scores": ((c.cell.scenario, _score_row(c, one)) for c in cells for one in c.scores),
        "ranking": (
            (r.scenario, _ranking_row(r, one, first)) for r, first in rankings for one in r.methods
        ),
        "components": ((r.scenario, row) for r, _ in rankings for row in _component_rows(r)),
        "parameters": _parameter_rows(cells),
    }
    for name, rows in sheets.items():
        if first := next(rows, None):
            values = ((scenario, [row.values()]) for scenario, row in chain([first], rows))
            _write(findings, folder / f"{name}.csv", first[1], values)
        elif name in ("scores", "ranking"):
            _write(findings, folder / f"{name}.csv", ("scenario", "label"), [])
    recorded = any(
        one.scenario.data.settings.by_recording for one in scenarios if one.scenario.data
    )
    runs = ("recording",) if recorded else ()
    if files := [one for one in scenarios if one.scenario.data and one.rankings]:
        predictions = ((one.scenario, _prediction_rows(results, one, runs)) for one in files)
        _write(findings, folder / "predictions.csv", (*runs, *PREDICTIONS), predictions)
    if models := [one for one in scenarios if any(c.cell.pairing.unscored for c in one.last_cells)]:
        states = ((one.scenario, _state_rows(results, one, runs)) for one in models)
        _write(findings, folder / "states.csv", (*runs, *STATES), states)


def _write(
    findings: Findings,
    path: Path,
    columns: Iterable[str],
    groups: Iterable[tuple[Scenario, Iterable[Iterable[object]]]],
) -> None:
    """If a file of the study has many series, each row starts with its series' id."""
    if findings.panels:
        rows = ((scenario.id, *row) for scenario, rows in groups for row in rows)
        text.write_csv(path, ("id", *columns), rows)
    else:
        text.write_csv(path, columns, (row for _, rows in groups for row in rows))


@lru_cache(maxsize=4096)
def _settings(contender: Contender) -> str:
    return json.dumps(text.shareable(contender.settings), sort_keys=True)


def _keys(scenario: Scenario, contender: Contender, question: Question) -> Fields:
    return {
        "scenario": scenario.name,
        "method": contender.method_name,
        "label": contender.label,
        "settings": _settings(contender),
        "family": contender.method.family,
        "knows": contender.method.knows,
        "task": question.task.kind,
        "target": question.target,
        "horizon": question.task.horizon,
    }


def _score_row(result: CellResult, score: Score) -> Fields:
    cell = result.cell
    return {
        **_keys(cell.scenario, cell.contender, score.question),
        "replicate": cell.replicate.number,
        "status": score.status,
        "reason": text.without_folders(score.reason),
        **{name: getattr(score, name) for name in ("mse", "cmse", "floor_mse", "seconds", "rows")},
        **score.metrics,
        **{name: getattr(score, name) for name in TIMES},
        "tuned": result.tuned and json.dumps(result.tuned, sort_keys=True),
        **fits.likelihoods(result),
    }


def _ranking_row(ranking: Ranking, one: RankedMethod, headline: bool) -> Fields:
    counts = one.confusion
    return {
        **_keys(ranking.scenario, one.contender, ranking.question),
        "status": one.status,
        "reason": text.without_folders(one.reason),
        "rank": one.rank,
        "mse": one.mse,
        "cmse": one.mean("cmse"),
        "floor_mse": one.floor_mse,
        "excess": one.excess,
        "excess_low": one.excess_interval[0],
        "excess_high": one.excess_interval[1],
        "verdict": one.verdict,
        "league": one.league,
        "yardstick": ranking.yardstick,
        "ranked_by": ranking.title.lower(),
        "score": ranking.score(one),
        "gap": one.gap.value,
        "gap_low": one.gap.low,
        "gap_high": one.gap.high,
        "tie": one.tie,
        "replicates_needed": None if ranking.scenario.data else one.gap.replicates_needed,
        "beats_previous_value": one.beats_previous_value,
        "settings_tried": one.tried,
        "replicates": len(one.scores),
        "headline": "yes" if headline else "no",
        **{name: one.mean(name) for name in ("seconds", *METRICS, *TIMES)},
        "direction_accuracy": None if counts is None else direction.accuracy(counts),
        "direction_majority": None if counts is None else direction.majority(counts)[1],
    }


def _component_rows(ranking: Ranking) -> Iterator[Fields]:
    scenario, target = ranking.scenario, ranking.question.target
    chosen = scenario.scored_states if target == "state" else ()
    for one in ranking.ranked:
        if errors := by_component(one):
            mse, floor = (part.tolist() for part in errors)
            for index, name in enumerate(component_names(scenario, target, len(mse))):
                yield {
                    **_keys(scenario, one.contender, ranking.question),
                    "component": name if scenario.data else index,
                    "scored": "yes" if index in chosen or not chosen else "no",
                    "mse": mse[index],
                    "rmse": mse[index] ** 0.5,
                    "floor_mse": floor[index],
                }


def _parameter_rows(results: list[CellResult]) -> Iterator[tuple[Scenario, Fields]]:
    found = [(one.cell, parameter) for one in results for parameter in fits.parameters(one)]
    grids = any(cell.contender.swept for cell, _ in found)
    for cell, (name, estimate, lower, upper) in found:
        row: Fields = {"scenario": cell.scenario.name, "label": cell.contender.label}
        row |= {"replicate": cell.replicate.number, "parameter": name}
        row |= {"estimate": estimate, "lower": lower, "upper": upper}
        yield cell.scenario, row | {"settings": _settings(cell.contender)} if grids else row


def _prediction_rows(
    results: Results, result: ScenarioResult, runs: tuple[str, ...]
) -> Iterator[tuple[object, ...]]:
    scenario, data = result.scenario, result.scenario.data
    assert data
    keys = {
        one: data.test_keys(results.split(one)) for one in {c.cell.replicate for c in result.cells}
    }
    tops = (one for ranking in result.rankings for one in ranking.tops if one.rank)
    for score in (score for one in tops for score in one.scores):
        cell, (task, target) = score.cell, score.question
        split, belief = results.split(cell.replicate), score.scored_belief(results)
        truth, start = split.truth(target), split.first_scored
        assert truth is not None
        names, rows, times = (part[start:] for part in keys[cell.replicate])
        parts = (truth[start:], belief.mean, *band_of(belief))
        for index, column in enumerate(component_names(scenario, target, truth.shape[1])):
            constants = column, scenario.name, task.kind, target, task.horizon
            yield from zip(
                *(names for _ in runs),
                rows,
                repeat(cell.contender.label),
                *(values[:, index].tolist() for values in parts),
                times,
                *map(repeat, (*constants, cell.replicate.number)),
            )


def _state_rows(
    results: Results, result: ScenarioResult, runs: tuple[str, ...]
) -> Iterator[tuple[object, ...]]:
    assert result.scenario.data
    for one, states in fits.hidden_states(results, result):
        names, rows, times = result.scenario.data.test_keys(results.split(one.cell.replicate))
        for kind, belief in states.items():
            parts = (belief.mean, *band_of(belief))
            for index in range(belief.mean.shape[1]):
                yield from zip(
                    *(names for _ in runs),
                    *map(repeat, (result.scenario.name, one.cell.contender.label, kind, index)),
                    rows,
                    times,
                    *(values[:, index].tolist() for values in parts),
                    strict=False,
                )
