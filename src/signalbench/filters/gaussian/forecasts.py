"""The forecast of a reading that is not Gaussian, from a Gaussian belief about its state.

It is made of draws. Every row takes the same quasi-random normals, so that a few suffice.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from signalbench.backends.batch import Kernel, Row
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief
from signalbench.models.formulas import symbols
from signalbench.models.tracing import SymbolicModel

DRAWS = 512
BLOCK = 2**20  # numbers that are held at once


@cache
def has_shape(symbolic: SymbolicModel) -> bool:
    """Whether a Gaussian cannot stand for the sensor's noise."""
    return not (symbolic.linear_gaussian or symbolic.observation.is_normal or any(symbolic.periods))


def with_quantiles(forecast: Belief, symbolic: SymbolicModel, state: Belief, rows: Row) -> Belief:
    places = (np.array(LEVELS) * DRAWS).astype(int)
    blocks = [np.sort(drawn, axis=-1)[..., places] for _, drawn in _draws(symbolic, state, rows)]
    quantiles = np.concatenate(blocks)
    return replace(forecast, quantiles=quantiles) if np.isfinite(quantiles).all() else forecast


def normal_scores(y: Array, symbolic: SymbolicModel, state: Belief, rows: Row) -> Array:
    """Each reading's rank among the draws, with ties broken at random, as a standard normal."""
    from scipy.special import ndtri  # slow to import

    ranks, shares = np.empty(y.shape), np.random.default_rng(0).random(y.shape)
    for block, drawn in _draws(symbolic, state, rows):
        below, ties = (
            (test(drawn, y[block, :, None])).sum(axis=-1) for test in (np.less, np.equal)
        )
        ranks[block] = below + shares[block] * (ties + 1)
    return np.where(np.isnan(y), np.nan, ndtri(ranks / (DRAWS + 1)))


def _draws(symbolic: SymbolicModel, state: Belief, rows: Row) -> Iterator[tuple[slice, Array]]:
    """(rows, observed, DRAWS), for one block of rows after another."""
    (steps, states), random = state.mean.shape, np.random.default_rng(0)
    sensor, normals = _sensor(symbolic)
    assert state.variance is not None
    covariance = state.variance[..., None] if state.covariance is None else state.covariance
    size = max(BLOCK // (DRAWS * normals.shape[1]), 1)
    for block in (slice(begin, begin + size) for begin in range(0, steps, size)):
        x = state.mean[block, None] + normals[:, :states] @ _roots(covariance[block])
        each = Row(rows.parameters, *(np.repeat(part[block], DRAWS, axis=0) for part in rows[1:]))
        noise = np.tile(normals[:, states:], (len(x), 1))
        drawn = sensor(x.reshape(-1, states), each, noise, random=random)
        yield block, drawn.reshape(len(x), DRAWS, -1).swapaxes(1, 2)


def _roots(covariances: Array) -> Array:
    """Cholesky's upper factors, with a row of zeros in a singular direction."""
    roots = np.zeros_like(covariances)
    for j in range(roots.shape[-1]):
        rest = covariances[:, j, j:] - np.einsum("tk,tki->ti", roots[:, :j, j], roots[:, :j, j:])
        sound = rest[:, :1] > 1e-12 * covariances[:, j, j, None]
        roots[:, j, j:] = rest / np.sqrt(np.where(sound, rest[:, :1], np.inf))
    return roots


@cache
def _sensor(symbolic: SymbolicModel) -> tuple[Kernel, Array]:
    """Its draw; and the normals for the state, followed by those for its noise."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    noise = symbols("noise", symbolic.observation.noise_count)
    points = qmc.Sobol(symbolic.state_size + len(noise), seed=0).random(DRAWS)
    return Kernel(symbolic, symbolic.observation.draw(noise), noise), ndtri(points)
