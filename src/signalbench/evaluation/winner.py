"""Which method of each data scenario is refitted and stored."""

from dataclasses import dataclass

from signalbench.core.tasks import Target, Task
from signalbench.evaluation.findings import Findings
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


def choose_winners(findings: Findings) -> list[Choice]:
    """The first method on each data scenario's headline question."""
    rankings = [(one.scenario, one.headline) for one in findings.chapters if one.scenario.data]
    return [
        Choice(scenario, ranking.ranked[0].contender, *ranking.question, ranking.ranked[0].verdict)
        for scenario, ranking in rankings
        if ranking.ranked
    ]
