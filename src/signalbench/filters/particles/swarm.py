"""A bootstrap filter whose particles each have parameters of their own, for iterated filtering."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.filters.particles.kernel import Filter, library, measure
from signalbench.filters.particles.likelihood import check_settings
from signalbench.models.problem import Problem


class Swarm:
    """It is stepped a row at a time, so that the caller can perturb the parameters between rows.

    `varying` are places in the parameter vector, and `values` are (len(varying), particles). A
    particle under whose values the model is undefined gets no weight.
    """

    def __init__(self, problem: Problem, particles: int, varying: Iterable[int], seed: int) -> None:
        check_settings(problem, particles, seed)
        places = tuple(map(int, varying))
        build = library(problem.symbolic, "swarm", places)
        self._kernel = Filter(problem, particles, build=build)
        self._values = self._kernel.vary(len(places))
        self._random, self._rows_left = np.random.default_rng(seed), 0

    def begin(self, values: Array) -> None:
        """Draw x_0. Each pass over the series has fresh random numbers."""
        self._take(values)
        self._kernel.start(self._kernel.problem.parameters, int(self._random.integers(2**63)))
        self._rows_left = self._kernel.problem.steps

    def step(self, values: Array) -> tuple[NDArray[np.int32], float]:
        """Move, weight and resample. Returns each particle's ancestor and the row's log density."""
        if not self._rows_left:
            raise IndexError("no row is left; call begin")
        self._rows_left -= 1
        self._take(values)
        log_density = measure(self._kernel.library.step_and_resample, self._kernel.address)
        return self._kernel.ancestors[: self._kernel.particles].copy(), log_density

    def _take(self, values: Array) -> None:
        count = self._kernel.particles
        self._values[:, :count] = values
        self._values[:, count:] = self._values[:, :1]  # the padding has no weight, but is computed
