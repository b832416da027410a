"""Learning parameters from a particle filter's likelihood.

A deterministic likelihood is climbed first, where there is one. The particles then confirm its
maximum, or correct it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.choice import Candidate, switches
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.likelihood import ParticleLikelihood, Proposal
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.chain_score import chain_serves
from signalbench.parameters.intervals import local_axes
from signalbench.parameters.iterated_filtering import iterated_filtering
from signalbench.parameters.kalman_score import has_plain_sensor
from signalbench.parameters.learners import guided
from signalbench.parameters.likelihood import FilterLikelihood, Surface, at_parameters
from signalbench.parameters.maximum_likelihood import (
    FAR,
    ImpossibleSeries,
    Maximum,
    Search,
    maximise_exact,
)
from signalbench.parameters.noisy import (
    approach,
    corrected,
    maximise_noisy,
    ranked_starts,
    repeated,
)
from signalbench.parameters.pmmh import ParticlePosterior, run_pmmh
from signalbench.parameters.search import Climb
from signalbench.parameters.stiffness import particle_substeps

SEARCHES = 3  # how many of the best starts are followed
MEASURING_PARTICLES = 2048
# The log-likelihood's variance is brought below 1 while one estimate takes fewer particle-steps.
CHEAP_WORK, LEAST_VARIANCE = 200_000, 0.02
MOST_WORK = 2e7  # particles' sub-steps in one steady estimate, where an approximation would also do
RETUNINGS = 3  # a filter that was tuned far from the top is noisy there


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
        if self.problems[0].is_certain("initial", "transition"):  # as a differential equation is
            one_path = partial(ParticleLikelihood, particles=1, proposal="bootstrap")
            return replace(maximise_exact(one_path, self.problems, search), how="model's only path")
        search = best_guided(search, self.problems)
        rough = ParticleLikelihood(self.problems, self.particles, self.proposal)
        if rough.exact and search.guide:
            return replace(search.guide, how="twisted particle filter")
        maximum = self._maximise(rough, search)
        runs = (
            ParticleFilter(one, MEASURING_PARTICLES, search.seed)
            for one in at_parameters(self.problems, maximum.parameters)
        )
        return replace(maximum, fault=next(filter(None, (run.undefined for run in runs)), ""))

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> ParticlePosterior:
        filter_settings: dict[str, Any] = {"particles": self.particles, "proposal": self.proposal}
        return run_pmmh(self.problems, space, seed, **filter_settings, **chains)

    def _maximise(self, rough: ParticleLikelihood, search: Search) -> Maximum:
        random, guide = np.random.default_rng(search.seed), search.guide
        near, how = self._approach(rough, search, random)
        guide = guide if guide and near is guide.point else None
        tuned = self._tuned(rough, search.space.parameters(near), random)
        if guide and (same := corrected(guide, tuned, search)):
            return replace(same, how=_described(tuned))
        surface = Surface(tuned, search.space, search.seed)
        with np.errstate(all="ignore"):
            if guide:
                root = local_axes(guide.surface, guide.top)[1]
            else:
                root = np.diag(Climb(surface, near, None, 2.5).measure_axes()[0])
        for _ in range(RETUNINGS):
            maximum = maximise_noisy(tuned, search, near, root)
            if not (maximum.unreliable or maximum.log_likelihood > _averaged(surface, near) + FAR):
                break
            near, root = maximum.point, maximum.top.root
            tuned = self._tuned(rough, maximum.parameters, random)
            surface = Surface(tuned, search.space, search.seed)
        return replace(maximum, how=_described(tuned) + how)

    def _approach(
        self, rough: ParticleLikelihood, search: Search, random: np.random.Generator
    ) -> tuple[Array, str]:
        """A point near the top, and how it was reached: the guide's, unless a start beats it."""
        space, guide = search.space, search.guide
        surface = Surface(rough, space, search.seed)
        if guide and abs(surface(guide.point) - guide.log_likelihood) < FAR:
            search = search.trusting()
        starts = ranked_starts(rough, search)[: SEARCHES if search.precise else 1]
        if guide and starts[0] is guide.point:
            return guide.point, ""
        if rough.proposal == "twisted" or space.series:
            ends, how = [approach(rough, search, start).point for start in starts], ""
        else:
            ends = [iterated_filtering(self.problems, surface, start, random) for start in starts]
            how = ", after iterated filtering"
        return max([*ends, starts[0]], key=partial(_averaged, surface)), how

    def _tuned(
        self, rough: ParticleLikelihood, parameters: Array, random: np.random.Generator
    ) -> ParticleLikelihood:
        tuned = rough.tuned(parameters, random)
        work = tuned.particles * sum(problem.steps for problem in self.problems)
        if work >= CHEAP_WORK:
            return tuned
        return rough.tuned(parameters, random, variance=max(work / CHEAP_WORK, LEAST_VARIANCE))


def improves_on(guide: Maximum, problems: Sequence[Problem], seed: int) -> bool:
    """Whether a few runs show particles to be affordable, or else clearly better than the guide."""
    rough = ParticleLikelihood(problems)
    logs = [max(rough(guide.parameters, seed + len(problems) * run), -1e100) for run in range(4)]
    needed = rough.particles * max(np.var(logs, ddof=1) if min(logs) > -1e100 else math.inf, 1)
    work = needed * sum(one.steps for one in problems) * particle_substeps(problems[0].symbolic)
    return bool(work < MOST_WORK or min(logs) > guide.log_likelihood + FAR)


def best_guided(search: Search, problems: Sequence[Problem]) -> Search:
    """`guided`, unless a deterministic likelihood that has no gradient is nearer to the exact one:
    the switching filter's, or Laplace's approximation for other sensors on linear dynamics."""
    symbolic = problems[0].symbolic
    if search.guide or symbolic.linear_gaussian or chain_serves(symbolic):
        return guided(search, problems)
    likelihood_of: Any = _Laplace
    if switches(symbolic):
        likelihood_of = partial(
            FilterLikelihood, run=Candidate("switching_kalman", "approximate").run
        )
    elif not symbolic.linear_dynamics or has_plain_sensor(symbolic):
        return guided(search, problems)
    try:
        return replace(search, guide=maximise_exact(likelihood_of, problems, search))
    except ImpossibleSeries:
        return guided(search, problems)


class _Laplace:
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems, self._particles = problems, ParticleLikelihood(problems)

    def __call__(self, parameters: Array, seed: int) -> float:
        twisted = self._particles.proposal == "twisted"
        return self._particles.laplace(parameters) if twisted else -math.inf


def _averaged(surface: Surface, point: Array) -> float:
    """The log-likelihood from several runs, or minus infinity at a point that is ruled out."""
    parameters = surface.space.allowed(point)
    return (
        -math.inf
        if parameters is None
        else repeated(surface.likelihood, parameters, surface.seed)[0]
    )


def _described(likelihood: ParticleLikelihood) -> str:
    return f"{likelihood.proposal} particle filter with {likelihood.particles:,} particles"
