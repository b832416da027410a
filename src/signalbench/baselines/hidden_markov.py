"""A hidden Markov model with Gaussian emissions, on standardised values that may have gaps.

In state k, component j of y_t is N(w_kj . (1, u_t), v_kj).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief
from signalbench.core.memory import Memory
from signalbench.filters.finite.arrays import forward

BISECTIONS = 24


@dataclass(frozen=True)
class Chain:
    """A fitted model."""

    start: Array  # (states,)
    transition: Array  # (states, states), from row to column
    weights: Array  # (states, dim, 1 + inputs)
    variances: Array  # (states, dim)

    @property
    def warm_up(self) -> int:
        return 0

    def predict(
        self, values: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> list[Belief]:
        """Each row's mixture, given the rows up to each horizon before it."""
        means, deviations = emission_means(self.weights, inputs), np.sqrt(self.variances)
        fits, beliefs = log_densities(values, means, self.variances), []
        filtered, *_ = filtered_from(memory.kept.get("next", self.start), self.transition, fits)
        memory.kept["next"] = filtered[-1] @ self.transition
        for horizon in horizons:
            shares = self._predicted(filtered, horizon, memory[horizon])[:, :, None]
            mean = (shares * means).sum(axis=1)
            variance = (shares * (self.variances + (means - mean[:, None]) ** 2)).sum(axis=1)
            quantiles = [_quantile(level, shares, means, deviations) for level in LEVELS]
            beliefs.append(Belief(mean, variance, quantiles=np.stack(quantiles, axis=-1)))
        return beliefs

    def _predicted(self, filtered: Array, horizon: int, memory: Memory) -> Array:
        """Each row's state probabilities, given the rows up to `horizon` before it."""
        unaided = list(accumulate([self.transition] * (horizon - 1), np.dot, initial=self.start))
        moves = np.linalg.matrix_power(self.transition, horizon)
        return memory.delayed(np.einsum("ti,ij->tj", filtered, moves), horizon, np.array(unaided))


def filtered_from(start: Array, transition: Array, fits: Array) -> tuple[Array, Array, float]:
    """Filtered and predicted probabilities and the log likelihood, from the first row's prior."""
    first, _, density = forward(start, np.eye(len(start)), fits[:1])
    filtered, predicted, densities = forward(first[0], transition, fits[1:])
    return np.vstack([first, filtered]), np.vstack([start, predicted]), density[0] + densities.sum()


def emission_means(weights: Array, inputs: Array) -> Array:
    """(steps, states, dim)"""
    return weights[:, :, 0] + np.einsum("ti,kji->tkj", inputs, weights[:, :, 1:])


def log_densities(values: Array, means: Array, variances: Array) -> Array:
    """(steps, states), of those components of each row that are not missing."""
    terms = np.log(2 * np.pi * variances) + (values[:, None] - means) ** 2 / variances
    return -0.5 * np.nansum(terms, axis=2)


def _quantile(level: float, shares: Array, means: Array, deviations: Array) -> Array:
    """Of a mixture, whose quantile lies between those of its parts."""
    from scipy.special import ndtr, ndtri

    parts = means + ndtri(level) * deviations
    low, high = parts.min(axis=1), parts.max(axis=1)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = (shares * ndtr((middle[:, None] - means) / deviations)).sum(axis=1) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
