"""Find the maximum of a noisy log-likelihood, by fitting quadratics to clouds of estimates."""

import numpy as np

from signalbench.core.arrays import Array
from signalbench.parameters.importance import LogLikelihood
from signalbench.parameters.search import STILL_RISING, Top

MOST_ROUNDS = 15
CLOUD = 0.8  # the spread of each round's points, in standard errors
GROWTH = 2.0  # the most by which a round widens the cloud, and a quarter of the most it narrows it


def find_peak(
    log_likelihood: LogLikelihood,
    start: Array,
    root: Array,
    bounded: np.ndarray,
    random: np.random.Generator,
) -> Top:
    """Take Newton steps within a trust region, until three in a row gain nothing.

    `root` guesses that of the covariance. Along a ridge the cloud's spread stays within 1 in the
    `bounded` axes, which are logarithms or logits. Earlier points within the cloud are used again.
    """
    size = len(start)
    terms = (size + 1) * (size + 2) // 2
    point, root, radius, quiet = start, _confined(root, bounded), 2.0, 0
    points, values = np.empty((0, size)), np.empty(0)
    for _ in range(MOST_ROUNDS):
        half = CLOUD * random.standard_normal((terms + 4, size))
        fresh = point + np.vstack([half, -half]) @ root.T
        points, values = (
            np.vstack([points, fresh]),
            np.append(values, [*map(log_likelihood, fresh)]),
        )
        white = np.linalg.solve(root, (points - point).T).T
        near = np.isfinite(values) & (np.sum(white**2, axis=1) < size + 2 * np.sqrt(2 * size))
        if near.sum() < terms + 2:
            root = root / 3
            continue
        slope, curvature = _quadratic(white[near], values[near])
        bends, axes = np.linalg.eigh(curvature)
        step = axes @ (slope @ axes / np.maximum(bends, 1 / GROWTH**2))
        length = float(np.linalg.norm(step))
        step *= min(1, radius / (length or 1))
        radius = 2 * radius if length > radius else 2.0
        settled = slope @ step < 0.3 and bends.max() < 3
        point, quiet = point + root @ step, quiet + 1 if settled else 0
        root = root @ axes / np.sqrt(np.clip(bends, 1 / GROWTH**2, (4 * GROWTH) ** 2))
        root = _confined(root, bounded)
        if quiet == 3:
            break
    return Top(point, np.nan, root, np.linalg.norm(root, axis=1), "" if quiet else STILL_RISING)


def _confined(root: Array, bounded: np.ndarray) -> Array:
    if not bounded.any():
        return root
    _, widths, axes = np.linalg.svd(root[bounded])
    return root @ axes.T / np.pad(np.maximum(widths, 1), (0, (~bounded).sum()), constant_values=1)


def _quadratic(points: Array, values: Array) -> tuple[Array, Array]:
    """The slope at zero and the negative Hessian. Points far below the top count for less, since
    the surface is least like a quadratic there, and its estimates are noisiest."""
    size = points.shape[1]
    rows, columns = np.tril_indices(size)
    design = np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])
    below = values.max() - values
    weights = 1 / (1 + below / (1 + np.median(below)))
    found = np.linalg.lstsq(design * weights[:, None], values * weights)[0]
    triangle = np.zeros((size, size))
    triangle[rows, columns] = found[1 + size :]
    return found[1 : 1 + size], -(triangle + triangle.T)
