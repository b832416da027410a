"""The search for the best repairs of a model.

Large faults show in few rows, and to any filter. So a pilot search takes a fifth of the rows and
the plainest filter. The search on all rows goes on from there, with the filter that suits the
pilot's result: under a model that is far off, likelihoods say little about which is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from signalbench.errors import InputError
from signalbench.hybrid.evidence import Budget, Evidence, attempt, has_branches
from signalbench.hybrid.families import with_jumps, with_lasting_errors, with_outliers
from signalbench.hybrid.modifications import Amended, Modification, modifications_of
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.stepwise import Hypothesis, Stepwise
from signalbench.models.tracing import trace

MOST_FREE = 10
MOST_BESIDE_TRUTH = 5  # on real recordings every repair gains, and a regression does the rest
PILOT_SHARE, PILOT_READINGS = 0.2, 1000  # of the rows, and the fewest
SLOW_ROWS = 2000  # on which a slow filter chooses the repairs
CATCH_UP = 0.05  # in log-likelihood for each reading, that further repairs may add to a new form


@dataclass(frozen=True, eq=False)
class RepairSearch:
    """Among the `amended` model's repairs, and its `own` parameters, for those `parts`' means."""

    amended: Amended
    data: Recorded
    parts: Sequence[Part]
    exact: bool = False  # whether the true states are whole, and without noise
    own: bool = True
    seconds: float = 6.0  # of filtering, after which it frees nothing more

    @cached_property
    def given(self) -> Hypothesis:
        """The model as it is, on the rows that the repairs are chosen on."""
        evidence = self.pilot.evidence.on(self.data)
        if not evidence.direct:
            evidence.choose_filter(self.pilot.free)
        if not self.data.known and has_branches(trace(self.amended.given)):
            evidence.consider_particles(self.pilot.free)
        if evidence.is_slow and not self.data.known:
            evidence = evidence.on(self.data.leading(SLOW_ROWS))
        evidence.budget = self.pilot.evidence.budget
        return _feasible(evidence)

    @cached_property
    def likeliest(self) -> Hypothesis:
        """The best repairs that keep the form, and the noise's families."""
        piloted = self.stepwise.refitted(self.given.moved(self.pilot.free))
        return self.stepwise.improved(max(self.given, piloted, key=self.stepwise.score))

    @cached_property
    def best(self) -> Hypothesis:
        return self.finished(self.likeliest)

    def with_tails(self, best: Hypothesis) -> Hypothesis:
        """That, or a better one with outliers or jumps. The likelier of those comes first."""
        families = [with_outliers, with_jumps]
        while families and not best.evidence.budget.is_overdrawn():
            trials = {trial: one for one in families if (trial := one(self.stepwise, best))}
            trial = max(trials, key=self.stepwise.score, default=None)
            if trial is None or self.stepwise.score(trial) < self.stepwise.score(best):
                break
            best = self.stepwise.improved(trial)
            families.remove(trials[trial])
        return best

    def finished(self, best: Hypothesis) -> Hypothesis:
        """That, or a better one with other families of noise, or with repairs exchanged."""
        best = self.with_tails(best)
        # Other repairs can hide an error that lasts, so it is tried from the given model too.
        for start in dict.fromkeys([self.given, best]):
            if "sensor_memory" not in best.evidence.amended.values:
                best = self.better(best, with_lasting_errors(self.stepwise, start))
        if self.data.known:
            return self.stepwise.exchanged(best)
        # Exchanges tell what cannot be identified, and a last round whether any repair still gains.
        best.evidence.budget.allow(self.seconds / 4)
        if (best := self.stepwise.exchanged(best)) in self.stepwise.unfinished:
            best.evidence.budget.allow(self.seconds / 4)
            return self.stepwise.improved(best)
        return best

    def better(self, best: Hypothesis, trial: Hypothesis | None) -> Hypothesis:
        """A `trial` of another form is given further repairs first, unless it is far behind."""
        if trial is None or self.stepwise.score(trial) < self.hopeful_score(best):
            return best
        return max(best, self.stepwise.improved(trial), key=self.stepwise.score)

    def hopeful_score(self, best: Hypothesis) -> float:
        """The least with which another form may yet overtake the `best`."""
        lead = self.stepwise.score(best) - self.stepwise.score(self.given)
        readings = np.isfinite(best.evidence.data.series.observations).sum()
        return self.stepwise.score(best) - min(lead / 2, CATCH_UP * readings)

    @cached_property
    def stepwise(self) -> Stepwise:
        amended, errors = self.first.evidence.amended, self.first.innovations
        moments = np.array([column_means(errors), np.log(column_means(errors**2) + 1e-300) / 2])
        distances = np.abs(moments - np.median(moments, axis=1, keepdims=True)).sum(axis=0)
        suspects = np.argsort(-distances).tolist()  # the readings whose errors are unlike the rest

        def modifications(amended: Amended) -> list[Modification]:
            return modifications_of(amended, self.parts, suspects, self.own)

        most = MOST_BESIDE_TRUTH if amended.form.truth else MOST_FREE
        rows = int(self.data.counted.sum())
        return Stepwise(modifications, len(modifications(amended)), rows, most)

    @cached_property
    def first(self) -> Hypothesis:
        """The model as it is, on the pilot's rows."""
        rows, readings = self.data.series.observations.shape
        few = self.data.leading(int(max(PILOT_SHARE * rows, PILOT_READINGS / readings)))
        few = replace(few)  # a copy, so that none of the pilot's hypotheses is taken for a rival
        evidence = Evidence(self.amended, few, self.exact, Budget(self.seconds))
        if evidence.filters[0].kind == "approximate":  # and no grid applies
            evidence.prefer("extended_kalman")
        evidence.amended = replace(evidence.amended, units=units_of(evidence))
        return _feasible(evidence)

    @cached_property
    def pilot(self) -> Hypothesis:
        found = self.stepwise.improved(self.first)
        if len(found.free) > 2 and found.evidence.budget.left > 0:
            found = max(found, self.stepwise.from_above(found), key=self.stepwise.score)
        return self.stepwise.exchanged(found)


def _feasible(evidence: Evidence) -> Hypothesis:
    """The model as it is, or with just so much noise that it can explain the rows."""
    if (given := Hypothesis.at(evidence, {})).rows is not None:
        return given
    noises = (evidence.amended.whole(name) for name in ("process_noise", "sensor_scale"))
    steps = ({one: float(step)} for own in noises for one in own for step in range(2, 30, 3))
    noisier = max(map(given.moved, steps), key=lambda one: one.log_likelihood, default=given)
    if noisier.rows is None:
        name = trace(evidence.amended.given).name
        raise InputError(f"{name} cannot explain the training rows, even with more noise")
    return noisier.climbed()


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
