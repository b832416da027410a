"""Try other families: outliers, jumps, dispersed counts, and sensors that drift or level off.

Each needs a model of its own to be compiled, so it is tried only where the errors hint at it.
"""

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.modifications import GAUSSIAN_LIKE, movable
from signalbench.hybrid.noise import is_heavy_tailed
from signalbench.hybrid.repairs import PARTS
from signalbench.hybrid.stepwise import Hypothesis, Stepwise
from signalbench.models.tracing import trace

FIRST_DEGREES, FIRST_JUMPS = 4.0, (0.05, 20.0)  # the latter are a chance and a variance's factor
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
    memory = row / -np.log(np.clip(lags.mean(), 0.5, 0.99))
    values = {"sensor_memory": [memory] * readings, "lasting_share": [FIRST_SHARE] * readings}
    trial = stepwise.refitted(_trial(start, values, "sensor_memory", "sensor_scale"))
    # If its errors hardly last a row, any gain is only its filter's.
    found = trial.evidence.amended.settled(trial.free).values["sensor_memory"]
    return trial if found.max() > row / 3 else None


def with_saturation(stepwise: Stepwise, start: Hypothesis) -> Hypothesis | None:
    """With sensors that level off, if a lower gain would suit the readings or the larger ones."""
    amended, y = start.evidence.amended, start.evidence.data.series.observations
    given, gains = trace(amended.given), amended.whole("sensor_gain")
    added_noise = np.isin(movable(given, "observation"), GAUSSIAN_LIKE).all()
    if not gains or not added_noise or any(given.periods) or start.rows is None:
        return None
    (slopes,), sizes = start.scores(gains), np.abs(np.nan_to_num(y))
    before = np.roll(sizes.sum(axis=1), 1)
    tests = slopes, (slopes - slopes.mean()) * (before - before.mean())
    if all(one.sum() >= -HINT * np.linalg.norm(one) * 2 / 3 for one in tests):
        return None
    limits = np.quantile(sizes, 0.99, axis=0) + np.finfo(float).tiny ** 0.5
    return _if_gaining(stepwise, start, {"sensor_limit": limits.tolist()})


def with_outliers(stepwise: Stepwise, start: Hypothesis) -> Hypothesis | None:
    """With Student's t for the sensors' Gaussian noise, or a negative binomial for Poisson's."""
    kinds = movable(trace(start.evidence.amended.given), "observation")
    if start.evidence.amended.values.keys() & {"sensor_dispersion", "sensor_degrees"}:
        return None
    if "poisson" in kinds:
        first = _trial(start, {"sensor_dispersion": [1000.0]}, "sensor_dispersion")
        (whole,) = first.evidence.amended.whole("sensor_dispersion")
        trials = (first, first.along(whole, -3), first.along(whole, -6))
        trial = max(trials, key=lambda one: one.log_likelihood)
        if trial.log_likelihood > start.log_likelihood + 1:
            return stepwise.refitted(trial)
    if "normal" not in kinds or not is_heavy_tailed(start.innovations):
        return None
    values = {"sensor_degrees": [FIRST_DEGREES]}
    return _if_gaining(stepwise, start, values, "sensor_scale")


def with_jumps(stepwise: Stepwise, start: Hypothesis) -> Hypothesis | None:
    """With process noise that is now and then far larger."""
    evidence = start.evidence
    if "process_scale" not in evidence.amended.values or "jump_scale" in evidence.amended.values:
        return None
    errors = evidence.errors(start.free, "transition") if evidence.direct else start.innovations
    if not is_heavy_tailed(errors):
        return None
    values = {"jump_chance": [FIRST_JUMPS[0]], "jump_scale": [FIRST_JUMPS[1]]}
    return _if_gaining(stepwise, start, values, "process_scale")


def _if_gaining(
    stepwise: Stepwise, start: Hypothesis, values: dict[str, list[float]], *scales: str
) -> Hypothesis | None:
    """Refitted in full, if those repairs and noises' scales gain by themselves."""
    trial = _trial(start, values, *values, *scales)
    own = {one: step for one, step in trial.free.items() if one.name in (*values, *scales)}
    trial = trial.climbed(among=own)
    gain = trial.log_likelihood - start.log_likelihood
    return stepwise.refitted(trial) if gain > stepwise.penalty / 2 else None


def _trial(start: Hypothesis, values: dict[str, list[float]], *freed: str) -> Hypothesis:
    """With those further repairs."""
    amended = start.evidence.amended.having(None, **{k: np.array(v) for k, v in values.items()})
    free = {one: 0.0 for name in freed for one in amended.whole(name)} | start.free
    return Hypothesis.at(start.evidence.of(amended), free, start.complexity)


def _autocorrelation(errors: Array) -> float:
    """About the mean, and of ranks, so that no outlier decides it."""
    if len(errors) < 10:
        return 0.0
    ranks = errors.argsort().argsort() - (len(errors) - 1) / 2
    return float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)) if np.ptp(errors) else 0.0
