"""Which method of each data scenario is refitted and stored."""

from dataclasses import dataclass

from signalbench.core.tasks import Target, Task
from signalbench.evaluation.findings import Findings
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.study.contenders import Contender
from signalbench.study.scenarios import Scenario


@dataclass(frozen=True)
class Choice:
    """The contender to store for a data scenario, and the question that it answers."""

    scenario: Scenario
    contender: Contender
    task: Task
    target: Target
    verdict: str


def winner_of(ranking: Ranking) -> RankedMethod:
    """The ensemble, unless another method is shown to be better; otherwise the first.

    The first of several tied methods owes its place partly to luck, which a combination evens out.
    """
    ensembles = (one for one in ranking.ranked if one.kind == "ensemble" and not one.gap.worse)
    return next(ensembles, ranking.ranked[0])


def choose_winners(findings: Findings) -> list[Choice]:
    """The winner of each data scenario's headline question."""
    choices = []
    for result in findings.scenarios:
        ranking = result.headline
        if result.scenario.data and ranking and ranking.ranked:
            one = winner_of(ranking)
            choices.append(Choice(result.scenario, one.contender, *ranking.question, one.verdict))
    return choices
