"""Textbook filters in NumPy, which share no code with the package."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Exact:
    """Each belief is a mean and a variance, both (rows, states)."""

    filtered: tuple[np.ndarray, np.ndarray]
    smoothed: tuple[np.ndarray, np.ndarray]
    predicted: tuple[np.ndarray, np.ndarray]  # one row ahead
    log_likelihood: float


def kalman(y, mean, covariance, moves, sensor, noise) -> Exact:
    """`moves` gives each row's transition matrix, shift and covariance."""
    before, after, total = [], [], 0.0
    for row, (matrix, shift, process) in zip(y, moves, strict=True):
        mean, covariance = matrix @ mean + shift, matrix @ covariance @ matrix.T + process
        before.append((mean, covariance))
        if (seen := np.isfinite(row)).any():
            h, r = sensor[seen], noise[np.ix_(seen, seen)]
            error, spread = row[seen] - h @ mean, h @ covariance @ h.T + r
            gain = np.linalg.solve(spread, h @ covariance).T
            total -= np.linalg.slogdet(2 * np.pi * spread)[1] / 2
            total -= error @ np.linalg.solve(spread, error) / 2
            kept = np.eye(len(mean)) - gain @ h
            mean, covariance = mean + gain @ error, kept @ covariance @ kept.T + gain @ r @ gain.T
        after.append((mean, covariance))
    later = [after[-1]]
    for (m, p), (ahead, wide), (matrix, *_) in zip(
        after[-2::-1], before[:0:-1], moves[:0:-1], strict=True
    ):
        gain = np.linalg.solve(wide, matrix @ p).T
        mean, covariance = later[-1]
        later.append((m + gain @ (mean - ahead), p + gain @ (covariance - wide) @ gain.T))

    def moments(beliefs):
        return np.array([m for m, _ in beliefs]), np.array([np.diag(p) for _, p in beliefs])

    return Exact(moments(after), moments(later[::-1]), moments(before), total)


def chain(values, start, matrices, likelihoods) -> Exact:
    """Forward and backward over a state that takes these `values`, with a matrix for each row.

    The values are (points,), or (points, states).
    """
    values = values.reshape(len(values), -1)
    before, after, total = [], [start], 0.0
    for matrix, likelihood in zip(matrices, likelihoods, strict=True):
        before.append(after[-1] @ matrix)
        joint = before[-1] * likelihood + 1e-300
        total += np.log(joint.sum())
        after.append(joint / joint.sum())
    later = [after[-1]]
    for now, ahead, matrix in zip(after[-2:0:-1], before[:0:-1], matrices[:0:-1], strict=True):
        weights = now * (matrix @ (later[-1] / (ahead + 1e-300)))
        later.append(weights / weights.sum())

    def moments(weights):
        mean = np.array(weights) @ values
        return mean, np.einsum("tp,tps->ts", weights, (values - mean[:, None]) ** 2)

    return Exact(moments(after[1:]), moments(later[::-1]), moments(before), total)


def gaussian_rows(values, means, variance) -> np.ndarray:
    """For each of the `means`, the probability of the cell around each of the `values`."""
    edges = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    if variance < 4 * (values[1] - values[0]) ** 2:
        return np.diff(stats.norm.cdf(edges, np.asarray(means)[..., None], np.sqrt(variance)))
    densities = np.exp(-((values - np.asarray(means)[..., None]) ** 2) / (2 * variance)) + 1e-300
    return densities / densities.sum(axis=-1, keepdims=True)
