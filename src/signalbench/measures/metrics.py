"""The measures of an estimate. An entry in `METRICS` becomes a column of the CSV files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief

QUADRATURE_LEVELS = 200
CHUNK_VALUES = 4096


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
    error = absolute_error(truth, belief)
    if belief.knots() or (belief.support is not None and belief.variance is not None):
        scores = _by_chunks(_crps_of_quantiles, truth, belief)
        return np.where(np.isfinite(scores), scores, error)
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
    """Under the method's own distribution: that of its quantiles or band, or else a Gaussian."""
    if belief.knots():
        return _by_chunks(_log_density_of_quantiles, truth, belief)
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


def _by_chunks(score: Callable[[Array, Belief], Array], truth: Array, belief: Belief) -> Array:
    rows = max(CHUNK_VALUES // truth.shape[1], 1)
    chunks = [slice(first, first + rows) for first in range(0, len(truth) or 1, rows)]
    with np.errstate(all="ignore"):
        return np.concatenate([score(truth[chunk], belief[chunk]) for chunk in chunks])


def _crps_of_quantiles(truth: Array, belief: Belief) -> Array:
    """Twice the mean pinball loss over all levels."""
    levels = (np.arange(QUADRATURE_LEVELS) + 0.5) / QUADRATURE_LEVELS
    scores, values = belief.knots() or (np.array([0.0, 1]), belief.mean[..., None] + _sd(belief))
    wanted = special.ndtri(levels)
    left = np.clip(np.searchsorted(scores, wanted) - 1, 0, len(scores) - 2)
    along = (wanted - scores[left]) / (scores[left + 1] - scores[left])
    identity = np.eye(len(scores))
    quantiles = values @ (identity[:, left] * (1 - along) + identity[:, left + 1] * along)
    np.rint(quantiles, out=quantiles, where=belief.counts()[..., None])
    if belief.support is not None:
        quantiles.clip(belief.support[..., :1], belief.support[..., 1:], out=quantiles)
    miss = truth[..., None] - quantiles
    return 2 * np.mean(miss * (levels - (miss < 0)), axis=-1)


def _sd(belief: Belief) -> Array:
    """A Gaussian's distances from its mean at the normal scores 0 and 1."""
    assert belief.variance is not None
    return np.sqrt(belief.variance)[..., None] * [0, 1]


def _log_density_of_quantiles(truth: Array, belief: Belief) -> Array:
    """For a count, or a value on which several quantiles fall, it is the log probability."""
    below, through, slope = belief.places(truth)
    density = np.log(slope) - (below**2 + np.log(2 * np.pi)) / 2
    # Each tail's probability is taken from its own end, where it keeps its digits.
    flipped = below + through > 0
    inner, outer = np.where(flipped, -below, through), np.where(flipped, -through, below)
    probability = np.log(special.ndtr(inner) - special.ndtr(outer))
    return np.where(through - below > 1e-9, probability, density)
