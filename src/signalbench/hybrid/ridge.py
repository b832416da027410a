"""Choose and fit a correction's mean, by ridge regression and cross-validation."""

from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.flexible import DRAWS, basis, random_units

MOST_ROWS = 10_000
FOLDS = 5  # of consecutive rows, so that a correction is judged on a stretch that it has not seen
PENALTIES = 10.0 ** np.arange(-9, 4)
AFFINE_GAIN = 10.0  # the affine terms are penalised as if they were this much larger
SLOPES = (0.2, 0.5, 1.5, 5.0, 15.0)
FEW_UNITS, UNITS, MANY_UNITS = 24, 96, 288  # whole numbers of the widest vectors
ROWS_PER_WEIGHT = 3
WORTHWHILE = 4.0  # the held-out log-likelihood that a correction must gain
# A weight's error acts alike on row after row, so it does the harm of so much more white noise.
PERSISTENCE = 10.0
LEAST_SHARE = 0.004  # of the squared error, that more units must remove


class RidgeFit(NamedTuple):
    hidden: Array  # as in `Correction`
    weights: Array
    draws: Array
    gains: Array  # for each target, in held-out log-likelihood over no correction

    @property
    def gain(self) -> float:
        return float(self.gains.sum())


class Targets(NamedTuple):
    features: Array  # (rows, features)
    targets: Array  # (rows, size), with NaN where unknown
    rounding: Array  # (size,): an error that counts as none
    deviations: Array | None = None  # (rows, size): of each target's noise, if those differ


def regress(examples: Targets, random: np.random.Generator) -> RidgeFit:
    """The best of no correction, an affine one and one with units."""
    features, targets = examples.features, examples.targets

    def with_units(count: int, slope: float) -> RidgeFit:
        return _fitted(examples, random_units(features, count, slope, random), random)

    def fits(count: int) -> bool:
        return features.size > 0 and len(features) >= ROWS_PER_WEIGHT * count

    affine = _fitted(examples, np.zeros((1 + features.shape[1], 0)), random)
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


def _fitted(examples: Targets, hidden: Array, random: np.random.Generator) -> RidgeFit:
    """Each target has its own penalty, and weights of zero unless they are worth while."""
    features, targets, rounding, deviations = examples
    gain = np.repeat([AFFINE_GAIN, 1], hidden.shape)
    design = basis(features, hidden) * gain
    weights, gains = np.zeros((targets.shape[1], len(gain))), np.zeros(targets.shape[1])
    draws = random.standard_normal((len(weights), DRAWS, len(gain)))
    shares = np.isfinite(targets).T / (1 if deviations is None else deviations.T)
    alike: dict[bytes, list[int]] = {}  # targets that weigh the rows alike share their Gram matrix
    for column, share in enumerate(shares):
        alike.setdefault(share.tobytes(), []).append(column)
    for columns in alike.values():
        rows = shares[columns[0]] > 0
        if rows.sum() < max(FOLDS, ROWS_PER_WEIGHT * len(hidden)):
            continue
        share = shares[columns[0], rows, None]
        own, floor = share * targets[rows][:, columns], rounding[columns] ** 2
        weights[columns], held_out, roots = _cross_validated(share * design[rows], own)
        draws[columns] = np.sqrt(PERSISTENCE) * draws[columns] @ roots
        before, after = own**2 + floor, (own - held_out) ** 2 + floor
        gain_if_gaussian = len(own) / 2 * np.log(before.mean(axis=0) / after.mean(axis=0))
        # Where a few rows have most of the error, a gain can be large and still be luck.
        saved = before - after
        sure = 2 * len(own) * saved.mean(axis=0) ** 2 > WORTHWHILE * saved.var(axis=0)
        gains[columns] = gain_if_gaussian * sure
    useful = gains > WORTHWHILE
    kept = gain * useful[:, None]
    return RidgeFit(hidden, weights * kept, draws * kept[:, None], gains * useful)


def _cross_validated(design: Array, targets: Array) -> tuple[Array, Array, Array]:
    """For each target, at its best penalty: the weights from all rows, the held-out predictions,
    and a root of the weights' posterior covariance."""
    folds = list(zip(np.array_split(design, FOLDS), np.array_split(targets, FOLDS), strict=True))
    grams, products = [x.T @ x for x, _ in folds], [x.T @ y for x, y in folds]
    gram, product = np.sum(grams, axis=0), np.sum(products, axis=0)
    held_out = []
    for (x, _), own_gram, own_product in zip(folds, grams, products, strict=True):
        values, vectors = _eigen(gram - own_gram)
        turned = vectors.T @ (product - own_product)
        path = turned[:, None] / (values[:, None] + PENALTIES)[..., None]
        held_out.append(np.tensordot(x, np.tensordot(vectors, path, 1), 1))
    predicted = np.concatenate(held_out)
    best = ((predicted - targets[:, None]) ** 2).sum(axis=0).argmin(axis=0)
    values, vectors = _eigen(gram)
    precisions = values + PENALTIES[best, None]
    weights = (product.T @ vectors / precisions) @ vectors.T
    variances = ((targets - design @ weights.T) ** 2).mean(axis=0)[:, None] / precisions
    roots = np.sqrt(variances)[..., None] * vectors.T
    return weights, predicted[:, best, np.arange(len(best))], roots


def _eigen(gram: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values, 1e-15 * values[-1]), vectors
