"""Tell from a particle filter's records whether it can be trusted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signalbench.backends.simulation import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.angles import wrapped
from signalbench.filters.divergence import lost_signal
from signalbench.models.problem import Problem

Records = NDArray[np.void]  # of `kernel.record_type`

MERGED = 1.5  # effective paths


def diagnose(problem: Problem, runs: Sequence[Records], resample_below: float) -> str:
    """Why the even mixture of some filters cannot be trusted, or nothing.

    `problem` has the parameters of one of them.
    """
    records = np.array(runs)
    ess, survivors = records["ess"].mean(axis=0), records["survivors"].mean(axis=0)
    survivors[(records["ess"] >= 3).any(axis=0)] = np.inf  # counted only where the ESS is low
    return (
        _undefined(problem, records["undefined"].any(axis=0))
        or _weights_collapsed(ess, survivors, resample_below)
        or _impoverished(records["impoverished"] > 0)
        or _lost(problem, records)
    )


def _lost(problem: Problem, records: Records) -> str:
    observation, means = problem.symbolic.observation, records["mean"]
    if not (observation.can_draw or observation.known_moments):
        return ""  # nothing can be predicted
    with np.errstate(invalid="ignore"):
        shifts = wrapped(means - means[0], observation.periods)
        variance = records["variance"].mean(axis=0) + shifts.var(axis=0)
    return lost_signal(problem.y, means[0] + shifts.mean(axis=0), variance, observation.periods)


def _weights_collapsed(ess: Array, survivors: Array, resample_below: float) -> str:
    """The first row, if any, at which the weights fell onto one particle.

    Long healthy runs dip to an ESS of 2 to 4, but there the runners-up still have some weight.
    """
    rows = np.flatnonzero((ess < 1.05) | ((ess < 3) & (survivors <= 10)))
    if not len(rows):
        return ""
    first, later = rows[0], len(rows) - 1
    others = f", and at {later:,} later {'row' if later == 1 else 'rows'}" if later else ""
    if not ess[first]:
        return f"no particle could explain row {first + 1}{others}; check the model and that value"
    remedy = "look for an outlier there, or use more particles"
    if not resample_below:
        remedy = "without resampling they always do in time, which the bootstrap filter prevents"
    return (
        f"the weights collapsed at row {first + 1} (effective sample size {ess[first]:.1f})"
        f"{others}; {remedy}"
    )


def _impoverished(happened: NDArray[np.bool_]) -> str:
    if not happened.any(axis=1).all():
        return ""
    return (
        f"the particles collapsed onto one value of a state at row {happened[0].argmax() + 1}, "
        "since resampling copies them and no noise parts the copies; give that state some process "
        "noise, or use an ensemble Kalman filter"
    )


def paths_merged(lineages: Array, paths: int) -> str:
    """`lineages` is the effective number of distinct paths at each row, of all filters together."""
    rows = np.flatnonzero(lineages < MERGED)
    if not len(rows) or paths == 1:
        return ""
    return (
        f"the smoothed paths collapsed onto one particle at row {rows[-1] + 1}; use more particles"
    )


def undefined_predictions(problem: Problem, *predictions: Belief) -> str:
    return _undefined(problem, np.isnan(np.hstack([one.mean for one in predictions])).any(axis=1))


def _undefined(problem: Problem, rows: NDArray[np.bool_]) -> str:
    if not rows.any():
        return ""
    cause = why_impossible(problem) or "a variance or a count may have turned negative"
    return (
        f"the model has no value for some particles at row {rows.argmax() + 1} ({cause}); keep "
        "every argument in range, with sympy.Max for instance"
    )
