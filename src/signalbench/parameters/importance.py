"""Weighted draws from a likelihood, by adaptive multiple importance sampling (Cornuet et al. 2012).

The likelihood is normalised over the parameters' own coordinates, as by a flat prior. A Gaussian
from the curvature at the maximum would not do: where a variance is fitted as zero, there is no
such curvature, and all the uncertainty lies on one side.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.space import ParameterSpace
from signalbench.parameters.search import Top
from signalbench.parameters.student_t import MultivariateT

LogLikelihood = Callable[[Array], float]  # of free numbers; minus infinity where there is none

DEGREES = 4  # of the Student t proposals, beside one for each dimension
MOST_ROUNDS = 10
# Draws are kept to the likelihood region that leaves out this probability, so that they stay
# finite where the data put no bound on a parameter.
LEFT_OUT = 2e-4


@dataclass(frozen=True)
class WeightedDraws:
    points: Array  # (draws, size), of free numbers
    log_likelihoods: Array
    weights: Array  # they sum to 1

    def resampled(self, count: int) -> Array:
        """Equally weighted points, evenly spread along the direction in which they vary most."""
        deviations = (self.points - self.weights @ self.points) * np.sqrt(self.weights)[:, None]
        scale = np.linalg.norm(deviations, axis=0) + 1e-300
        direction = np.linalg.svd(deviations / scale, full_matrices=False)[2][0] / scale
        order = np.argsort(self.points @ direction, kind="stable")
        places = np.cumsum(self.weights[order]).searchsorted((np.arange(count) + 0.5) / count)
        return self.points[order[places]]


@dataclass(frozen=True)
class Proposal:
    """A Student t distribution on the coordinates, or else on the free numbers."""

    distribution: MultivariateT
    on_free: bool

    @classmethod
    def about(cls, centre: Array, root: Array, on_free: bool) -> Proposal:
        # In many dimensions, a heavy tail would leave few draws where the likelihood has its mass.
        return cls(MultivariateT(centre, root, DEGREES + len(centre)), on_free)

    def narrowed(self) -> Proposal:
        return self.about(self.distribution.centre, self.distribution.root / 3, self.on_free)

    def draw(self, space: ParameterSpace, count: int, random: np.random.Generator) -> Array:
        """As free numbers, which are not finite for a draw that is out of bounds."""
        values = self.distribution.draw(random, count)
        return values if self.on_free else space.free(values)

    def log_density(self, space: ParameterSpace, points: Array) -> Array:
        """With respect to the coordinates."""
        if self.on_free:
            return self.distribution.log_density(points) - space.log_jacobian(points)
        return self.distribution.log_density(space.coordinates(points))


def importance_sample(
    log_likelihood: LogLikelihood,
    space: ParameterSpace,
    top: Top,
    proposal: Proposal,
    ess: float,
    random: np.random.Generator,
) -> WeightedDraws:
    """Draw in rounds, until the effective sample size reaches `ess`.

    The likelihood may be an unbiased estimate.
    """
    from scipy.special import chdtri

    batch = max(math.ceil(ess / 2), 8 * space.size)
    least = top.value - chdtri(space.size, LEFT_OUT) / 2
    points, logs, rounds = np.empty((0, space.size)), np.empty(0), []
    weights = np.empty(0)
    for _ in range(MOST_ROUNDS):
        drawn = proposal.draw(space, 50 * batch, random)
        inside = np.flatnonzero(np.isfinite(drawn).all(axis=1))[:batch]
        rounds.append((proposal, inside[-1] + 1 if len(inside) == batch else len(drawn)))
        found = np.array([log_likelihood(one) for one in drawn[inside]])
        points = np.vstack([points, drawn[inside][found > least]])
        logs = np.append(logs, found[found > least])
        if len(points) <= 2 * space.size + 2:
            proposal = proposal.narrowed()
            continue
        densities = [math.log(count) + one.log_density(space, points) for one, count in rounds]
        log_weights = logs - np.logaddexp.reduce(densities, axis=0)
        if _ess(weights := _normalised(log_weights)) >= ess:
            break
        if len(points) > space.size**2 / 4:  # fewer would tell less than the curvature did
            refitted = _fitted(space, points, _tempered(log_weights, 2 * space.size + 2))
            proposal = refitted or proposal
    if not len(weights):  # the likelihood falls away at once, in every direction that was tried
        return WeightedDraws(top.point[None], np.array([top.value]), np.ones(1))
    return WeightedDraws(points, logs, _tempered(log_weights, min(10, len(points))))


def _fitted(space: ParameterSpace, points: Array, weights: Array) -> Proposal | None:
    """With the draws' moments, on whichever scale describes them better."""
    proposals = []
    for values, on_free in ((points, True), (space.coordinates(points), False)):
        centre = weights @ values
        root = np.transpose(np.linalg.qr((values - centre) * np.sqrt(weights)[:, None], mode="r"))
        if np.isfinite(root).all() and root.diagonal().all():
            proposals.append(Proposal.about(centre, 1.1 * root, on_free))
    return max(proposals, key=lambda one: weights @ one.log_density(space, points), default=None)


def _tempered(log_weights: Array, ess: float) -> Array:
    """Weights that are flattened, if they must be, to have this effective sample size."""
    for power in 0.8 ** np.arange(30):
        if _ess(weights := _normalised(power * log_weights)) >= ess:
            break
    return weights


def _normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _ess(weights: Array) -> float:
    return 1 / float(weights @ weights)
