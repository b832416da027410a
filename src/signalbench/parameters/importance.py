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

LogLikelihood = Callable[[Array], float]  # of free numbers; minus infinity where there is none

DEGREES = 6  # of the Student t proposals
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

    centre: Array
    root: Array  # of its scale matrix
    on_free: bool

    @classmethod
    def at_maximum(
        cls, log_likelihood: LogLikelihood, space: ParameterSpace, point: Array
    ) -> Proposal:
        """From the slope and curvature of an exact likelihood, by steps that respect the bounds."""
        centre, top = space.coordinates(point), log_likelihood(point)

        def drop(step: Array) -> float:
            return top - log_likelihood(space.free(centre + step))

        reaches = np.array([_reach(drop, space, centre, i) for i in range(space.size)])
        steps = np.diag(reaches / 10)
        single = np.array([drop(step) for step in steps])
        curvature = np.empty(steps.shape)
        for i, j in zip(*np.tril_indices(space.size), strict=True):
            both = drop(steps[i] + steps[j])
            curvature[i, j] = curvature[j, i] = 100 * (both - single[i] - single[j])
        curvature[~np.isfinite(curvature)] = 0
        # Along its own axis a parameter is held within its reach, be it by curvature or by slope.
        np.fill_diagonal(curvature, np.maximum(curvature.diagonal(), 0.5))
        values, vectors = np.linalg.eigh(curvature)
        root = reaches[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-4))
        return cls(centre, root, on_free=False)

    def draw(self, space: ParameterSpace, count: int, random: np.random.Generator) -> Array:
        """As free numbers, which are not finite for a draw that is out of bounds."""
        noise = random.standard_normal((count, space.size))
        noise /= np.sqrt(random.chisquare(DEGREES, (count, 1)) / DEGREES)
        values = self.centre + noise @ self.root.T
        return values if self.on_free else space.free(values)

    def log_density(self, space: ParameterSpace, points: Array) -> Array:
        """With respect to the coordinates, and without the constant that all proposals share."""
        values = points if self.on_free else space.coordinates(points)
        squares = np.sum(np.linalg.solve(self.root, (values - self.centre).T) ** 2, axis=0)
        logs = -(DEGREES + space.size) / 2 * np.log1p(squares / DEGREES)
        logs -= np.linalg.slogdet(self.root)[1]
        return logs - space.log_jacobian(points) if self.on_free else logs


def importance_sample(
    log_likelihood: LogLikelihood,
    space: ParameterSpace,
    point: Array,
    top: float,
    proposal: Proposal,
    ess: float,
    random: np.random.Generator,
) -> WeightedDraws:
    """Draw in rounds, until the effective sample size reaches `ess`.

    The likelihood has its maximum `top` at `point`. It may be an unbiased estimate.
    """
    from scipy.special import chdtri

    batch = max(math.ceil(ess / 2), 8 * space.size)
    least = top - chdtri(space.size, LEFT_OUT) / 2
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
            proposal = Proposal(proposal.centre, proposal.root / 3, proposal.on_free)
            continue
        densities = [math.log(count) + one.log_density(space, points) for one, count in rounds]
        log_weights = logs - np.logaddexp.reduce(densities, axis=0)
        if _ess(weights := _normalised(log_weights)) >= ess:
            break
        proposal = _fitted(space, points, _tempered(log_weights, 2 * space.size + 2)) or proposal
    if not len(weights):  # the likelihood falls away at once, in every direction that was tried
        return WeightedDraws(point[None], np.array([top]), np.ones(1))
    return WeightedDraws(points, logs, _tempered(log_weights, min(10, len(points))))


def _reach(
    drop: Callable[[Array], float], space: ParameterSpace, centre: Array, axis: int
) -> float:
    """A step away from the nearer bound that costs about a half in log-likelihood."""
    low, high, value = *space.intervals[axis][:2], float(centre[axis])
    sign, room = (1, high - value) if high - value >= value - low else (-1, value - low)
    unit, longest = sign * np.eye(space.size)[axis], room / 3
    short, long, growth = 0.0, math.inf, 4.0
    step = first = min(abs(value) / 10 or 0.1, longest)
    for _ in range(40):
        lost = drop(step * unit)
        if 0.25 < lost < 1 or (lost <= 0.25 and step == longest):
            return sign * step
        short, long = (step, long) if lost <= 0.25 else (short, step)
        if short and long < 1.2 * short:
            return sign * short
        if short and long < math.inf:
            step = math.sqrt(short) * math.sqrt(long)
        else:
            step, growth = min(short * growth, longest) or long / growth, min(growth**2, 1e12)
        if not 1e-300 < step < 1e100:
            break
    return sign * first  # the likelihood ignores this parameter


def _fitted(space: ParameterSpace, points: Array, weights: Array) -> Proposal | None:
    """With the draws' moments, on whichever scale describes them better."""
    proposals = []
    for values, on_free in ((points, True), (space.coordinates(points), False)):
        centre = weights @ values
        root = np.transpose(np.linalg.qr((values - centre) * np.sqrt(weights)[:, None], mode="r"))
        if np.isfinite(root).all() and root.diagonal().all():
            proposals.append(Proposal(centre, 1.1 * root, on_free))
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
