"""The likelihood of independent series, of a parameter vector or of a space's free numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.errors import InputError, MachineError
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.diffuse import DiffuseStart, first_scored
from signalbench.parameters.stiffness import stiffness_of

# From a parameter vector and a seed, the logarithm of the likelihood or of an unbiased estimate of
# it. Several threads may call it at once.
Likelihood = Callable[[Array, int], float]


class Scored(Protocol):
    log_densities: Array  # of each row, given those before it


Run = Callable[[Problem, int, Array | None], Scored]  # with a seed, and a diffuse start


def at_parameters(problems: Sequence[Problem], parameters: Array) -> list[Problem]:
    """With one parameter vector for all, or one for each."""
    each = np.broadcast_to(parameters, (len(problems), parameters.shape[-1]))
    return [replace(one, parameters=own.copy()) for one, own in zip(problems, each, strict=True)]


def log_mean(logs: Sequence[float]) -> tuple[float, float]:
    """The logarithm of the mean of some estimates of a likelihood, and its standard error."""
    top = max(logs)
    if top == -math.inf:
        return top, 0.0
    ratios = np.exp(np.subtract(logs, top))
    error = ratios.std(ddof=1) / ratios.mean() / math.sqrt(len(logs))
    return top + math.log(ratios.mean()), float(error)


class SeriesLikelihood(ABC):
    """A sum over series. Where each has its own parameters, only those that moved are run again."""

    has_gradient = False
    refusal = ""  # why the filter last could not run

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems, self._all = problems, np.arange(len(problems))
        self._last: dict[bool, tuple[int, Array, Array, Array]] = {}

    @abstractmethod
    def terms(
        self, parameters: Array, series: np.ndarray, seed: int, slopes: Array | None
    ) -> Array:
        """The log-likelihoods of those series. Their gradients are added to any `slopes`.

        Both `parameters` and `slopes` have one row for each of all the series, or one in all.
        """

    def __call__(self, parameters: Array, seed: int = 0) -> float:
        if parameters.ndim == 1:
            return float(self.terms(parameters[None], self._all, seed, None).sum())
        return self._apart(parameters, seed, False)[0]

    def gradient(self, parameters: Array) -> tuple[float, Array]:
        """The value, and its slopes in the shape of the parameters."""
        if parameters.ndim == 2:
            return self._apart(parameters, 0, True)
        slopes = np.zeros((1, len(parameters)))
        return float(self.terms(parameters[None], self._all, 0, slopes).sum()), slopes[0]

    def _apart(self, parameters: Array, seed: int, gradient: bool) -> tuple[float, Array]:
        moved, values, slopes = self._all, np.empty(len(parameters)), np.empty(parameters.shape)
        if (last := self._last.get(gradient)) and last[0] == seed:
            moved = np.flatnonzero((parameters != last[1]).any(axis=1))
            values, slopes = last[2].copy(), last[3].copy()
        slopes[moved] = 0
        values[moved] = self.terms(parameters, moved, seed, slopes if gradient else None)
        self._last[gradient] = seed, parameters, values, slopes
        return float(values.sum()), slopes


class FilterLikelihood(SeriesLikelihood):
    """That of any filter; minus infinity where it cannot run.

    From a `diffuse` start it is conditional on the first observed rows, one for each state.
    """

    def __init__(self, problems: Sequence[Problem], run: Run, diffuse: bool = False) -> None:
        super().__init__(problems)
        self._run, self._start = run, DiffuseStart(problems) if diffuse else None
        self._first = [first_scored(problem, diffuse) for problem in problems]

    def terms(
        self, parameters: Array, series: np.ndarray, seed: int, slopes: Array | None
    ) -> Array:
        values = np.full(len(series), -math.inf)
        try:
            for place, number in enumerate(series.tolist()):
                own = parameters[number % len(parameters)]
                trial = replace(self.problems[number], parameters=own)
                run = self._run(trial, seed + number, self._start(own) if self._start else None)
                values[place] = run.log_densities[self._first[number] :].sum()
        except MachineError:
            raise
        except InputError as error:
            self.refusal = str(error)
        return values


class Surface:
    """A likelihood as a function of a space's free numbers. Where it has none, minus infinity."""

    def __init__(self, likelihood: Likelihood, space: ParameterSpace, seed: int = 0) -> None:
        self.likelihood, self.space, self.seed = likelihood, space, seed
        self._bar: Any = None
        self.highest = -math.inf  # of the values that it has given
        self.stiffness = stiffness_of(likelihood, space)

    def __call__(self, free: Array, seed: int | None = None) -> float:
        if self._bar is not None:
            self._bar.update()
        parameters = self.space.allowed(free)
        if parameters is None or not self._affords(parameters):
            return -math.inf
        return self._noted(self.likelihood(parameters, self.seed if seed is None else seed))

    @property
    def gradient(self) -> Callable[[Array], tuple[float, Array]] | None:
        return self._gradient if getattr(self.likelihood, "has_gradient", False) else None

    def afresh(self, random: np.random.Generator) -> Callable[[Array], float]:
        """With a new seed for every call."""
        return lambda free: self(free, int(random.integers(2**62)))

    @contextmanager
    def watched(self, task: str) -> Iterator[None]:
        """Count the calls in a progress line, since nobody knows how many a search will need."""
        with progress(f"{task} {self.space.symbolic.name}") as bar, np.errstate(all="ignore"):
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def _noted(self, value: float) -> float:
        value = value if math.isfinite(value) else -math.inf
        self.highest = max(self.highest, value)
        return value

    def _affords(self, parameters: Array) -> bool:
        return self.stiffness is None or self.stiffness.allows(parameters)

    def _gradient(self, free: Array) -> tuple[float, Array]:
        if self._bar is not None:
            self._bar.update()
        coordinates = self.space.coordinates(free)
        parameters = self.space.allowed_at(coordinates)
        if parameters is None or not self._affords(parameters):
            return -math.inf, free * math.nan
        value, slopes = self.likelihood.gradient(parameters)  # type: ignore[attr-defined]
        return self._noted(value), self.space.slopes(coordinates, slopes)
