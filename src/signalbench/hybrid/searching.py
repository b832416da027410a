"""The search for the best repairs of one form of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from signalbench.errors import InputError
from signalbench.filters.choice import Candidate
from signalbench.hybrid.evidence import Budget, Evidence, attempt
from signalbench.hybrid.families import with_best_families
from signalbench.hybrid.modifications import Amended, doubted
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.stepwise import Doubt, Hypothesis, Stepwise
from signalbench.models.tracing import trace

MOST_FREE = 10
MOST_BESIDE_TRUTH = 5  # on real recordings every repair gains, and a regression does the rest


@dataclass(frozen=True, eq=False)
class RepairSearch:
    """Among the `amended` model's repairs, and its `own` parameters, for those `parts`' means."""

    amended: Amended
    data: Recorded
    parts: Sequence[Part]
    exact: bool = False  # whether the true states are whole, and without noise
    own: bool = True
    seconds: float = 10.0  # of filtering, after which it frees nothing more
    pinned: Candidate | None = None  # the filter to search with, if not the best

    @cached_property
    def given(self) -> Hypothesis:
        """The model as it is, or with just so much noise that it can explain the rows."""
        evidence = Evidence(self.amended, self.data, self.exact, Budget(self.seconds))
        evidence.filter, evidence.pinned = self.pinned, self.pinned is not None
        evidence.amended = replace(evidence.amended, units=units_of(evidence))
        if (given := Hypothesis.at(evidence, {})).rows is not None:
            return given
        noises = (evidence.amended.whole(name) for name in ("process_noise", "sensor_scale"))
        steps = ({one: float(step)} for own in noises for one in own for step in range(2, 30, 3))
        noisier = max(map(given.moved, steps), key=lambda one: one.log_likelihood, default=given)
        if noisier.rows is None:
            name = trace(self.amended.given).name
            raise InputError(f"{name} cannot explain the training rows, even with more noise")
        return noisier.climbed()

    @cached_property
    def stepwise(self) -> Stepwise:
        evidence = self.given.evidence
        most = MOST_BESIDE_TRUTH if evidence.amended.form.truth else MOST_FREE
        return Stepwise(int(self.data.counted.sum()), len(self.doubts(evidence.amended)), most)

    @cached_property
    def best(self) -> Hypothesis:
        return self.onward(self.given)

    def onward(self, start: Hypothesis) -> Hypothesis:
        best = self.stepwise.improved(start, self.doubts(start.evidence.amended))
        return with_best_families(self.stepwise, start, best, self.doubts)

    def doubts(self, amended: Amended) -> list[Doubt]:
        return doubted(amended, self.parts, self._suspects, self.own)

    @cached_property
    def _suspects(self) -> list[int]:
        """The readings, by how far the mean and the variance of their errors are from the rest."""
        errors = self.given.evidence.errors(self.given.free, "observation")
        moments = np.array([column_means(errors), np.log(column_means(errors**2) + 1e-300) / 2])
        distances = np.abs(moments - np.median(moments, axis=1, keepdims=True)).sum(axis=0)
        return np.argsort(-distances).tolist()


def units_of(evidence: Evidence) -> dict[str, np.ndarray]:
    """Added noise keeps to the proportions of the states' own variances, or of their changes."""
    amended, data = evidence.amended, evidence.data
    if "process_noise" not in amended.values:
        return {}
    if evidence.direct and data.states is not None:
        unit = column_means(np.diff(data.states, axis=0) ** 2) / 100
    elif runs := attempt(lambda: evidence.runs({})[:1]):
        changes = column_means(np.diff(runs[0].mean, axis=0) ** 2)
        unit = np.median(runs[0].variance, axis=0) + changes / 1e4
    else:
        unit = np.zeros(len(amended.values["process_noise"]))
    unit = np.where((unit > 0) & np.isfinite(unit), unit, 1)
    return {"process_noise": unit / (data.usual_dt if amended.form.timed else 1)}
