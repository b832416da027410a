"""Metropolis-Hastings chains on an estimated density, and the proposals that they share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.parameters.posterior import Target, new_seed

DEGREES = 4  # of the Student t from which jumps are drawn


@dataclass(frozen=True)
class Moves:
    """Random-walk steps of mixed lengths and, once the posterior has been seen, jumps across it."""

    step_root: Array  # Cholesky factor of the covariance within a chain
    centre: Array | None = None  # of the jumps
    jump_root: Array | None = None

    def propose(self, point: Array, random: np.random.Generator) -> tuple[Array, float]:
        """A new point, and log q(point | new) - log q(new | point)."""
        noise = random.standard_normal(len(point))
        if self.centre is None or self.jump_root is None or random.random() < 0.5:
            length = 2.4 / math.sqrt(max(len(point), 1)) * 2 ** random.uniform(-2, 0.5)
            return point + length * (self.step_root @ noise), 0.0
        noise /= math.sqrt(random.chisquare(DEGREES) / DEGREES)
        back = np.linalg.solve(self.jump_root, point - self.centre)
        ratio = (DEGREES + noise @ noise) / (DEGREES + back @ back)
        return self.centre + self.jump_root @ noise, (DEGREES + len(point)) / 2 * math.log(ratio)

    def adapted(self, stretches: Sequence[Stretch], jumps: bool) -> Moves:
        """Fitted to the chains' last stretches. Where they hardly moved, the steps shrink."""
        points = np.array([stretch.points for stretch in stretches])  # (chains, draws, size)
        accepted = sum(stretch.accepted.sum() for stretch in stretches)
        means = points.mean(axis=1)
        within, between = _covariance(points - means[:, None]), _covariance(means - means.mean(0))
        within = (accepted * within + self.step_root @ self.step_root.T / 4) / (accepted + 4)
        if not jumps:
            return Moves(np.linalg.cholesky(within))
        return Moves(
            np.linalg.cholesky(within), means.mean(0), np.linalg.cholesky(within + between)
        )


@dataclass(frozen=True)
class Stretch:
    """Consecutive states of one chain. A seed stands for the whole run of the filter."""

    points: Array  # (draws, size), unconstrained
    seeds: np.ndarray
    log_densities: Array
    accepted: np.ndarray

    @staticmethod
    def joined(stretches: Sequence[Stretch]) -> Stretch:
        return Stretch(
            *map(np.concatenate, zip(*(vars(s).values() for s in stretches), strict=True))
        )


class Chain:
    """One chain, with random numbers of its own, so that threads cannot change its course."""

    def __init__(self, point: Array, random: np.random.Generator) -> None:
        self.point, self.random = point, random

    def aim(self, target: Target) -> None:
        """Take up a target, and estimate its density at the current point."""
        self.target, self.kernel, self.seed = target, target.kernel(), new_seed(self.random)
        self.log_density = target.log_density(self.kernel, self.point, self.seed)

    def run(self, moves: Moves, draws: int) -> Stretch:
        states = []
        for _ in range(draws):
            point, correction = moves.propose(self.point, self.random)
            seed = new_seed(self.random)
            log_density = self.target.log_density(self.kernel, point, seed)
            # The current estimate is kept, never refreshed: that is what makes the chain exact.
            gain = log_density - self.log_density + correction
            if accepted := gain > -self.random.standard_exponential():
                self.point, self.seed, self.log_density = point, seed, log_density
            states.append((self.point, self.seed, self.log_density, accepted))
        return Stretch(*map(np.array, zip(*states, strict=True)))


def _covariance(deviations: Array) -> Array:
    rows = deviations.reshape(math.prod(deviations.shape[:-1]), deviations.shape[-1])
    return np.einsum("ni,nj->ij", rows, rows) / len(rows)
