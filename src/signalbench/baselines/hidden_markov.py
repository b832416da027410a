"""A hidden Markov model with Gaussian emissions, on standardised values that may have gaps.

In state k, component j of y_t is N(w_kj . (1, u_t), v_kj).
"""

from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array

BISECTIONS = 24


@dataclass(frozen=True)
class Chain:
    """A fitted model."""

    start: Array  # (states,)
    transition: Array  # (states, states), from row to column
    weights: Array  # (states, dim, 1 + inputs)
    variances: Array  # (states, dim)

    def predict(
        self, values: Array, inputs: Array, horizon: int
    ) -> tuple[Array, Array, Array, Array]:
        """Each row's mean, variance and 95% band, given the rows up to `horizon` before it."""
        means = emission_means(self.weights, inputs)
        chances = self._chances(log_densities(values, means, self.variances), horizon)[:, :, None]
        mean = (chances * means).sum(axis=1)
        variance = (chances * (self.variances + (means - mean[:, None]) ** 2)).sum(axis=1)
        lower, upper = (
            _quantile(p, chances, means, np.sqrt(self.variances)) for p in (0.025, 0.975)
        )
        return mean, variance, lower, upper

    def _chances(self, log_density: Array, horizon: int) -> Array:
        """The forward recursion. hmmlearn offers only posteriors that have seen the future."""
        density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        chances = np.empty_like(density)
        reach, prior = np.linalg.matrix_power(self.transition, horizon), self.start
        for t in range(min(horizon, len(density))):
            chances[t] = self.start @ np.linalg.matrix_power(self.transition, t)
        for t in range(len(density) - horizon):
            posterior = prior * density[t]
            posterior /= posterior.sum()
            chances[t + horizon], prior = posterior @ reach, posterior @ self.transition
        return chances


def emission_means(weights: Array, inputs: Array) -> Array:
    """(steps, states, dim)"""
    return weights[:, :, 0] + np.einsum("ti,kji->tkj", inputs, weights[:, :, 1:])


def log_densities(values: Array, means: Array, variances: Array) -> Array:
    """(steps, states), of those components of each row that are not missing."""
    terms = np.log(2 * np.pi * variances) + (values[:, None] - means) ** 2 / variances
    return -0.5 * np.nansum(terms, axis=2)


def _quantile(share: float, chances: Array, means: Array, deviations: Array) -> Array:
    """Of a mixture, whose quantile lies between those of its parts."""
    from scipy.special import ndtr, ndtri

    parts = means + ndtri(share) * deviations
    low, high = parts.min(axis=1), parts.max(axis=1)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = (chances * ndtr((middle[:, None] - means) / deviations)).sum(axis=1) < share
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
