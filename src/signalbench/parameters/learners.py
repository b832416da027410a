"""Learning parameters from a filter's likelihood, by maximising it or by sampling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.diffuse import DiffuseStart, scored_rows
from signalbench.parameters.maximum_likelihood import (
    REPEATS,
    ImpossibleSeries,
    Likelihood,
    Maximum,
    Search,
    counted,
    log_mean,
    maximise_exact,
    maximise_noisy,
    refuse_impossible,
)
from signalbench.parameters.optimise import minimise_roughly
from signalbench.parameters.posterior import Posterior
from signalbench.parameters.sampler import sample
from signalbench.parameters.starts import relative_scales

# Each row's log density given the earlier rows, from a problem, a seed and a diffuse start.
LogDensities = Callable[[Problem, int, Array | None], Array]


class Learner(Protocol):
    """A likelihood of some sequences, with the ways of learning that suit it."""

    def measure(self, parameters: Array, seed: int) -> tuple[float, float]:
        """The log-likelihood, and its Monte Carlo standard error."""

    def maximise(self, search: Search) -> Maximum: ...

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> Posterior: ...


class FilterLearner:
    """The likelihood that a Kalman, ensemble, grid or discrete filter gives, over all sequences.

    From a `diffuse` start it is conditional on the first observed rows, one for each state. It is
    `noisy` if it depends on the seed.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        log_densities: LogDensities,
        diffuse: bool = False,
        noisy: bool = False,
    ) -> None:
        self._sequences = [(problem, scored_rows(problem, diffuse)) for problem in problems]
        self._log_densities, self._noisy, self._refusal = log_densities, noisy, ""
        self._start = DiffuseStart(problems) if diffuse else lambda parameters: None

    def log_likelihood(self, parameters: Array, seed: int) -> float:
        """Minus infinity where the filter cannot run with these parameters."""
        total, start = 0.0, self._start(parameters)
        try:
            for number, (problem, rows) in enumerate(self._sequences):
                trial = replace(problem, parameters=parameters)
                total += self._log_densities(trial, seed + number, start)[rows].sum()
        except MachineError:
            raise
        except InputError as error:
            self._refusal = str(error)
            return -math.inf
        return -math.inf if math.isnan(total) else float(total)

    def measure(self, parameters: Array, seed: int) -> tuple[float, float]:
        if self._noisy:
            return repeated(self.log_likelihood, parameters, seed)
        return self.log_likelihood(parameters, seed), 0.0

    def maximise(self, search: Search) -> Maximum:
        try:
            return self._maximise(search)
        except ImpossibleSeries as error:
            reason = f" (at the last of them, {self._refusal})" if self._refusal else ""
            raise ImpossibleSeries(f"{error}{reason}") from None

    def sample(self, space: ParameterSpace, seed: int, **chains: Any) -> Posterior:
        return sample(self.log_likelihood, space, seed, **chains)

    def _maximise(self, search: Search) -> Maximum:
        if not self._noisy:
            return maximise_exact(self.log_likelihood, search)
        start = approach(self.log_likelihood, search, best_starts(self.log_likelihood, search)[0])
        return maximise_noisy(
            self.log_likelihood, search, start, np.random.default_rng(search.seed)
        )


def repeated(likelihood: Likelihood, parameters: Array, seed: int) -> tuple[float, float]:
    """A noisy log-likelihood from several runs, and its standard error."""
    seeds = np.random.default_rng(seed).integers(2**62, size=REPEATS).tolist()
    return log_mean([likelihood(parameters, one) for one in seeds])


def best_starts(likelihood: Likelihood, search: Search) -> list[Array]:
    """The starts and the guess, where the likelihood is above zero, from the highest down."""
    starts = [*search.starts] if search.guess is None else [search.guess, *search.starts]
    with counted(likelihood, search.space, len(starts), lambda: search.seed) as log_likelihood:
        values = np.array([log_likelihood(start) for start in starts])
    refuse_impossible(search.space, values.max())
    return [starts[i] for i in np.argsort(-values, kind="stable") if values[i] > -math.inf]


def approach(likelihood: Likelihood, search: Search, start: Array) -> Array:
    """A point near the maximum of a noisy likelihood, whose seed is held fixed."""
    space = search.space
    with counted(likelihood, space, 60 * space.size, lambda: search.seed) as log_likelihood:
        scales = relative_scales(space, start) / 2
        return minimise_roughly(lambda free: -log_likelihood(free), start, scales).point
