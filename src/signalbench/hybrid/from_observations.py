"""Mend a model from the observations alone.

A better likelihood can mean a worse state: a sensor's gain, say, cannot be told from the size of
the process noise. So the repairs that are as likely as the best are filtered too. Where they
disagree about the state, the bands widen by that much, and the result says so.
"""

from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.angles import wrapped
from signalbench.filters.choice import Candidate
from signalbench.hybrid.added_terms import Regressors, with_added_terms
from signalbench.hybrid.changes import changes_of
from signalbench.hybrid.evidence import MOST_CURVED, Free, affordable, has_branches
from signalbench.hybrid.families import with_saturation
from signalbench.hybrid.learned import LearnedModel, final_filter
from signalbench.hybrid.modifications import Amended, is_noise
from signalbench.hybrid.moments import PartResiduals
from signalbench.hybrid.noise import is_heavy_tailed
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.stepwise import Hypothesis
from signalbench.hybrid.terms import Library
from signalbench.hybrid.units import in_other_units
from signalbench.models.tracing import trace

MOST_ROWS = 20_000
DISAGREEMENT = 0.05  # between repairs, as a share of the filter's variance, that is worth a flag
FORESEEABLE = 0.03  # the share of a reading's squared one-step errors that is worth one
LAGS, MOST_REGRESSORS = 3, 300
GAIN_SPREAD = 0.5  # of the logarithm of a sensor's gain, before the data: few are far from 1


def mended_from_observations(
    amended: Amended, data: Recorded, parts: Sequence[Part]
) -> LearnedModel:
    data = affordable(data, trace(amended.given), MOST_ROWS)
    converted = in_other_units(search := RepairSearch(amended, data, parts))
    best = (search := converted or search).likeliest
    # A lower gain or less noise can hide a sensor's limit, so it is tried from the given model too.
    for start in dict.fromkeys([search.given, best]):
        if not best.is_patchwork and "sensor_limit" not in best.evidence.amended.values:
            best = search.better(best, with_saturation(search.stepwise, start))
    # Tails can look like a fault of form, and the reverse. The quicker suspect is tried first.
    best = best if best.is_patchwork else search.with_tails(best)
    best = search.finished(with_added_terms(search, best))
    best = max([best, *search.stepwise.rivals(best)], key=lambda one: _log_weight(search, one))
    best = _confirmed(search, best)
    spread, disagreement = _disagreement(search, best)
    reason = _conversion(converted) or _misfit(best) or disagreement or _caveat(search, best)
    best = Hypothesis.at(best.evidence.on(data), best.free).climbed()
    settled, searched = _cautious(best, search.stepwise.penalty).settled(), best.evidence.filter
    assert searched is not None
    model = settled.trimmed().model
    doubtful = is_heavy_tailed(best.innovations) or has_branches(trace(amended.given))
    chosen = final_filter(model, data, searched, doubtful)
    # Terms too weak to be chosen are errors too, each as large as the penalty lets it be.
    selection = search.stepwise.penalty if any(map(any, settled.form.sums)) else 1
    widening = np.tile(1 + spread + selection * _sampling_error(best), (2, 1))
    return LearnedModel(model, chosen, widening, changes_of(amended.given, settled), [], reason)


def _confirmed(search: RepairSearch, best: Hypothesis) -> Hypothesis:
    """That, or one with a repair fewer, or the given model, as the unscented filter prefers.

    Many states are searched with the extended filter, which leaves out the curvature of the means,
    and so favours values that make up for that.
    """
    searched, states = best.evidence.filter, trace(search.amended.given).state_size
    if not (best.free and searched and searched.kind == "approximate" and states > MOST_CURVED):
        return best

    def score(one: Hypothesis) -> float:
        evidence = one.evidence.on(one.evidence.data)
        evidence.filter = Candidate("unscented_kalman", "approximate")
        return search.stepwise.score(Hypothesis.at(evidence, one.free))

    best.evidence.budget.allow(search.seconds / 2)
    fewer = [search.stepwise.without(best, one) for one in best.free if one.repair]
    return max(best, search.given, *fewer, key=score)


def _conversion(converted: RepairSearch | None) -> str:
    if converted is None:
        return ""
    units = ", ".join(dict.fromkeys(f"{u:.3g}" for u in converted.amended.values["sensor_gain"]))
    return (
        f"the readings are about {units} times as large as the model's, so they were taken to be "
        "in other units; convert them, or if they are right, give some true states"
    )


def _misfit(best: Hypothesis) -> str:
    """Under a right model, neither the state nor the last errors can foresee the next."""
    if not (seen := Regressors.of(best)):
        return ""
    lagged = [np.roll(np.nan_to_num(seen.errors), lag, axis=1) for lag in range(1, LAGS + 1)]
    seen = seen._replace(variables=np.vstack([seen.variables, *lagged]))
    periods = np.pad(seen.periods, (0, LAGS * len(seen.errors)))
    share = seen.share_foreseen(library := Library.of(seen.variables, periods, 3, MOST_REGRESSORS))
    chance = 2 * np.log(2 * len(seen.errors) * len(library.terms)) / seen.errors.shape[1]
    reason = (
        f"{share:.0%} of the mended model's one-step errors can still be foreseen, so it has a "
        "fault that no repair removed, and the states may be far off; give some true states"
    )
    return reason if share > FORESEEABLE + chance else ""


def _caveat(search: RepairSearch, best: Hypothesis) -> str:
    """Why its states may be wrong although it fits the observations."""
    amended, given = best.evidence.amended, trace(best.evidence.amended.given)
    means = {one.name for one in best.free if not is_noise(amended, one)}
    if best in search.stepwise.unfinished:
        reason = "the search reached its limit while repairs were still gaining"
    elif best.is_patchwork:
        reason = "so many kinds of repair gain that they may stand in for a fault of form"
    elif "transition_weights" in means and given.observation_size < given.state_size:
        reason = "terms were added, which can give unread states other coordinates"
    elif "sensor_gain" in means and not all(name.startswith("sensor_") for name in means):
        reason = (
            "the dynamics changed with the sensor's gain, which can give the states other units"
        )
    else:
        return ""
    return f"{reason}, so the states may be far off; give some true states"


def _sampling_error(best: Hypothesis) -> Array:
    """The variance that the errors of the fitted values add, as a share of each state's."""
    total = np.zeros(trace(best.evidence.amended.given).state_size)
    for axis in best.root.T if best.free else ():
        ways = (dict(zip(best.free, way, strict=True)) for way in (axis, -axis))
        sides = [_less_likely(best, way, 0.5) for way in ways]
        added = sum(_distance(best, one) + _variance_ratio(best, one) - 1 for one in sides) / 2
        total += np.maximum(added, 0)
    return total


def _cautious(best: Hypothesis, penalty: float) -> Hypothesis:
    """Where terms were added to the dynamics, with as much process noise as cannot be refuted.

    They only come near the true form. What they leave acts as noise, and too little of that harms
    a filter far more than too much. A model with noise of its own to absorb that is left alone.
    """
    noises = best.evidence.amended.whole("process_noise")
    if not noises or not any(best.evidence.amended.form.sums[0]):
        return best
    noisier = _less_likely(best, {noises[0]: 30.0}, penalty)
    if not best.runs:
        return best
    given, first = best.evidence.amended.given, best.evidence.data.leading(100)
    means = np.tile(best.runs[0].mean[-1, : trace(given).state_size], (len(first.series), 1))
    own = PartResiduals(first.problems(given), "transition", means).covariances(np.array([-1]))
    added = noisier.evidence.amended.settled(noisier.free).values["process_noise"]
    return noisier if np.trace(own[0]) < added.sum() / 10 else best


def _less_likely(best: Hypothesis, way: Free, fall: float) -> Hypothesis:
    """At the end of that way, or nearer, where the log-likelihood has about that `fall`.

    A variance that has gone to zero lies on a plateau, where the curvature says nothing.
    """
    near, far, found = 0.0, 2.0, best
    for _ in range(30):
        share = (near + far) / 2
        trial = best.moved(best.free | {d: best.free.get(d, 0) + share * way[d] for d in way})
        if not (own := best.log_likelihood - trial.log_likelihood) < 1.2 * fall + 0.5:
            far = share
        elif share == 1 or own > 0.8 * fall:
            return trial
        else:
            near, found = share, trial
    return found


def _variance_ratio(best: Hypothesis, other: Hypothesis) -> Array:
    """For each given state, what the other's filter claims over what the best's does."""
    size = trace(best.evidence.amended.given).state_size
    if not best.runs or not other.runs:
        return np.ones(size)
    own, theirs = (
        np.vstack([run.variance for run in runs]).sum(axis=0) for runs in (best.runs, other.runs)
    )
    return (theirs[:size] + 1e-300) / (own[:size] + 1e-300)


def _disagreement(search: RepairSearch, best: Hypothesis) -> tuple[Array | float, str]:
    """The variance that rival repairs add, as a share of each state's; and the worst of them."""
    if not best.free or not (rivals := search.stepwise.rivals(best)):
        return 0.0, ""
    distances = np.array([_distance(best, rival) for rival in rivals])
    logs = np.array([_log_weight(search, one) for one in rivals]) - _log_weight(search, best)
    weights, worst = np.exp(np.minimum(logs, 0)), distances.mean(axis=1).argmax()
    reason = (
        f"the observations cannot tell a change of {_named(search, best)} from a change of "
        f"{_named(search, rivals[worst])}, and the two disagree about the state by "
        f"{distances[worst].mean():.2g} of its variance; give some true states, or name the part "
        "that is wrong with `correct`"
    )
    spread = np.max(weights[:, None] * distances, axis=0)
    return spread, reason if distances[worst].mean() > DISAGREEMENT else ""


def _distance(best: Hypothesis, other: Hypothesis) -> Array:
    """Between their estimates: for each given state, the mean square over the best's variance."""
    given = trace(best.evidence.amended.given)
    if not best.runs or not other.runs:
        return np.zeros(given.state_size)
    size, pairs = given.state_size, zip(best.runs, other.runs, strict=True)
    gaps = np.vstack([a.mean[:, :size] - b.mean[:, :size] for a, b in pairs])
    variances = np.vstack([run.variance[:, :size] for run in best.runs])
    return np.sum(wrapped(gaps, given.state_periods) ** 2, axis=0) / (variances.sum(0) + 1e-300)


def _log_weight(search: RepairSearch, one: Hypothesis) -> float:
    """Its score, with the prior on a sensor's gain, or on the numbers that may stand for that."""
    before, after = search.amended.values, one.evidence.amended.settled(one.free).values
    names = before.keys() & {"sensor_gain", "observation_numbers"}
    gains = np.concatenate([[1], *(after[name] / before[name] for name in names)])
    surprise = np.max(np.log(np.abs(gains) + 1e-300) ** 2) / GAIN_SPREAD**2 / 2
    return search.stepwise.score(one) - float(surprise)


def _named(search: RepairSearch, one: Hypothesis) -> str:
    rows = changes_of(search.amended.given, one.evidence.amended.settled(one.free))
    names = dict.fromkeys(row["change"].partition(" of ")[0].partition("[")[0] for row in rows)
    return " and ".join(names) or "nothing"
