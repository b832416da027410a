"""Fitting a hidden Markov model by EM (Rabiner 1989), with emissions that allow gaps and inputs."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from signalbench.baselines.hidden_markov import Chain, emission_means, filtered_from, log_densities
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.filters.finite.arrays import backward

SIZES = (1, 2, 3, 4, 6, 8, 12, 16)
LEAST_VARIANCE = 1e-4  # or a state could collapse onto a repeated value
LEAST_LOG_DENSITY = -200.0  # keeps an outlier from underflowing in every state
TOLERANCE = 1e-5  # the gain in log likelihood, for each row, at which it stops
PSEUDO_COUNT = 0.01  # so that no transition is impossible, and no state is empty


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
    seen = np.flatnonzero(np.isfinite(values).any(axis=1))
    members = np.zeros((len(values), size))
    ranked = seen[np.argsort(key[seen], kind="stable")]
    members[ranked, np.arange(len(seen)) * size // len(seen)] = 1
    moves = members[:-1].T @ members[1:] + 1
    even, last = np.full(size, 1 / size), -np.inf
    for _ in range(iterations + 1):
        transition = moves / moves.sum(axis=1, keepdims=True)
        weights, variances = _emissions(values, inputs, members)
        fits = log_densities(values, emission_means(weights, inputs), variances)
        fits, log_likelihood = np.maximum(fits, LEAST_LOG_DENSITY), 0.0
        moves = np.full((size, size), PSEUDO_COUNT)
        for rows in series.slices():
            filtered, predicted, own = filtered_from(even, transition, fits[rows])
            members[rows] = smoothed = backward(transition, filtered, predicted)
            moves += transition * (filtered[:-1].T @ (smoothed / predicted)[1:])
            log_likelihood += own
        if log_likelihood - last < TOLERANCE * len(values):
            break
        last = log_likelihood
    # A new series may start anywhere, so it starts as the training rows were on average.
    start = members.mean(axis=0) + 1e-9
    return log_likelihood, Chain(start / start.sum(), transition, weights, variances)


def _emissions(values: Array, inputs: Array, posteriors: Array) -> tuple[Array, Array]:
    """The weights and variances, by weighted least squares for each state and component."""
    design = np.column_stack([np.ones(len(inputs)), inputs])
    shape, size = (posteriors.shape[1], values.shape[1]), design.shape[1]
    weights, variances = np.empty((*shape, size)), np.empty(shape)
    for j, column in enumerate(values.T):
        seen = np.isfinite(column)
        x, y, shares = design[seen], column[seen, None], posteriors[seen]
        gram = np.array([(share * x.T) @ x for share in shares.T]) + 1e-6 * np.eye(size)
        weights[:, j] = np.linalg.solve(gram, (shares.T @ (x * y))[..., None])[..., 0]
        squares = (shares * (y - x @ weights[:, j].T) ** 2).sum(axis=0)
        variances[:, j] = (squares + PSEUDO_COUNT) / (shares.sum(axis=0) + PSEUDO_COUNT)
    return weights, np.maximum(variances, LEAST_VARIANCE)
