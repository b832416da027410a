"""Ranking methods over the many series of one file, each of which counts equally."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.evaluation.ranking import RankedMethod, Ranking, rank
from signalbench.evaluation.scoring import Question, Score
from signalbench.measures.metrics import METRICS
from signalbench.measures.statistics import Errors
from signalbench.study.contenders import Contender

METRIC = "mase"
FEW_SERIES = 10


class OverallMethod(RankedMethod):
    """A contender with a single score, whose blocks are the series."""

    @property
    def reason(self) -> str:
        return self.scores[0].reason

    def errors(self, squared: bool = False) -> Errors:
        """The series vary a network's seed, as replicates do."""
        return replace(super().errors(squared), luck=None)


def rank_overall(rankings: list[Ranking]) -> list[Ranking]:
    """From the rankings of one file's series, one for each question."""
    by_question: dict[Question, list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        # MASE has no meaning for a series that never changed in training.
        if any(math.isfinite(one.mean(METRIC)) for one in ranking.ranked):
            by_question[ranking.question].append(ranking)
    return [_overall(by_question[one]) for one in sorted(by_question, key=lambda one: one.order)]


def handicaps(rankings: list[Ranking]) -> dict[Contender, float]:
    """Each method's held-out MSE over the series' median one, as a geometric mean over the file.

    A series' own errors say much the same, so this counts half, and less among few series.
    """
    logs: dict[Contender, list[float]] = defaultdict(list)
    for ranking in rankings:
        losses = {one.contender: one.mean("mse") for one in ranking.ranked}
        if losses and min(losses.values()) > 0:
            usual = np.median(list(losses.values()))
            for contender, loss in losses.items():
                logs[contender].append(np.clip(math.log(loss / usual), -2, 2))
    return {one: math.exp(sum(own) / (len(own) + FEW_SERIES) / 2) for one, own in logs.items()}


def _overall(rankings: list[Ranking]) -> Ranking:
    entries: dict[Contender, dict[Ranking, RankedMethod]] = defaultdict(dict)
    for ranking in rankings:
        for one in ranking.methods:
            entries[one.contender][ranking] = one
    worst = {ranking: max(one.mean(METRIC) for one in ranking.ranked) for ranking in rankings}
    rows = np.array([sum(score.rows for score in one.methods[0].scores) for one in rankings])
    methods: list[RankedMethod] = [
        OverallMethod([_score(entry, worst, rows)]) for entry in entries.values()
    ]
    scenario = rankings[0].scenario
    whole = replace(scenario, name=scenario.family, id=None)
    return rank(whole, rankings[0].question, methods, METRIC)


def _score(entry: dict[Ranking, RankedMethod], worst: dict[Ranking, float], rows: Array) -> Score:
    """Where a method has no result, it is charged the worst of the others' errors."""
    done = {ranking: one for ranking, one in entry.items() if one.rank}
    missed = len(worst) - len(done)
    first = next(iter(entry.values())).scores[0]
    seconds = float(np.mean([one.mean("seconds") for one in entry.values()]))
    reason = f"it has no result for {missed:,} of {len(worst):,} series" if missed else ""
    score = Score(first.cell, first.question, "failed", reason, seconds, rows, True, None)
    if missed > len(done):
        return score

    def mean(measure: str) -> float:
        return sum(one.mean(measure) for one in done.values()) / len(done)

    loss = np.array([done[one].mean(METRIC) if one in done else worst[one] for one in worst])
    # A mean in the data's units, over fewer series than its rivals', would compare with nothing.
    metrics = {k: math.nan if missed and METRICS[k].power else mean(k) for k in METRICS}
    return replace(
        score,
        status="unreliable" if missed else "ok",
        reason=reason and f"{reason}, and is charged the worst error there",
        metrics=metrics | {METRIC: float(loss.mean()), "rmse": math.sqrt(metrics["mse"])},
        fit_seconds=mean("fit_seconds"),
        step_seconds=mean("step_seconds"),
        loss=loss / len(loss),
    )
