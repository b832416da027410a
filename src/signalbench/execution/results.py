"""A planned study together with its store: what workers fill and the report reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.tasks import Target
from signalbench.data.split import Split
from signalbench.execution.store import Outcome, Store
from signalbench.study.plan import Cell, Plan
from signalbench.study.scenarios import Replicate


@dataclass(frozen=True)
class Results:
    plan: Plan
    store: Store
    provenance: Mapping[str, Any] = field(default_factory=dict)  # see provenance.describe_run
    lost: Mapping[str, str] = field(default_factory=dict)  # key -> how the machine lost the cell

    def split(self, replicate: Replicate) -> Split:
        if replicate.read:
            return replicate.read
        warm_up = min(self.plan.study.warm_up, replicate.scenario.steps.test // 5)
        return self.store.load_split(replicate.key, first_scored=warm_up)

    def outcome(self, cell: Cell) -> Outcome:
        if cell.key in self.lost:
            return Outcome(failure=f"{self.lost[cell.key]}; the next run tries it again")
        return self.store.load_outcome(cell.key)


def belief_about(estimate: Estimate, target: Target) -> Belief:
    """The belief to score for a target in `Pairing.scored`.

    A method that predicted only the other target lends its mean, but not its spread.
    """
    if own := getattr(estimate, target):
        return own
    other = estimate.state or estimate.observation
    assert other is not None
    return Belief(other.mean)
