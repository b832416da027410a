"""Learning parameters from a filter's likelihood, by maximising it or by sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.chain_score import chain_likelihood, chain_serves
from signalbench.parameters.kalman_score import kalman_likelihood, kalman_serves
from signalbench.parameters.likelihood import FilterLikelihood, Likelihood, Run, Surface
from signalbench.parameters.maximum_likelihood import (
    ImpossibleSeries,
    Maximum,
    Search,
    maximise_exact,
)
from signalbench.parameters.noisy import approach, maximise_noisy, repeated
from signalbench.parameters.posterior import Posterior
from signalbench.parameters.sampler import sample


class Learner(Protocol):
    """A likelihood of some sequences, with the ways of learning that suit it."""

    def measure(self, parameters: Array, seed: int) -> tuple[float, float]:
        """The log-likelihood, and its Monte Carlo standard error."""

    def maximise(self, search: Search) -> Maximum: ...

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> Posterior: ...


@dataclass(frozen=True)
class FilterLearner:
    """Learns by the likelihood of a filter's `run`, which is `noisy` if it depends on the seed."""

    problems: Sequence[Problem]
    run: Run
    diffuse: bool = False
    noisy: bool = False

    def measure(self, parameters: Array, seed: int) -> tuple[float, float]:
        likelihood = self._likelihood(self.problems)
        return repeated(likelihood, parameters, seed) if self.noisy else (likelihood(parameters), 0)

    def maximise(self, search: Search) -> Maximum:
        likelihood = self._likelihood(self.problems)
        search = guided(search, self.problems, self.diffuse)
        if self.noisy:
            near = approach(likelihood, search)
            return maximise_noisy(likelihood, search, near.point, near.root)
        if search.guide and _is_same(search.guide, likelihood):
            return search.guide
        return maximise_exact(self._likelihood, self.problems, search)

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> Posterior:
        return sample(self._likelihood(self.problems), space, seed, **chains)

    def _likelihood(self, problems: Sequence[Problem]) -> FilterLikelihood:
        return FilterLikelihood(problems, self.run, self.diffuse)


def guided(search: Search, problems: Sequence[Problem], diffuse: bool = False) -> Search:
    """Guided by the top of the finite chain's or the extended Kalman filter's likelihood.

    They are quick and have gradients. Where they are not exact, they mostly come near the top.
    """
    symbolic, space = problems[0].symbolic, search.space
    if search.guide or not (chain_serves(symbolic) or kalman_serves(symbolic)):
        return search
    likelihood_of: Any = partial(kalman_likelihood, varying=space.indices, diffuse=diffuse)
    if chain_serves(symbolic):
        likelihood_of = partial(chain_likelihood, varying=space.indices)
    try:
        return replace(search, guide=maximise_exact(likelihood_of, problems, search))
    except ImpossibleSeries:
        return search


def _is_same(guide: Maximum, likelihood: Likelihood) -> bool:
    """Whether the guide's likelihood is that one, at its top and beside it."""
    surface, beside = Surface(likelihood, guide.surface.space), guide.point + guide.top.scales / 3
    with np.errstate(all="ignore"):
        pairs = [(surface(point), guide.surface(point)) for point in (guide.point, beside)]
    return all(math.isclose(*pair, rel_tol=1e-9, abs_tol=1e-5) for pair in pairs)
