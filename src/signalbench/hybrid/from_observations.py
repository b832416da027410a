"""Mend a model from the observations alone.

A better likelihood can mean a worse state: a sensor's gain, say, cannot be told from the size of
the process noise. So the repairs that are as likely as the best are filtered too. Where they
disagree about the state, the bands widen by that much, and the result says so.
"""

from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.angles import wrapped
from signalbench.filters.choice import CLEAR_GAIN, Candidate, objection
from signalbench.hybrid.added_terms import with_added_terms
from signalbench.hybrid.changes import changes_of
from signalbench.hybrid.evidence import affordable, attempt
from signalbench.hybrid.learned import LearnedModel, final_filter
from signalbench.hybrid.modifications import Amended
from signalbench.hybrid.noise import is_heavy_tailed
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.stepwise import TIE, Hypothesis
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import trace
from signalbench.parameters.misfit import misfit, signs_of_misfit

MOST_ROWS = 20_000
SLOW_ROWS = 2000  # on which a slow filter chooses the repairs, whose values are then fitted on all
RIVAL_SECONDS = 3.0
DISAGREEMENT = 0.05  # between repairs, as a share of the filter's variance, that is worth a flag
GAIN_SPREAD = 0.5  # of the logarithm of a sensor's gain, before the data: few are far from 1


def mended_from_observations(
    amended: Amended, data: Recorded, parts: Sequence[Part]
) -> LearnedModel:
    given = amended.given
    data = affordable(data, trace(given), MOST_ROWS)
    search = _quickest_search(amended, data, parts)
    best = with_added_terms(search, search.best)
    widening, reason = _disagreement(search, best)
    evidence = best.evidence.on(data)
    settled = (best := Hypothesis.at(evidence, best.free, best.complexity).climbed()).settled()
    errors = evidence.errors(best.free, "observation")
    reason = reason or attempt(lambda: _misfit(best)) or ""
    model, searched = settled.trimmed().model, evidence.filter
    assert searched is not None
    chosen = final_filter(model, data, searched, doubtful=is_heavy_tailed(errors))
    changes = changes_of(given, settled)
    return LearnedModel(model, chosen, np.tile(widening, (2, 1)), changes, unreliable=reason)


def _quickest_search(amended: Amended, data: Recorded, parts: Sequence[Part]) -> RepairSearch:
    """With the extended filter, if the best is no likelier once that has mended the model.

    Under a model that is far off, the filters' likelihoods say little about which is needed.
    """
    few = data.leading(SLOW_ROWS)
    slow = RepairSearch(amended, few, parts)
    if not slow.given.evidence.is_slow:
        return slow if few is data else RepairSearch(amended, data, parts)
    extended = Candidate("extended_kalman", "approximate")
    counts = any(one.discrete for one in trace(amended.given).observation_support)
    if counts or objection(extended.method, few.problems(amended.model)[0]):
        return slow
    quick = RepairSearch(amended, few, parts, seconds=0.3, pinned=extended)
    if found := attempt(lambda: quick.stepwise.improved(quick.given, quick.doubts(amended))):
        rival = Hypothesis.at(slow.given.evidence, found.free)
        if abs(rival.log_likelihood - found.log_likelihood) < CLEAR_GAIN:
            return RepairSearch(amended, data, parts, pinned=extended)
    return slow


def _misfit(best: Hypothesis) -> str:
    amended = best.evidence.amended
    space = ParameterSpace.of(amended.model, list(amended.moved(best.free)))
    return misfit(signs_of_misfit(best.evidence.runs(best.free), space, diffuse=False))


def _disagreement(search: RepairSearch, best: Hypothesis) -> tuple[Array, str]:
    """The factor on each state's variance, and why the states are in doubt, if they are."""
    given, stepwise = trace(search.amended.given), search.stepwise
    size, doubts = given.state_size, search.doubts(best.evidence.amended)
    best.evidence.budget.left = RIVAL_SECONDS
    for direction in (one for one in best.free if best.evidence.budget.left > 0):
        stepwise.extensions(stepwise.without(best, direction), doubts)
    rivals = [
        one
        for one in stepwise.tried()
        if stepwise.score(one) > stepwise.score(best) - TIE
        and (one.evidence is not best.evidence or one.free.keys() != best.free.keys())
    ]
    if not rivals or (best is search.given and not best.free) or not (own := _beliefs(best, size)):
        return np.ones(size), ""
    total, weights, worst, name = np.zeros(size), 1.0, DISAGREEMENT, ""
    for rival in rivals:
        if other := _beliefs(rival, size):
            gaps = wrapped(other[0] - own[0], given.state_periods) ** 2
            shares = gaps.mean(axis=0) / (own[1].mean(axis=0) + 1e-300)
            weight = np.exp(min(_log_weight(search, rival) - _log_weight(search, best), 0))
            total, weights = total + weight * shares, weights + weight
            if shares.mean() > worst:
                worst, name = shares.mean(), _named(search, rival)
    reason = (
        f"the observations cannot tell a change of {_named(search, best)} from a change of {name}, "
        f"and the two disagree about the state by {worst:.2g} of its variance; give some true "
        "states, or name the part that is wrong with `correct`"
    )
    return 1 + total / weights, reason if name else ""


def _log_weight(search: RepairSearch, one: Hypothesis) -> float:
    gains = one.evidence.amended.settled(one.free).values.get("sensor_gain", np.ones(1))
    surprise = np.max(np.log(np.abs(gains) + 1e-300) ** 2) / GAIN_SPREAD**2 / 2
    return search.stepwise.score(one) - float(surprise)


def _beliefs(one: Hypothesis, size: int) -> tuple[Array, Array] | None:
    if not (runs := attempt(lambda: one.evidence.runs(one.free))):
        return None
    means, variances = zip(*((run.mean, run.variance) for run in runs), strict=True)
    return np.vstack(means)[:, :size], np.vstack(variances)[:, :size]


def _named(search: RepairSearch, one: Hypothesis) -> str:
    rows = changes_of(search.amended.given, one.evidence.amended.settled(one.free))
    names = dict.fromkeys(row["change"].partition(" of ")[0].partition("[")[0] for row in rows)
    return " and ".join(names) or "nothing"
