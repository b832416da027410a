"""Choose and fit a correction's mean, by ridge regression and cross-validation."""

from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.networks.learned.model import basis, random_units

FOLDS = 5  # of consecutive rows, so that a correction is judged on a stretch that it has not seen
PENALTIES = 10.0 ** np.arange(-9, 4)
AFFINE_GAIN = 10.0  # the affine terms are penalised as if they were this much larger
SLOPES = (0.2, 0.5, 1.5, 5.0, 15.0)
FEW_UNITS, UNITS, MANY_UNITS = 24, 96, 288  # whole numbers of the widest vectors
ROWS_PER_WEIGHT = 3
WORTHWHILE = 4.0  # the held-out log-likelihood that a correction must gain
LEAST_SHARE = 0.004  # of the squared error, that more units must remove


class Regression(NamedTuple):
    hidden: Array  # as in `Correction`
    weights: Array
    gains: Array  # for each target, in held-out log-likelihood over no correction

    @property
    def gain(self) -> float:
        return float(self.gains.sum())


def regress(
    features: Array, targets: Array, rounding: Array, random: np.random.Generator
) -> Regression:
    """The best of no correction, an affine one and one with units.

    `targets` may have NaN. An error below `rounding`, one for each target, counts as none.
    """

    def with_units(count: int, slope: float) -> Regression:
        return _fitted(features, targets, rounding, random_units(features, count, slope, random))

    def fits(count: int) -> bool:
        return features.size > 0 and len(features) >= ROWS_PER_WEIGHT * count

    affine = _fitted(features, targets, rounding, np.zeros((1 + features.shape[1], 0)))
    if not fits(FEW_UNITS):
        return affine
    tried = {slope: with_units(UNITS if fits(UNITS) else FEW_UNITS, slope) for slope in SLOPES}
    slope = max(tried, key=lambda slope: tried[slope].gain)
    best, margin = affine, 2 * WORTHWHILE + LEAST_SHARE / 2 * np.isfinite(targets).sum()
    if tried[slope].gain > affine.gain + margin:
        many = [with_units(MANY_UNITS, slope)] if fits(MANY_UNITS) else []
        for larger in (with_units(FEW_UNITS, slope), tried[slope], *many):
            if larger.gain > best.gain + margin:
                best = larger
    return best


def _fitted(features: Array, targets: Array, rounding: Array, hidden: Array) -> Regression:
    """Each target has its own penalty, and weights of zero unless they are worth while."""
    gain = np.repeat([AFFINE_GAIN, 1], hidden.shape)
    design = basis(features, hidden) * gain
    weights, gains = np.zeros((targets.shape[1], len(gain))), np.zeros(targets.shape[1])
    seen = np.isfinite(targets).T
    alike: dict[bytes, list[int]] = {}
    for column, rows in enumerate(seen):
        alike.setdefault(rows.tobytes(), []).append(column)
    for columns in alike.values():
        rows = seen[columns[0]]
        if rows.sum() < max(FOLDS, ROWS_PER_WEIGHT * len(hidden)):
            continue
        own, floor = targets[rows][:, columns], rounding[columns] ** 2
        weights[columns], error = _cross_validated(design if rows.all() else design[rows], own)
        gains[columns] = len(own) / 2 * np.log(((own**2).mean(axis=0) + floor) / (error + floor))
    useful = gains > WORTHWHILE
    return Regression(hidden, weights * gain * useful[:, None], gains * useful)


def _cross_validated(design: Array, targets: Array) -> tuple[Array, Array]:
    """Each target's weights from all rows at its best penalty, and its held-out squared error."""
    folds = list(zip(np.array_split(design, FOLDS), np.array_split(targets, FOLDS), strict=True))
    grams, products = [x.T @ x for x, _ in folds], [x.T @ y for x, y in folds]
    gram, product = np.sum(grams, axis=0), np.sum(products, axis=0)
    errors = np.zeros((len(PENALTIES), targets.shape[1]))
    for (x, y), own_gram, own_product in zip(folds, grams, products, strict=True):
        path = _ridge_path(gram - own_gram, product - own_product)
        predicted = (x @ path.reshape(len(path), -1)).reshape(len(x), *errors.shape)
        errors += ((predicted - y[:, None]) ** 2).sum(axis=0)
    chosen = errors.argmin(axis=0), np.arange(targets.shape[1])
    return _ridge_path(gram, product)[:, *chosen].T, errors[chosen] / len(targets)


def _ridge_path(gram: Array, product: Array) -> Array:
    """(weights, penalties, targets)"""
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values, 1e-15 * values[-1])
    rotated = (vectors.T @ product)[:, None] / (values[:, None] + PENALTIES)[..., None]
    return np.tensordot(vectors, rotated, 1)
