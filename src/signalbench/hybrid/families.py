"""Doubt the noise's family: heavy tails, dispersed counts, and sensor errors that last.

Each needs a model of its own to be compiled, so it is tried only where the errors hint at it.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.modifications import Amended, Direction, movable
from signalbench.hybrid.noise import column_means, is_heavy_tailed
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.stepwise import Doubt, Hypothesis, Stepwise
from signalbench.models.tracing import trace

FIRST_DEGREES, FIRST_DISPERSION = 4.0, 10.0
FIRST_SHARE = (
    0.99  # of a sensor's variance that lasts; with all, its readings would have no density
)
MOST_STATES = 24  # with the lasting errors among them
HINT = 3.0  # standard errors


def with_best_families(
    stepwise: Stepwise,
    given: Hypothesis,
    best: Hypothesis,
    doubts: Callable[[Amended], Sequence[Doubt]],
) -> Hypothesis:
    """`best` is the best hypothesis in the families of the `given` one."""

    def better(trial: Hypothesis, hopeful: float) -> Hypothesis:
        trial = stepwise.pruned(stepwise.climb(trial))
        if stepwise.score(trial) < hopeful or _is_fleeting(trial):
            return best
        trial = stepwise.improved(trial, doubts(trial.evidence.amended))
        return best if _is_fleeting(trial) else max(best, trial, key=stepwise.score)

    # Other repairs can hide a lasting error, so it is tried from the given model too.
    halfway = (stepwise.score(given) + stepwise.score(best)) / 2
    for start, hopeful in ((given, halfway), (best, stepwise.score(best))):
        if (trial := _lasting(start)) is not None:
            best = better(trial, hopeful)
        if best is given or "sensor_memory" in best.evidence.amended.values:
            break
    for part in ("observation", "transition"):
        for trial in _heavier(best, part):
            best = better(trial, stepwise.score(best))
    return best


def _lasting(start: Hypothesis) -> Hypothesis | None:
    evidence, given = start.evidence, trace(start.evidence.amended.given)
    readings = given.observation_size
    if (
        start.rows is None
        or evidence.budget.left < 0
        or set(movable(given, "observation")) - {"normal", "student"}
        or set(movable(given, "transition")) - {"normal", "student"}
        or given.state_size + readings > MOST_STATES
        or (evidence.filter and evidence.filter.kind == "converging" and not evidence.direct)
    ):
        return None
    errors = np.clip(evidence.errors(start.free, "observation"), -1e3, 1e3)
    lags = np.array([_autocorrelation(column[np.isfinite(column)]) for column in errors.T])
    counts = np.isfinite(errors).sum(axis=0)
    if not (lags * np.sqrt(counts) > HINT).any() and lags @ counts <= HINT * counts.sum() ** 0.5:
        return None
    memory = _row_time(start) / -np.log(np.clip(lags.mean(), 0.5, 0.99))
    values = {"sensor_memory": memory, "lasting_share": FIRST_SHARE}
    return _trial(start, {name: np.full(readings, value) for name, value in values.items()})


def _is_fleeting(trial: Hypothesis) -> bool:
    """Whether its errors hardly last a row, so that any gain is only its filter's."""
    amended = trial.evidence.amended
    memory = amended.settled(trial.free).values.get("sensor_memory")
    return memory is not None and bool(memory.max() < _row_time(trial) / 3)


def _row_time(one: Hypothesis) -> float:
    return one.evidence.data.usual_dt if one.evidence.amended.form.timed else 1.0


def _heavier(start: Hypothesis, part: Part) -> Iterator[Hypothesis]:
    evidence, given = start.evidence, trace(start.evidence.amended.given)
    kinds = set(movable(given, part))
    if start.rows is None or not kinds & {"normal", "poisson"}:
        return
    # No Gaussian filter feels the tails of the process noise.
    if part == "transition" and not (
        evidence.direct or trace(evidence.amended.model).state_size == 1
    ):
        return
    errors = evidence.errors(start.free, part)
    if "poisson" in kinds and column_means(errors**2).max() > 1:
        yield _trial(start, {"sensor_dispersion": np.array([FIRST_DISPERSION])})
    if "normal" in kinds and is_heavy_tailed(errors):
        role = "sensor" if part == "observation" else "process"
        yield _trial(start, {f"{role}_degrees": np.array([FIRST_DEGREES])}, role)


def _trial(start: Hypothesis, values: dict[str, Array], role: str = "sensor") -> Hypothesis:
    """With the first of those values free, and the size of that noise."""
    old = start.evidence
    amended = old.amended.having(None, **values)
    news: list[Direction] = [*amended.whole(next(iter(values))), *amended.whole(f"{role}_scale")]
    return Hypothesis.at(old.of(amended), dict.fromkeys(news, 0.0) | start.free, start.complexity)


def _autocorrelation(errors: Array) -> float:
    """About the mean, and of ranks, so that no outlier decides it."""
    if len(errors) < 10:
        return 0.0
    ranks = errors.argsort().argsort() - (len(errors) - 1) / 2
    return float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)) if np.ptp(errors) else 0.0
