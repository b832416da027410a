"""A reference is only the best estimate known, so a clearly better method takes its place."""

from collections.abc import Sequence
from dataclasses import replace

from signalbench.evaluation.ranking import Ranking
from signalbench.evaluation.scoring import CellResult, FloorScore, Question, Score
from signalbench.study.scenarios import Replicate

References = dict[tuple[Replicate, Question], FloorScore]


def better_references(rankings: Sequence[Ranking]) -> References:
    """For each question on which some method's excess is below zero, with all of its interval."""
    found: References = {}
    for ranking in rankings:
        if ranking.yardstick == "reference" and any(
            one.excess_interval[1] < 0 for one in ranking.ranked
        ):
            best = min(ranking.ranked, key=lambda one: one.mse)
            for score in best.scores:
                assert score.floor
                own = score.floor.by_component if score.by_component is None else score.by_component
                how = f"{best.name}, which was clearly better than the {score.floor.how}"
                floor = FloorScore(score.squared, own, False, how, score.floor.constant_mse)
                found[score.cell.replicate, score.question] = floor
    return found


def measured_from(references: References, score: Score) -> Score:
    floor = references.get((score.cell.replicate, score.question))
    return replace(score, floor=floor, distance=None) if floor else score


def cell_measured_from(references: References, result: CellResult) -> CellResult:
    return replace(result, scores=[measured_from(references, one) for one in result.scores])
