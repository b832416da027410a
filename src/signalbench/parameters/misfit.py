"""Tell when a fit has absorbed a fault of the model or of its x_0, and not found its parameters.

Maximum likelihood makes the observations as predictable as it can. If the model is wrong, as when
a sensor is turned or offset, it does that by raising the process noise until the state follows
the sensor's error. The filter is then sure of a wrong state. What gives it away is that its
one-step errors, which under a right model are unpredictable, repeat from row to row.
"""

import math

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.angles import wrapped
from signalbench.models.problem import Problem

LAGS = 5
LARGEST_ERROR = 4.0  # standard deviations, so that a few outliers decide nothing
TOLERATED = 0.25  # an autocorrelation below it leaves the errors at least 94% unpredictable
CHANCE = 4.0  # standard errors of an autocorrelation
FAR_START = (
    "the first observation lies far from the model's x_0, and the fitted parameters have been "
    "stretched to reach it; give x_0 a mean near the data or a wide variance, or fit it too"
)


def standardised_errors(problem: Problem, predicted: Belief) -> Array:
    """Of each observation, from its one-step prediction. They are zero where there is none."""
    assert predicted.variance is not None
    with np.errstate(all="ignore"):
        errors = wrapped(problem.y - predicted.mean, problem.symbolic.periods)
        errors = np.nan_to_num(errors / np.sqrt(predicted.variance))
    return np.clip(errors, -LARGEST_ERROR, LARGEST_ERROR)


def worst_autocorrelation(errors: Array) -> float:
    """The largest that is clearly past `TOLERATED`, or 0. It is about zero, so a bias counts."""
    found = [0.0]
    for column in errors.T:
        if count := np.count_nonzero(column):
            products = (column[lag:] @ column[:-lag] for lag in range(1, LAGS + 1))
            largest = max(products, key=abs) / (column @ column)
            if abs(largest) > TOLERATED + CHANCE / math.sqrt(count):
                found.append(float(largest))
    return max(found, key=abs)


def starts_far(problem: Problem, errors: Array) -> bool:
    """Whether the first observed row has the largest error that is counted.

    Only a linear-Gaussian model is judged, since under any other that may be no surprise.
    """
    first = np.isnan(problem.y).all(axis=1).argmin()
    return problem.symbolic.linear_gaussian and bool((abs(errors[first]) == LARGEST_ERROR).any())


def misfit(autocorrelation: float) -> str:
    """Why not to trust the states, from `worst_autocorrelation`; or nothing."""
    if not autocorrelation:
        return ""
    return (
        f"the fitted model leaves one-step errors whose autocorrelation is {autocorrelation:.2f}, "
        "so the fit has absorbed a fault of the model and the states may be far off; fit the "
        "parameter that is wrong, or change the model"
    )
