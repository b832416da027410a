"""The recursions and the beliefs of a finite chain that is given as arrays, with no model."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, levels_for
from signalbench.filters.result import carries_covariance


def forward(before: Array, matrix: Array, log_fits: Array) -> tuple[Array, Array, Array]:
    """Each row's filtered and predicted probabilities, and its log density.

    `before` is the row before the first, and `log_fits` is log p(y | state) as (steps, count).
    """
    steps, count = log_fits.shape
    filtered, predicted = np.empty((steps + 1, count)), np.empty((steps, count))
    filtered[0], log_densities = before, np.empty(steps)
    arrays = *_contiguous(matrix, log_fits), filtered, predicted, log_densities
    invoke(_library().forward, steps, count, *arrays)
    return filtered[1:], predicted, log_densities


def backward(matrix: Array, filtered: Array, predicted: Array) -> Array:
    """Each row's probabilities given all rows, from what `forward` gave."""
    smoothed, ratios = np.array(filtered, float, order="C"), np.empty(len(matrix))
    arrays = *_contiguous(matrix, predicted), smoothed, ratios
    invoke(_library().backward, *smoothed.shape, *arrays)
    return smoothed


def discrete_belief(values: Array, probabilities: Array, levels: Sequence[float] = ()) -> Belief:
    """About a vector that takes the (count, size) `values` with (steps, count) probabilities."""
    shape = len(probabilities), values.shape[1]
    columns, wanted, probabilities = _contiguous(
        values.T, levels or levels_for(*shape), probabilities
    )
    (mean, variance), quantiles = np.empty((2, *shape)), np.empty((*shape, len(wanted)))
    arrays = (
        columns,
        columns.argsort(),
        probabilities,
        len(wanted),
        wanted,
        mean,
        variance,
        quantiles,
    )
    invoke(_library().summarise, *probabilities.shape, shape[1], *arrays)
    belief = Belief.of_quantiles(mean, variance, quantiles)
    if not carries_covariance(*shape):
        return belief
    anomalies = values - mean[:, None]
    weighted = probabilities[..., None] * anomalies
    return replace(belief, covariance=weighted.swapaxes(1, 2) @ anomalies)


@cache
def _library() -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("arrays.c"))


def _contiguous(*arrays: Array | Sequence[float]) -> list[Array]:
    return [np.ascontiguousarray(array, float) for array in arrays]
