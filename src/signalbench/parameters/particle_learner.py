"""Learning parameters from a particle filter's likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.particles.likelihood import ParticleLikelihood, Proposal
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.iterated_filtering import iterated_filtering
from signalbench.parameters.learners import approach, best_starts, repeated
from signalbench.parameters.maximum_likelihood import (
    Maximum,
    Search,
    maximise_exact,
    maximise_noisy,
)
from signalbench.parameters.pmmh import ParticlePosterior, run_pmmh

SEARCHES = 3  # how many of the best starts are followed
MEASURING_PARTICLES = 2048
# The log-likelihood's variance is brought below 1 while one estimate takes fewer particle-steps.
CHEAP_WORK, LEAST_VARIANCE = 200_000, 0.03


@dataclass(frozen=True)
class ParticleLearner:
    """Left out, the `particles` and the `proposal` are chosen by pilot runs."""

    problems: Sequence[Problem]
    particles: int | None = None
    proposal: Proposal | None = None

    def measure(self, parameters: Array, seed: int) -> tuple[float, float]:
        particles = self.particles or MEASURING_PARTICLES
        likelihood = ParticleLikelihood(self.problems, particles, self.proposal)
        if likelihood.exact:
            return likelihood(parameters, seed), 0.0
        return repeated(likelihood.tuned(parameters, np.random.default_rng(seed)), parameters, seed)

    def maximise(self, search: Search) -> Maximum:
        rough = ParticleLikelihood(self.problems, self.particles, self.proposal)
        if rough.exact:
            return replace(maximise_exact(rough, search), how="twisted particle filter")
        space, random = search.space, np.random.default_rng(search.seed)
        starts = best_starts(rough, search)
        if all(_ignores_seed(rough, space.parameters(start)) for start in starts[:SEARCHES]):
            one_path = ParticleLikelihood(self.problems, 1, "bootstrap")
            return replace(maximise_exact(one_path, search), how="model's only path")
        starts = starts[: SEARCHES if search.precise else 1]
        if rough.proposal == "twisted":
            ends = [approach(rough, search, start) for start in starts]
        else:
            ends = [iterated_filtering(self.problems, space, start, random) for start in starts]
        near = max(
            (point for point in [*ends, starts[0]] if space.allowed(point) is not None),
            key=lambda point: repeated(rough, space.parameters(point), search.seed)[0],
        )
        tuned = rough.tuned(space.parameters(near), random)
        work = tuned.particles * sum(problem.steps for problem in self.problems)
        if work < CHEAP_WORK:
            variance = max(work / CHEAP_WORK, LEAST_VARIANCE)
            tuned = rough.tuned(space.parameters(near), random, variance=variance)
        how = f"{tuned.proposal} particle filter with {tuned.particles:,} particles"
        if rough.proposal == "bootstrap":
            how += ", after iterated filtering"
        return replace(maximise_noisy(tuned, search, near, random), how=how)

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> ParticlePosterior:
        filter_settings: dict[str, Any] = {"particles": self.particles, "proposal": self.proposal}
        return run_pmmh(self.problems, space, seed, **filter_settings, **chains)


def _ignores_seed(likelihood: ParticleLikelihood, parameters: Array) -> bool:
    """As it does where neither x_0 nor the transition is random, like a differential equation's."""
    return likelihood.proposal == "bootstrap" and likelihood(parameters, 0) == likelihood(
        parameters, 1
    )
