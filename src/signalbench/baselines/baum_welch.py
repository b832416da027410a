"""Fitting a hidden Markov model by hmmlearn's EM, with emissions that allow gaps and inputs."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from hmmlearn.base import BaseHMM
from scipy.ndimage import uniform_filter1d

from signalbench.baselines.hidden_markov import Chain, emission_means, log_densities
from signalbench.core.arrays import Array
from signalbench.core.series import Series

SIZES = (1, 2, 3, 4, 6, 8, 12, 16)
LEAST_VARIANCE = 1e-4  # or a state could collapse onto a repeated value
LEAST_LOG_DENSITY = -200.0  # keeps an outlier from underflowing in every state
PSEUDO_COUNT = 0.01  # so that no transition is impossible, and no state is empty

# The floors and pseudo-counts let the likelihood dip slightly, of which hmmlearn would warn.
logging.getLogger("hmmlearn.base").setLevel(logging.ERROR)


class _Learner(BaseHMM):
    """hmmlearn refuses NaN, so its data are row numbers, and the series is kept here."""

    values: Array
    inputs: Array

    def fit_emissions(self, posteriors: Array) -> None:
        """Weighted least squares for each state and component."""
        design = np.column_stack([np.ones(len(self.inputs)), self.inputs])
        shape, size = (self.n_components, self.values.shape[1]), design.shape[1]
        self.weights, self.variances = np.empty((*shape, size)), np.empty(shape)
        for j, column in enumerate(self.values.T):
            seen = np.isfinite(column)
            x, y, shares = design[seen], column[seen, None], posteriors[seen]
            gram = np.array([(share * x.T) @ x for share in shares.T]) + 1e-6 * np.eye(size)
            self.weights[:, j] = np.linalg.solve(gram, (shares.T @ (x * y))[..., None])[..., 0]
            squares = (shares * (y - x @ self.weights[:, j].T) ** 2).sum(axis=0)
            variances = (squares + PSEUDO_COUNT) / (shares.sum(axis=0) + PSEUDO_COUNT)
            self.variances[:, j] = np.maximum(variances, LEAST_VARIANCE)

    def _init(self, rows: Array, lengths: Any = None) -> None:
        """The caller has set the starting point."""

    def _compute_log_likelihood(self, rows: Array) -> Array:
        own = slice(rows[0, 0], rows[-1, 0] + 1)
        means = emission_means(self.weights, self.inputs[own])
        return np.maximum(log_densities(self.values[own], means, self.variances), LEAST_LOG_DENSITY)

    def _accumulate_sufficient_statistics(
        self, stats: dict[str, Any], rows: Array, lattice: Array, posteriors: Array, *rest: Array
    ) -> None:
        super()._accumulate_sufficient_statistics(stats, rows, lattice, posteriors, *rest)
        stats.setdefault("posteriors", []).append(posteriors)

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        super()._do_mstep(stats)
        posteriors = np.concatenate(stats["posteriors"])
        self.fit_emissions(posteriors)
        self.occupancy = posteriors.mean(axis=0)


def fit(series: Series, states: int | None, iterations: int) -> Chain:
    """With `states` hidden states, or else with more and more while BIC falls."""
    values, inputs = series.observations, series.inputs
    rows = np.isfinite(values).any(axis=1).sum()
    per_state = values.shape[1] * (inputs.shape[1] + 2)
    best, chosen = np.inf, None
    affordable = [size for size in SIZES if size == 1 or 5 * size * per_state <= rows]
    for size in [states] if states else affordable:
        fits = (_optimise(series, key, size, iterations) for key in _orderings(values))
        log_likelihood, chain = max(fits, key=lambda pair: pair[0])
        criterion = size * (size - 1 + per_state) * np.log(max(rows, 2)) - 2 * log_likelihood
        if criterion >= best:
            break
        best, chosen = criterion, chain
    assert chosen
    return chosen


def _orderings(values: Array) -> Iterator[Array]:
    """What might tell states apart: the level of a row, or the spread around it."""
    filled = np.nan_to_num(values)
    direction = np.linalg.eigh(filled.T @ filled)[1][:, -1]
    yield filled @ direction
    yield uniform_filter1d((filled**2).sum(axis=1), 9)


def _optimise(series: Series, key: Array, size: int, iterations: int) -> tuple[float, Chain]:
    """EM from states that divide the rows evenly in the order of `key`."""
    values, inputs = series.observations, series.inputs
    learner = _Learner(
        size,
        transmat_prior=1 + PSEUDO_COUNT,
        n_iter=iterations,
        tol=1e-5 * len(values),
        params="t",
        implementation="scaling",
    )
    learner.values, learner.inputs = values, inputs
    seen = np.flatnonzero(np.isfinite(values).any(axis=1))
    members = np.zeros((len(values), size))
    members[
        seen[np.argsort(key[seen], kind="stable")], np.arange(len(seen)) * size // len(seen)
    ] = 1
    moves = members[:-1].T @ members[1:] + 1
    learner.startprob_ = np.full(size, 1 / size)
    learner.transmat_ = moves / moves.sum(axis=1, keepdims=True)
    learner.fit_emissions(members)
    learner.fit(np.arange(len(values))[:, None], np.diff([*series.starts, len(series)]))
    # A new series may start anywhere, so it starts as the training rows were on average.
    start = (learner.occupancy + 1e-9) / (learner.occupancy + 1e-9).sum()
    chain = Chain(start, learner.transmat_, learner.weights, learner.variances)
    return learner.monitor_.history[-1], chain
