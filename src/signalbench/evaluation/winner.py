"""Which method of each data scenario is refitted and stored."""

from collections.abc import Mapping
from dataclasses import dataclass

from signalbench.core.tasks import Target, Task
from signalbench.evaluation.findings import Findings
from signalbench.evaluation.overall import handicaps
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.selection import select
from signalbench.evaluation.shortfall import CHALLENGERS, beats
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
    handicaps: Mapping[Contender, float] | None = None  # of each, over a file of many series


def winner_of(ranking: Ranking) -> RankedMethod:
    """The ensemble, unless another method is shown to be better; otherwise the first.

    The first of several tied methods owes its place partly to luck, which a combination evens out.
    An estimator of a file's true states is chosen without the test rows.
    """
    if selection := select(ranking):
        return selection.winner
    usable = [one for one in ranking.ranked if one.contender.can_win]
    ensembles = (one for one in usable if one.side == "ensemble" and not _beaten(one, usable[0]))
    return next(ensembles, (usable or ranking.ranked)[0])


def _beaten(one: RankedMethod, first: RankedMethod) -> bool:
    """A few recordings show little, so there it is enough to be behind on every one of them."""
    data = one.scores[0].cell.scenario.data
    if data and sum(map(len, data.folds)) > 1 and (one.errors().loss > first.errors().loss).all():
        return True
    if data and data.siblings and one.gap.worse:  # among many series, some seem so by chance
        return beats(first.errors(), one.errors(), among=CHALLENGERS * data.siblings.ranked)
    return one.gap.worse


def winner_and_given(ranking: Ranking) -> list[RankedMethod]:
    """The winner, followed by the given filter if it replaces that."""
    winner, selection = winner_of(ranking), select(ranking)
    given = selection.given if selection else None
    return [winner, given] if given and given is not winner else [winner]


def kept_as_scored(choice: Choice) -> bool:
    """Whether the fit that was scored is stored, in place of one on all rows.

    So it is where it has nothing to learn, and where named test recordings are to stay unseen.
    """
    data, contender = choice.scenario.data, choice.contender
    if not (data and data.states) or choice.task.horizon or contender.pooled:
        return False
    return bool(data.settings.test_recordings) or not (contender.method.learns or contender.search)


def choose_winners(findings: Findings) -> list[Choice]:
    """The winner of each data scenario's headline question."""
    choices, shared = [], {}
    for panel in findings.panels:
        shared[panel.name] = handicaps([one.headline for one in panel.series if one.headline])
    for result in findings.scenarios:
        ranking = result.headline
        if result.scenario.data and ranking and ranking.ranked:
            one = winner_of(ranking)
            if one.contender.method.checks_causality:
                scenario, factors = result.scenario, shared.get(result.scenario.family)
                choices.append(
                    Choice(scenario, one.contender, *ranking.question, one.verdict, factors)
                )
    return choices
