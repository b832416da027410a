"""Least squares on lagged values, with the number of lags chosen by an information criterion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array

MOST_ROWS = 100_000  # only the latest are fitted, which bounds the memory
MOST_LAGS = 60
MOST_WEIGHTS = 300
LEAST_VARIANCE = 1e-12  # of standardised values; keeps an exact fit's band finite


@dataclass(frozen=True)
class Regression:
    """A fit on the first `size` features."""

    weights: Array  # one per feature, zero for those left out
    size: int
    variance: float  # of the error on a new row
    criterion: float  # lower is better


def lag_limit(rows: int, weights_per_lag: int) -> int:
    """The most lags worth trying: there should be five rows for every weight."""
    return max(1, min(MOST_LAGS, min(rows // 5, MOST_WEIGHTS) // weights_per_lag))


def best_regression(
    features: Array, target: Array, sizes: Sequence[int], penalty: float = 2.0
) -> Regression:
    """The best of the fits on the first `size` features, for each of the rising `sizes`.

    The criterion is the deviance plus `penalty` for each weight, with the small-sample correction
    of Hurvich and Tsai (1989). One Cholesky factor gives every fit's residual sum of squares.
    """
    rows, count = features.shape
    both = np.column_stack([features, target])
    gram = both.T @ both
    # The slight ridge makes constant and repeated features harmless.
    factor = np.linalg.cholesky(gram + np.diag(1e-12 * np.diag(gram) + 1e-14 * (rows + 1)))
    tried = np.array(sizes)
    squares = np.cumsum(factor[-1, ::-1] ** 2)[::-1][tried]
    variances = np.maximum(squares / max(rows, 1), LEAST_VARIANCE)
    spare = np.maximum(rows - tried - 2, 0.5)
    criteria = rows * np.log(variances) + penalty * (tried + 1) * rows / spare
    best = int(np.argmin(criteria))
    size = sizes[best]
    weights = np.zeros(count)
    weights[:size] = np.linalg.solve(factor[:size, :size].T, factor[-1, :size])
    variance = variances[best] * (rows + size) / (rows - size) if rows > size else 1.0
    return Regression(weights, size, float(variance), float(criteria[best]))


def apply_weights(values: Array, weights: Array) -> Array:
    """`values @ weights.T` without BLAS, whose rounding of a row depends on how many follow it."""
    return np.einsum("ti,oi->to", values, weights)
