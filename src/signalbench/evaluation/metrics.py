"""The measures of an estimate. An entry in `METRICS` becomes a column of the CSV files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief

QUADRATURE_LEVELS = 200
CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Metric:
    """A number for each scored value, of which the mean is reported."""

    title: str
    # From the truth and the belief, each (rows, components). None if the belief does not allow it.
    values: Callable[[Array, Belief], Array | None]
    power: int = 0  # of the data's unit that the values are in
    root: bool = False  # whether to report the square root of the mean
    scale_free: bool = False  # whether values are measured against the naive forecast's error


def squared_error(truth: Array, belief: Belief) -> Array:
    return (belief.mean - truth) ** 2


def absolute_error(truth: Array, belief: Belief) -> Array:
    return np.abs(belief.mean - truth)


def crps(truth: Array, belief: Belief) -> Array:
    """The continuous ranked probability score. For a point estimate it is the absolute error."""
    if belief.quantiles is not None:
        return _crps_of_quantiles(truth, belief.quantiles, LEVELS)
    if belief.variance is None and belief.lower is not None and belief.upper is not None:
        quantiles = np.stack([belief.lower, belief.mean, belief.upper], axis=-1)
        return _crps_of_quantiles(truth, quantiles, (0.025, 0.5, 0.975))
    error = absolute_error(truth, belief)
    if belief.variance is None:
        return error
    deviation = np.sqrt(belief.variance)
    z = error / deviation
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    gaussian = error * special.erf(z / np.sqrt(2)) + deviation * (2 * density - np.pi**-0.5)
    return np.where(np.isfinite(gaussian), gaussian, error)


def covered(truth: Array, belief: Belief) -> Array | None:
    if (band := belief.band()) is None:
        return None
    lower, upper = band
    return np.where(np.isnan(lower) | np.isnan(upper), np.nan, (lower <= truth) & (truth <= upper))


def log_density(truth: Array, belief: Belief) -> Array | None:
    """Under a Gaussian of the stated mean and variance."""
    if (variance := belief.variance) is None:
        return None
    return -0.5 * (np.log(2 * np.pi * variance) + squared_error(truth, belief) / variance)


def nees(truth: Array, belief: Belief) -> Array | None:
    """The normalised estimation error squared, e' P^-1 e, of each value's row.

    Its mean is the number of components if the spread is right. Without a covariance matrix, the
    components count as uncorrelated. A row with blanks is scaled up to the full number.
    """
    known = ~np.isnan(truth)
    error = np.where(known, belief.mean - truth, 0)
    if belief.covariance is not None:
        both = known[:, :, None] & known[:, None, :]
        covariance = np.where(both, belief.covariance, np.eye(truth.shape[1]))
        terms = error * _solved(covariance, error)
    elif belief.variance is not None:
        terms = np.where(error == 0, 0, error**2 / belief.variance)
    else:
        return None
    per_component = terms.sum(axis=1) / known.sum(axis=1)
    return np.broadcast_to(truth.shape[1] * per_component[:, None], truth.shape)


METRICS = {
    "mse": Metric("MSE", squared_error, power=2),
    "rmse": Metric("RMSE", squared_error, power=2, root=True),
    "mae": Metric("MAE", absolute_error, power=1),
    "mase": Metric("MASE", absolute_error, power=1, scale_free=True),
    "crps": Metric("CRPS", crps, power=1),
    "coverage": Metric("Coverage", covered),
    "log_score": Metric("Log score", log_density),
    "nees": Metric("NEES", nees),
}


def _solved(covariance: Array, error: Array) -> Array:
    with suppress(np.linalg.LinAlgError):
        return np.linalg.solve(covariance, error[..., None])[..., 0].astype(float)
    with suppress(np.linalg.LinAlgError):  # some component is known exactly
        return (np.linalg.pinv(covariance, hermitian=True) @ error[..., None])[..., 0]
    return np.full_like(error, np.nan)


def _crps_of_quantiles(truth: Array, quantiles: Array, given: tuple[float, ...]) -> Array:
    """Twice the mean pinball loss over all levels."""
    levels, interpolation = _interpolation(given)
    scores = np.empty_like(truth)
    for start in range(0, len(truth), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        miss = truth[rows, :, None] - quantiles[rows] @ interpolation
        scores[rows] = 2 * np.mean(miss * (levels - (miss < 0)), axis=-1)
    return np.where(np.isfinite(scores), scores, np.abs(truth - quantiles[..., len(given) // 2]))


@cache
def _interpolation(given: tuple[float, ...]) -> tuple[Array, Array]:
    """Even levels, and the matrix that takes the given quantiles to theirs.

    Quantiles are joined, and continued into the tails, by lines that are straight on a normal
    probability plot. That is exact for a Gaussian.
    """
    levels = (np.arange(QUADRATURE_LEVELS) + 0.5) / QUADRATURE_LEVELS
    knots, wanted = special.ndtri(given), special.ndtri(levels)
    left = np.clip(np.searchsorted(knots, wanted) - 1, 0, len(given) - 2)
    along = (wanted - knots[left]) / (knots[left + 1] - knots[left])
    identity = np.eye(len(given))
    return levels, identity[:, left] * (1 - along) + identity[:, left + 1] * along
