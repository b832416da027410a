"""A planned study together with its store: what workers fill and the evaluation reads."""

import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.tasks import Target
from signalbench.data.split import Split
from signalbench.errors import MachineError
from signalbench.execution import faults
from signalbench.execution.compute import combine, compute
from signalbench.execution.store import Outcome, Store
from signalbench.study.plan import Cell, Plan
from signalbench.study.scenarios import Replicate
from signalbench.system import cpu_name


@dataclass(frozen=True)
class Results:
    """Whatever it finds missing or damaged in the store, it makes again."""

    plan: Plan
    store: Store
    provenance: Mapping[str, Any] = field(default_factory=dict)  # see provenance.describe_run
    lost: Mapping[str, str] = field(default_factory=dict)  # key -> how the machine lost the cell

    def split(self, replicate: Replicate) -> Split:
        if replicate.read:
            return replicate.read
        if (split := self.store.load_split(replicate.key)) is None:
            self.store.save_split(replicate.key, split := replicate.simulate())
        warm_up = min(self.plan.study.warm_up, replicate.scenario.steps.test // 5)
        return replace(split, first_scored=warm_up)

    def outcome(self, cell: Cell) -> Outcome:
        if cell.key in self.lost:
            return Outcome(failure=f"{self.lost[cell.key]}; the next run tries it again")
        if (outcome := self.store.load_outcome(cell.key)) is None:
            self.store.save_outcome(cell.key, outcome := self.compute(cell))
        return outcome

    def compute(self, cell: Cell, threads: int = 1) -> Outcome:
        """A method's own failure is an outcome. A fault of the machine is raised."""
        split = self.split(cell.replicate)
        if not all(self.store.has("cells", member.key) for member in cell.members):
            raise MachineError("one of its members was lost")
        members = [self.outcome(member) for member in cell.members]
        start = time.process_time()
        try:
            if members:
                outcome = combine(cell, split, members)
            else:
                outcome = compute(cell, split, self.store, threads)
        except Exception as error:
            if faults.is_machine_fault(error):
                raise
            print(f"{cell}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
            outcome = Outcome(failure=faults.describe(error), seconds=time.process_time() - start)
        return replace(outcome, cpu=cpu_name())


def belief_about(estimate: Estimate, target: Target) -> Belief:
    """The belief to score for a target in `Pairing.scored`.

    A method that predicted only the other target lends its mean, but not its spread.
    """
    if own := getattr(estimate, target):
        return own
    other = estimate.state or estimate.observation
    assert other is not None
    return Belief(other.mean)
