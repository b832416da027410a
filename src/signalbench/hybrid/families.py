"""Try other families of noise: heavy tails, dispersed counts, and sensor errors that last.

Each needs a model of its own to be compiled, so it is tried only where the errors hint at it.
"""

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.modifications import GAUSSIAN_LIKE, movable
from signalbench.hybrid.noise import is_heavy_tailed
from signalbench.hybrid.repairs import PARTS, Part
from signalbench.hybrid.stepwise import Hypothesis, Stepwise
from signalbench.models.tracing import trace

FIRST_DEGREES = 4.0
DISPERSIONS = (1000.0, 30.0, 1.0)
FIRST_SHARE = 0.99  # of a sensor's variance that lasts; with all, a reading would have no density
MOST_STATES = 24  # with the lasting errors among them
HINT = 3.0  # standard errors


def with_lasting_errors(stepwise: Stepwise, start: Hypothesis) -> Hypothesis | None:
    """With an autoregressive error in each sensor, if the one-step errors are autocorrelated."""
    evidence, given = start.evidence, trace(start.evidence.amended.given)
    readings = given.observation_size
    if (
        evidence.budget.left < 0
        or not all(np.isin(movable(given, part), GAUSSIAN_LIKE).all() for part in PARTS)
        or given.state_size + readings > MOST_STATES
        or (evidence.filter and evidence.filter.kind == "converging" and not evidence.direct)
    ):
        return None
    lags = np.array([_autocorrelation(own[np.isfinite(own)]) for own in start.innovations.T])
    counts = np.isfinite(start.innovations).sum(axis=0)
    if not (lags * np.sqrt(counts) > HINT).any() and lags @ counts <= HINT * counts.sum() ** 0.5:
        return None
    row = evidence.data.usual_dt if evidence.amended.form.timed else 1.0
    memory = np.full(readings, row / -np.log(np.clip(lags.mean(), 0.5, 0.99)))
    shares = np.full(readings, FIRST_SHARE)
    trial = stepwise.refitted(_trial(start, "sensor", sensor_memory=memory, lasting_share=shares))
    # If its errors hardly last a row, any gain is only its filter's.
    found = trial.evidence.amended.settled(trial.free).values["sensor_memory"]
    return trial if found.max() > row / 3 else None


def with_heavy_tails(stepwise: Stepwise, start: Hypothesis, part: Part) -> Hypothesis | None:
    """With Student's t for that part's Gaussian noise, or a negative binomial for its Poisson."""
    evidence, role = start.evidence, "sensor" if part == "observation" else "process"
    kinds = movable(trace(evidence.amended.given), part)
    if evidence.budget.is_overdrawn():
        return None
    if part == "observation" and "poisson" in kinds:
        first = _trial(start, role, sensor_dispersion=np.array(DISPERSIONS[:1]))
        (whole,) = first.evidence.amended.whole("sensor_dispersion")
        steps = np.log(np.divide(DISPERSIONS, DISPERSIONS[0])).tolist()
        trial = max((first.along(whole, s) for s in steps), key=lambda one: one.log_likelihood)
        if trial.log_likelihood > start.log_likelihood + 1:
            return stepwise.refitted(trial)
    # No Gaussian filter feels the tails of the process noise.
    felt = part == "observation" or evidence.direct or trace(evidence.amended.model).state_size == 1
    if not felt or "normal" not in kinds:
        return None
    errors = start.innovations if part == "observation" else evidence.errors(start.free, part)
    if not is_heavy_tailed(errors):
        return None
    return stepwise.refitted(_trial(start, role, **{f"{role}_degrees": np.array([FIRST_DEGREES])}))


def _trial(start: Hypothesis, role: str, **values: Array) -> Hypothesis:
    """With the first of those values free, and the size of that noise."""
    amended = start.evidence.amended.having(None, **values)
    news = [*amended.whole(next(iter(values))), *amended.whole(f"{role}_scale")]
    free = dict.fromkeys(news, 0.0) | start.free
    return Hypothesis.at(start.evidence.of(amended), free, start.complexity)


def _autocorrelation(errors: Array) -> float:
    """About the mean, and of ranks, so that no outlier decides it."""
    if len(errors) < 10:
        return 0.0
    ranks = errors.argsort().argsort() - (len(errors) - 1) / 2
    return float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)) if np.ptp(errors) else 0.0
