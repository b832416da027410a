"""scores.csv, ranking.csv and predictions.csv. docs/results.md describes their columns."""

import json
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from signalbench.evaluation import direction
from signalbench.evaluation.findings import Chapter, Findings
from signalbench.evaluation.ranking import Ranking, Standing
from signalbench.evaluation.scoring import Score
from signalbench.execution.results import Results, belief_about
from signalbench.report import text

Row = dict[str, object]
MEASURES = ("coverage", "log_score", "fit_seconds", "step_seconds")
PREDICTIONS = (
    *("row", "label", "observed", "predicted", "lower", "upper", "time", "column"),
    *("scenario", "task", "target", "horizon", "replicate"),
)


def write_sheets(findings: Findings, folder: Path) -> None:
    chapters = findings.chapters
    _write(folder / "scores.csv", (_score_row(one) for c in chapters for one in c.scores))
    _write(
        folder / "ranking.csv",
        (_ranking_row(c, r, one) for c in chapters for r in c.rankings for one in r.standings),
    )
    if files := [chapter for chapter in chapters if chapter.scenario.data]:
        tops = (one for c in files for r in c.rankings for one in r.tops if one.rank)
        rows = (_predictions(findings.results, score) for one in tops for score in one.scores)
        text.write_csv(folder / "predictions.csv", PREDICTIONS, chain.from_iterable(rows))


def _write(path: Path, rows: Iterator[Row]) -> None:
    first = next(rows)
    text.write_csv(path, first, (row.values() for row in chain([first], rows)))


def _json(settings: dict[str, object]) -> str:
    return json.dumps(settings, sort_keys=True)


def _keys(score: Score) -> Row:
    contender, (task, target) = score.cell.contender, score.question
    return {
        "scenario": score.cell.scenario.name,
        "method": contender.method_name,
        "label": contender.label,
        "settings": _json(contender.settings),
        "knows": contender.method.knows,
        "task": task.kind,
        "target": target,
        "horizon": task.horizon,
    }


def _score_row(score: Score) -> Row:
    names = ("status", "reason", "mse", "cmse", "floor_mse", "seconds", "rows", *MEASURES)
    return {
        **_keys(score),
        "replicate": score.cell.replicate.number,
        **{name: getattr(score, name) for name in names},
        "tuned": score.tuned and _json(score.tuned),
    }


def _ranking_row(chapter: Chapter, ranking: Ranking, one: Standing) -> Row:
    counts = one.confusion
    return {
        **_keys(one.scores[0]),
        "status": one.status,
        "reason": one.reason,
        "rank": one.rank,
        "mse": one.mse,
        "cmse": one.mean("cmse"),
        "floor_mse": one.floor_mse,
        "excess": one.excess,
        "excess_low": one.interval[0],
        "excess_high": one.interval[1],
        "verdict": one.verdict,
        "league": one.league,
        "yardstick": ranking.yardstick,
        "gap": one.gap,
        "gap_low": one.gap_interval[0],
        "gap_high": one.gap_interval[1],
        "beats_previous_value": one.beats_previous_value,
        "settings_tried": one.tried,
        "replicates": len(one.scores),
        "headline": "yes" if ranking is chapter.headline else "no",
        **{name: one.mean(name) for name in ("seconds", *MEASURES)},
        "direction_accuracy": None if counts is None else direction.accuracy(counts),
        "direction_majority": None if counts is None else direction.majority(counts)[1],
    }


def _predictions(results: Results, score: Score) -> Iterator[tuple[object, ...]]:
    cell, (task, target) = score.cell, score.question
    split, data = results.split(cell.replicate), cell.scenario.data
    truth, belief = split.truth(target), belief_about(results.outcome(cell).estimates[task], target)
    assert data is not None and truth is not None
    start, stop, clock = split.first_scored, len(truth), data.recording.clock
    with np.errstate(invalid="ignore"):
        band = belief.band() or [np.full_like(truth, np.nan)] * 2
    for index, column in enumerate(data.states if target == "state" else data.column):
        constants = column, cell.scenario.name, task.kind, target, task.horizon
        yield from zip(
            range(start + 1, stop + 1),
            repeat(cell.contender.label),
            *(values[start:, index].tolist() for values in (truth, belief.mean, *band)),
            clock.labels()[start:stop] if clock else repeat(""),
            *map(repeat, (*constants, cell.replicate.number)),
        )
