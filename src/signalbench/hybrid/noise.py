"""Choose a correction's noise, from the residuals of its mean."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.flexible import FARTHEST_NOISE, Correction
from signalbench.hybrid.ridge import WORTHWHILE
from signalbench.hybrid.sparse import rows_per_value

ROUNDING = 1e-9  # of a component's size
WHOLE = 0.4  # the deviation at which a Gaussian's density is at most 1, as a count's probability is


def rounding_of(values: Array, counts: bool = False) -> Array:
    """For each column, an error too small to matter. With `counts`, whole numbers have more."""
    values = np.nan_to_num(values)
    size = np.abs(values).max(axis=0, initial=0)
    whole = counts & (values % 1 == 0).all(axis=0)
    return np.where(whole, WHOLE, ROUNDING * np.where(size > 0, size, 1))


def with_noise(
    correction: Correction,
    residuals: Array,
    rounding: Array,
    given: Array,
    features: Array,
) -> Correction:
    """The simplest noise that the residuals bear out, by the Bayesian information criterion.

    It is the `given` covariance of each row, that rescaled, a constant diagonal or full one, or one
    whose logarithm is linear in the `features`. `residuals` may have NaN.
    """
    if not (seen := np.isfinite(residuals).any(axis=0)).all():  # the others' noise stays as given
        own = Correction.none(correction.features, int(seen.sum()))
        theirs = residuals[:, seen], rounding[seen], given[:, seen][..., seen]
        own, whole = with_noise(own, *theirs, features), deepcopy(correction)
        whole.scale[seen], whole.noise_slopes[seen] = own.scale, own.noise_slopes
        whole.noise[np.ix_(seen, seen)] = own.noise
        return whole
    rows, size = residuals.shape
    nothing, variances = np.zeros(size), column_means(residuals**2)
    # Each candidate has its count of parameters, its covariance in every row, and its fields.
    claimed = given.diagonal(axis1=1, axis2=2)
    weight = np.where(np.isnan(residuals), np.nan, 1 / (claimed + rounding**2))
    expected = column_means(weight * claimed)
    scale = np.sqrt(column_means(weight * residuals**2) / np.where(expected > 0, expected, np.inf))
    candidates: list[tuple[int, Array, dict[str, Any]]] = [
        (0, given, {}),
        (size, given * np.outer(scale, scale), {"scale": scale}),
    ]
    constant = {size: np.diag(variances)}
    complete = residuals[np.isfinite(residuals).all(axis=1)]
    if len(complete) > 5 * size > 5:
        constant[size * (size + 1) // 2] = complete.T @ complete / len(complete)
    candidates += [(n, one[None], {"scale": nothing, "noise": one}) for n, one in constant.items()]
    if rows > 20 * features.shape[1] and (variances > rounding**2).all():
        held = np.clip(features, -FARTHEST_NOISE, FARTHEST_NOISE)
        squares = np.maximum(residuals**2, rounding**2)
        slopes = np.array([_log_deviation_slopes(held, column) for column in squares.T])
        spread = spreads(features, slopes)
        noise = np.diag(column_means(squares / spread**2))
        fields = {"scale": nothing, "noise": noise, "noise_slopes": slopes}
        candidates.append((size + slopes.size, noise * spread[:, None] ** 2, fields))

    lasting = max(rows_per_value(np.nan_to_num(column)) for column in residuals.T) ** 0.5

    def criterion(candidate: tuple[int, Array, dict[str, Any]]) -> float:
        count, covariance, _ = candidate
        penalty = WORTHWHILE + count * np.log(max(rows, 1)) / 2 if count else 0
        misfit = _negative_log_density(residuals, covariance + np.diag(rounding**2))
        return penalty * lasting + misfit

    chosen = replace(correction, **min(candidates, key=criterion)[2])
    if chosen.changes_nothing or chosen.noise.any():
        return chosen
    return replace(chosen, noise=np.diag(rounding**2 * (rounding == WHOLE)))


def spreads(features: Array, slopes: Array) -> Array:
    """(rows, size): the factor on each standard deviation, for `Correction.noise_slopes`."""
    return np.exp(np.clip(features, -FARTHEST_NOISE, FARTHEST_NOISE) @ slopes.T)


def is_heavy_tailed(errors: Array) -> bool:
    """Whether the columns' kurtosis is over a Gaussian's by three standard errors."""
    if (count := int(np.isfinite(errors).sum())) < 10:
        return False
    squares = errors**2 / (column_means(errors**2) + 1e-300)
    return bool(np.nanmean(squares**2) > 3 + 3 * np.sqrt(24 / count))


def column_means(values: Array) -> Array:
    """Of the values that are not NaN; zero if there are none."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _negative_log_density(residuals: Array, covariance: Array) -> float:
    seen = np.isfinite(residuals)
    if not seen.all():  # an unseen component becomes an independent one that is zero
        both = seen[:, :, None] & seen[:, None, :]
        covariance = np.where(both, covariance, np.eye(seen.shape[1]))
    try:
        factor = np.linalg.cholesky(covariance * (1 + 1e-9 * np.eye(seen.shape[1])))
    except np.linalg.LinAlgError:
        return np.inf
    white = (np.linalg.inv(factor) @ np.nan_to_num(residuals)[..., None])[..., 0]
    total = (white**2 / 2 + np.log(factor.diagonal(axis1=1, axis2=2))).sum()
    return float(total) if np.isfinite(total) else np.inf


def _log_deviation_slopes(features: Array, squares: Array) -> Array:
    """A gamma regression of the squares, with a logarithmic link, by Fisher's scoring."""
    seen = np.isfinite(squares)
    design = np.column_stack([np.ones(seen.sum()), features[seen]])
    squares, solver = squares[seen] / squares[seen].mean(), np.linalg.pinv(design)
    weights = np.zeros(design.shape[1])
    for _ in range(30):
        step = solver @ (squares * np.exp(-design @ weights) - 1)
        weights += step / max(1, np.abs(design @ step).max() / 2)
    return weights[1:] / 2
