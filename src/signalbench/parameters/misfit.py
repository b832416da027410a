"""Tell when a fit has absorbed a fault of the model or of its x_0, and not found its parameters.

Maximum likelihood makes the observations as predictable as it can. If the model is wrong, as when
a sensor is turned or offset, it does that by raising the process noise until the state follows
the sensor's error. The filter is then sure of a wrong state. What gives it away is that its
one-step errors, which under a right model are unpredictable, repeat from row to row; or that it
takes the sensor for perfect, and still fails its checks.
"""

import math
from collections.abc import Sequence

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array, Learned
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.models.space import ParameterSpace
from signalbench.parameters import checks
from signalbench.parameters.diffuse import first_scored, observed_rows

LAGS = 5
LARGEST_ERROR = 4.0  # standard deviations, so that a few outliers decide nothing
TOLERATED = 0.25  # an autocorrelation below it leaves the errors at least 94% unpredictable
CHANCE = 4.0  # standard errors of an autocorrelation
NEGLIGIBLE = 1e-3  # as the sensor's share of a prediction's variance, and as a test's p-value


def signs_of_misfit(runs: Sequence[FilterResult], space: ParameterSpace, diffuse: bool) -> Learned:
    """From the filter's runs over all series, at the fitted parameters."""
    symbolic = runs[0].problem.symbolic
    if symbolic.lacks("observation", "moments") and not symbolic.observation.can_draw:
        return {}
    errors, variances, far = [], [], []
    for run in runs:
        problem, predicted = run.problem, run.predict(1).observation
        assert predicted.variance is not None
        with np.errstate(all="ignore"):
            own = wrapped(problem.y - predicted.mean, symbolic.periods) / np.sqrt(
                predicted.variance
            )
        # Under any but a linear-Gaussian model, a large first error may be no surprise.
        far.append(
            symbolic.linear_gaussian
            and (abs(own[observed_rows(problem)[:1]]) > LARGEST_ERROR).any()
        )
        errors.append(np.clip(own, -LARGEST_ERROR, LARGEST_ERROR)[first_scored(problem, diffuse) :])
        variances.append(predicted.variance)
    columns = [[own[:, column] for own in errors] for column in range(symbolic.observation_size)]
    columns = [
        own if np.isfinite(np.concatenate(own)).sum() >= checks.FEWEST else [] for own in columns
    ]
    perfect = _perfect_sensors(runs[0], variances[0], space)
    rejected = (
        checks.column_tests(own).values()
        for own, p in zip(columns, perfect, strict=True)
        if p and own
    )
    return {
        "far_starts": np.mean(far, keepdims=True),
        "autocorrelation": np.array(max(map(_autocorrelation, columns), key=abs)),
        "perfect_sensor": np.array(int(any(p < NEGLIGIBLE for own in rejected for _, p in own))),
    }


def misfit(signs: Learned) -> str:
    """Why not to trust the states, or nothing."""
    if signs.get("far_starts", 0) > 0.5:
        return (
            "the first observation lies far from the model's x_0, and the fitted parameters have "
            "been stretched to reach it; start diffuse, give x_0 a mean near the data or a wide "
            "variance, or fit it too"
        )
    if autocorrelation := float(signs.get("autocorrelation", 0)):
        return (
            "the fitted model leaves one-step errors whose autocorrelation is "
            f"{autocorrelation:.2f}, so the fit has absorbed a fault of the model and the states "
            "may be far off; fit the parameter that is wrong, or change the model"
        )
    if signs.get("perfect_sensor", 0):
        return (
            "the fit took the sensor's noise to zero, and the model still fails its checks, so the "
            "states follow every error of the sensor; keep that noise as it was, or tune it to "
            "true states"
        )
    return ""


def _autocorrelation(series: Sequence[Array]) -> float:
    """The largest that is clearly past `TOLERATED`, or 0. It is about zero, so a bias counts."""
    if not series or not np.nansum(np.concatenate(series) ** 2):
        return 0.0
    pairs = zip(*(part[:LAGS].tolist() for part in checks.autocorrelations(series)), strict=True)
    clear = [value for value, n in pairs if n and abs(value) > TOLERATED + CHANCE / math.sqrt(n)]
    return float(np.clip(max(clear, key=abs, default=0), -1, 1))


def _perfect_sensors(run: FilterResult, predicted: Array, space: ParameterSpace) -> np.ndarray:
    """For each observed column, whether fitting left it next to no noise of its own."""
    problem, symbolic = run.problem, run.problem.symbolic
    spread = np.setdiff1d(symbolic.used_by("observation"), symbolic.used_by("observation", True))
    if not np.isin(space.indices, spread).any():
        return np.zeros(symbolic.observation_size, bool)
    rows = np.unique(np.linspace(0, problem.steps - 1, 50).astype(int))
    noise = batch.functions(symbolic).observation.variance(run.mean[rows], batch.row(problem, rows))
    with np.errstate(all="ignore"):
        return np.median(noise / predicted[rows], axis=0) < NEGLIGIBLE
