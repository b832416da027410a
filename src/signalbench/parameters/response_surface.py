"""Find the maximum of a noisy log-likelihood, by fitting quadratics to clouds of estimates."""

from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.parameters.importance import LogLikelihood

MOST_ROUNDS = 15
CLOUD = 0.8  # the spread of each round's points, in standard errors
GROWTH = 2.0  # the most by which a round widens the cloud, and a quarter of the most it narrows it


class Peak(NamedTuple):
    point: Array
    root: Array  # of the inverse curvature there
    converged: bool


def find_peak(
    log_likelihood: LogLikelihood,
    start: Array,
    scales: Array,
    widest: Array,
    random: np.random.Generator,
) -> Peak:
    """Take Newton steps within a trust region, until three in a row gain nothing.

    `scales` are guesses at the standard errors. Along a ridge the cloud grows no wider than
    `widest`. Earlier points that lie within the present cloud are used again.
    """
    size = len(start)
    terms = (size + 1) * (size + 2) // 2
    point, root, radius, quiet = start, np.diag(scales), 2.0, 0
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
        directions, widths, _ = np.linalg.svd(root / widest[:, None])
        root = widest[:, None] * directions * np.minimum(widths, 1)
        if quiet == 3:
            break
    return Peak(point, root, quiet > 0)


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
