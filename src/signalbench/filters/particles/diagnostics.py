"""Tell from a particle filter's records whether it can be trusted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.divergence import lost_signal
from signalbench.filters.particles.header import observation_periods
from signalbench.models.problem import Problem

Records = NDArray[np.void]  # of `kernel.record_type`

MERGED = 1.5  # effective paths


def diagnose(problem: Problem, runs: Sequence[Records], resample_below: float) -> str:
    """Why the even mixture of some filters cannot be trusted, or nothing."""
    records = np.array(runs)
    ess, survivors = records["ess"].mean(axis=0), records["survivors"].mean(axis=0)
    # Survivors are counted only where the ESS is low.
    survivors[(records["ess"] >= 3).any(axis=0)] = np.inf
    with np.errstate(invalid="ignore"):
        mean = records["mean"].mean(axis=0) if len(runs) > 1 else records["mean"][0]
        variance = records["variance"].mean(axis=0) + records["mean"].var(axis=0)
    return (
        _weights_collapsed(ess, survivors, resample_below)
        or _impoverished(records["impoverished"] > 0)
        or lost_signal(problem.y, mean, variance, observation_periods(problem.symbolic))
    )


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


def undefined(*predictions: Belief) -> str:
    rows = np.flatnonzero(np.isnan(np.hstack([part.mean for part in predictions])).any(axis=1))
    if not len(rows):
        return ""
    return (
        f"the model has no value for some particles at row {rows[0] + 1}, as when a variance "
        "turns negative; keep it in range, with sympy.Max for instance"
    )
