"""Regression of the true states on a window of observations and inputs."""

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.preparation import regression


def fit(series: Series, states: Array, task: Task, order: int | None) -> tuple[Array, Array]:
    """Each state's weights, and its variance. Without an `order`, BIC chooses the window."""
    series, states = series[-regression.MOST_ROWS :], states[-regression.MOST_ROWS :]
    known = [_known(sequence, task, Memory()) for sequence in series.sequences()]
    sides, width = 2 if task.kind == "smooth" else 1, known[0].shape[1]
    lags = order or regression.lag_limit(len(states), sides * width)
    window = [
        np.vstack([gaps.shifted(part, offset) for part in known])
        for offset in _offsets(task, sides * lags)
    ]
    features = np.column_stack([np.ones(len(states)), *window])
    sizes = [1 + width * (1 + sides * lag) for lag in range(lags)]
    fits = []
    for state in states.T:
        rows = np.isfinite(state)
        # The errors are autocorrelated, which AIC mistakes for signal; BIC is more frugal.
        penalty = np.log(rows.sum())
        tried = sizes[-1:] if order else sizes
        fits.append(regression.best_regression(features[rows], state[rows], tried, penalty))
    size = max(one.size for one in fits)
    return np.array([one.weights[:size] for one in fits]), np.array([one.variance for one in fits])


def estimate(weights: Array, rows: Series, task: Task, memory: Memory) -> Array:
    """The states in the next rows of one sequence, which to smooth must be all of it."""
    known = _known(rows, task, memory)
    blocks = weights[:, 1:].reshape(len(weights), -1, known.shape[1]).transpose(1, 0, 2)
    mean = np.tile(weights[:, 0], (len(known), 1))
    known = memory["window"].with_past(known, len(blocks), known[0])
    for offset, block in zip(_offsets(task, len(blocks)), blocks, strict=True):
        mean += regression.apply_weights(gaps.shifted(known, offset)[len(blocks) :], block)
    return mean


def _known(rows: Series, task: Task, memory: Memory) -> Array:
    """For each row, the latest observations that the task allows, and its inputs."""
    return np.hstack([memory.carry_forward(rows.observations, 0.0, task.horizon), rows.inputs])


def _offsets(task: Task, count: int) -> list[int]:
    """The lags of a window, nearest first: 0, 1, 2, ..., or 0, 1, -1, 2, -2, ... to smooth."""
    if task.kind == "smooth":
        return [(index + 1) // 2 * (1 if index % 2 else -1) for index in range(count)]
    return list(range(count))
