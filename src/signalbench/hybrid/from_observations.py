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
from signalbench.hybrid.evidence import MOST_CURVED, affordable
from signalbench.hybrid.learned import LearnedModel, final_filter
from signalbench.hybrid.modifications import Amended, is_noise
from signalbench.hybrid.noise import is_heavy_tailed
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.stepwise import Hypothesis
from signalbench.hybrid.terms import Library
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
    search = RepairSearch(amended, data, parts)
    best = search.likeliest
    # Tails can look like a fault of form, and the reverse. The quicker suspect is tried first.
    best = best if best.is_patchwork else search.with_tails(best)
    best = search.finished(with_added_terms(search, best))
    best = max([best, *search.stepwise.rivals(best)], key=lambda one: _log_weight(search, one))
    best = _confirmed(search, best)
    spread, disagreement = _disagreement(search, best)
    reason = _misfit(best) or disagreement or _caveat(search, best)
    best = Hypothesis.at(best.evidence.on(data), best.free).climbed()
    settled, searched = best.settled(), best.evidence.filter
    assert searched is not None
    model = settled.trimmed().model
    chosen = final_filter(model, data, searched, is_heavy_tailed(best.innovations))
    # Terms too weak to be chosen are errors too, each as large as the penalty lets it be.
    selection = search.stepwise.penalty if any(map(any, settled.form.sums)) else 1
    widening = np.tile(1 + spread + selection * _sampling_error(best), (2, 1))
    return LearnedModel(model, chosen, widening, changes_of(amended.given, settled), [], reason)


def _confirmed(search: RepairSearch, best: Hypothesis) -> Hypothesis:
    """That, or the given model if the unscented filter prefers it.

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

    return max(best, search.given, key=score)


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
    point = np.array([*best.free.values()])
    total = np.zeros(trace(best.evidence.amended.given).state_size)
    for axis in best.root.T if best.free else ():
        sides = (best.moved(dict(zip(best.free, point + s, strict=True))) for s in (axis, -axis))
        total += np.minimum(*(_distance(best, one) for one in sides))  # one may be on a plateau
    return total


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
    """Its score, with the prior on a sensor's gain."""
    gains = one.evidence.amended.settled(one.free).values.get("sensor_gain", np.ones(1))
    surprise = np.max(np.log(np.abs(gains) + 1e-300) ** 2) / GAIN_SPREAD**2 / 2
    return search.stepwise.score(one) - float(surprise)


def _named(search: RepairSearch, one: Hypothesis) -> str:
    rows = changes_of(search.amended.given, one.evidence.amended.settled(one.free))
    names = dict.fromkeys(row["change"].partition(" of ")[0].partition("[")[0] for row in rows)
    return " and ".join(names) or "nothing"
