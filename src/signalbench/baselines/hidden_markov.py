"""A hidden Markov model with Gaussian emissions, on standardised values that may have gaps.

In state k, component j of y_t is N(w_kj . (1, u_t), v_kj).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import chunks, invoke
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief, probits
from signalbench.core.memory import Memory
from signalbench.filters.finite.arrays import forward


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
        means = emission_means(self.weights, inputs)
        fits, beliefs = log_densities(values, means, self.variances), []
        filtered, *_ = filtered_from(memory.kept.get("next", self.start), self.transition, fits)
        memory.kept["next"] = filtered[-1] @ self.transition
        for horizon in horizons:
            shares = self._predicted(filtered, horizon, memory[horizon])[:, :, None]
            mean = (shares * means).sum(axis=1)
            variance = (shares * (self.variances + (means - mean[:, None]) ** 2)).sum(axis=1)
            quantiles = mixture_quantiles(shares[:, :, 0], means, self.variances)
            beliefs.append(Belief(mean, variance, quantiles=quantiles))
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


def mixture_quantiles(shares: Array, means: Array, variances: Array) -> Array:
    """(steps, dim, LEVELS), from (steps, states) shares of those `emission_means`."""
    steps, states, size = means.shape
    parts = [np.ascontiguousarray(a) for a in (shares, means.swapaxes(1, 2), np.sqrt(variances.T))]
    levels, out = (np.array(LEVELS), probits(LEVELS)), np.empty((steps, size, len(LEVELS)))
    function = build.load(Path(__file__).with_name("mixtures.c")).quantiles
    for rows in chunks(steps, function=function):
        invoke(function, size, states, *parts, len(LEVELS), *levels, out, *rows)
    return out
