"""A linear-Gaussian model as arrays of numbers."""

from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.distributions.normal import SINGULAR

MEANS = {
    "transition": ("transition_matrix", "input_matrix"),
    "observation": ("observation_matrix", "feedthrough_matrix"),
    "initial": ("initial_mean",),
}
COVARIANCES = {
    "transition": "process_covariance",
    "observation": "noise_covariance",
    "initial": "initial_covariance",
}


class LinearSystem(NamedTuple):
    """x_t = A x_{t-1} + B u_t + N(0, Q);  y_t = H x_t + D u_t + N(0, R)."""

    transition_matrix: Array  # A, (states, states)
    observation_matrix: Array  # H, (observed, states)
    process_covariance: Array  # Q
    noise_covariance: Array  # R
    initial_mean: Array
    initial_covariance: Array
    input_matrix: Array  # B, (states, inputs)
    feedthrough_matrix: Array  # D, (observed, inputs)


def cholesky(covariance: Array) -> Array:
    """The lower factor that `Normal` draws with: a singular direction has a column of zeros."""
    variances = covariance.diagonal()
    if np.count_nonzero(covariance) == np.count_nonzero(variances):
        return np.diag(np.sqrt(variances))
    factor = np.zeros_like(covariance)
    for j, variance in enumerate(variances):
        rest = covariance[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > SINGULAR * variance:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return factor
