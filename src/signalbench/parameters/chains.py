"""Metropolis-Hastings chains on an estimated density, and the proposals that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.space import ParameterSpace
from signalbench.parameters.likelihood import Likelihood
from signalbench.parameters.student_t import MultivariateT

DEGREES = 4  # of the Student t from which jumps are drawn


def new_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**63))


@dataclass(frozen=True)
class Target:
    """The posterior density of the unconstrained parameters, up to a constant."""

    likelihood: Likelihood
    space: ParameterSpace

    def log_density(self, point: Array, seed: int) -> float:
        log_prior, parameters = self.space.log_prior(point)
        if parameters is None or not log_prior > -math.inf:
            return -math.inf
        total = log_prior + self.likelihood(parameters, seed)
        return total if math.isfinite(total) else -math.inf


@dataclass(frozen=True)
class MetropolisProposal:
    """Random-walk steps of mixed lengths and, once the posterior has been seen, jumps across it."""

    step_root: Array  # Cholesky factor of the covariance within a chain
    jumps: MultivariateT | None = None

    def propose(self, point: Array, random: np.random.Generator) -> tuple[Array, float]:
        """A new point, and log q(point | new) - log q(new | point)."""
        if self.jumps is None or random.random() < 0.5:
            length = 2.4 / math.sqrt(max(len(point), 1)) * 2 ** random.uniform(-2, 0.5)
            return point + length * (self.step_root @ random.standard_normal(len(point))), 0.0
        new = self.jumps.draw(random)
        return new, self.jumps.log_density(point) - self.jumps.log_density(new)

    def adapted(self, draws: Draws, jumps: bool) -> MetropolisProposal:
        """Fitted to the draws of all chains. Where they hardly moved, the steps shrink."""
        accepted, means = draws.accepted.sum(), draws.points.mean(axis=1)
        within = _covariance(draws.points - means[:, None])
        within = (accepted * within + self.step_root @ self.step_root.T / 4) / (accepted + 4)
        total = within + _covariance(means - means.mean(axis=0))
        wide = MultivariateT(means.mean(axis=0), np.linalg.cholesky(total), DEGREES)
        return MetropolisProposal(np.linalg.cholesky(within), wide if jumps else None)


@dataclass(frozen=True)
class Draws:
    """Consecutive states of all chains. Arrays are (chains, draws, ...)."""

    points: Array  # unconstrained
    seeds: np.ndarray  # each stands for the whole run of a filter
    log_densities: Array
    accepted: np.ndarray

    @staticmethod
    def joined(parts: Sequence[Draws], axis: int) -> Draws:
        """Side by side as more chains (axis 0), or end to end as more draws (axis 1)."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Draws(*(np.concatenate(column, axis) for column in columns))


class Chain:
    """One chain, with random numbers of its own, so that threads cannot change its course."""

    def __init__(self, point: Array, random: np.random.Generator) -> None:
        self.point, self.random = point, random

    def aim(self, target: Target) -> None:
        """Take up a target, and estimate its density at the current point."""
        self.target, self.seed = target, new_seed(self.random)
        self.log_density = target.log_density(self.point, self.seed)

    def run(self, proposal: MetropolisProposal, draws: int, tick: Callable[[], object]) -> Draws:
        """Take `draws` steps, and call `tick` after each."""
        states = []
        for _ in range(draws):
            point, correction = proposal.propose(self.point, self.random)
            seed = new_seed(self.random)
            log_density = self.target.log_density(point, seed)
            # The current estimate is kept, never refreshed: that is what makes the chain exact.
            gain = log_density - self.log_density + correction
            if accepted := gain > -self.random.standard_exponential():
                self.point, self.seed, self.log_density = point, seed, log_density
            states.append((self.point, self.seed, self.log_density, accepted))
            tick()
        return Draws(*(np.array([column]) for column in zip(*states, strict=True)))


def _covariance(deviations: Array) -> Array:
    rows = deviations.reshape(math.prod(deviations.shape[:-1]), deviations.shape[-1])
    return np.einsum("ni,nj->ij", rows, rows) / len(rows)
