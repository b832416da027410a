"""A learned filter: the corrections, and the filter that was chosen to run them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.filters.particles.likelihood import objection
from signalbench.filters.result import FilterResult
from signalbench.hybrid.gaussian import CorrectedRun
from signalbench.hybrid.model import PARTS, Corrections
from signalbench.hybrid.particles import particle_run
from signalbench.models.formulas import depends
from signalbench.models.problem import Problem

MOST_PARTICLE_STATES = 6  # with more, a bootstrap filter seldom beats a Gaussian one
MOST_PARTICLE_TERMS = 700  # of the corrections; more would take minutes to compile
HEAVY_TAILS = 4.0  # a kurtosis of the errors that shows the tangent to be failing
COMPARED_ROWS = 3000  # on which filters are compared
CLEAR_GAIN = 0.02  # in the loss, by which a filter must beat an earlier one: 2% of a squared error


@dataclass(frozen=True)
class FittedFilter:
    corrections: Corrections
    inflation: float = 1.0  # of the Gaussian filter
    particles: int = 0  # none for the Gaussian filter
    blank: bool = False  # whether it corrects `Blank`, and not the given model
    parameters: Array | None = None  # for particles, the given model's if they were refitted
    failed: bool = False  # whether it lost the signal in the training rows
    smoothed_scale: float = 1.0  # a factor on the Gaussian smoother's covariance

    def run(self, problem: Problem, seed: int = 0) -> FilterResult:
        if not self.particles:
            return self.gaussian_run(problem)
        problem = self.corrections.features.filled(problem)
        if self.parameters is not None:
            problem = replace(problem, parameters=np.array(self.parameters, float))
        return particle_run(problem, self.corrections, self.particles, seed)

    def gaussian_run(self, problem: Problem) -> CorrectedRun:
        problem = self.corrections.features.filled(problem)
        return CorrectedRun(problem, self.corrections, self.inflation, self.smoothed_scale)

    def diagnostics(self) -> dict[str, Any]:
        return {
            "filter": "particle" if self.particles else "gaussian",
            "physics": not self.blank,
            "refitted_parameters": self.parameters is not None,
            **{f"{part}_correction": self.corrections[part].describe() for part in PARTS},
        }


def with_particles(
    corrections: Corrections, count: int | None, blank: bool = False
) -> FittedFilter:
    """By default there are fewer where units make each particle dear."""
    dear = any(corrections[part].units for part in PARTS)
    return FittedFilter(corrections, particles=count or (2000 if dear else 10_000), blank=blank)


def guarded(loss: Callable[[], float]) -> float:
    """The loss, or infinity for a filter that cannot run."""
    try:
        with np.errstate(all="ignore"):
            value = loss()
    except MachineError:
        raise
    except InputError:
        return np.inf
    return value if np.isfinite(value) else np.inf


def best_of(
    candidates: Iterable[FittedFilter], loss: Callable[[FittedFilter], float]
) -> FittedFilter:
    """The first, unless a later one is clearly better."""
    best, *others = candidates
    lowest = guarded(lambda: loss(best)) if others else 0
    for other in others:
        if (own := guarded(lambda other=other: loss(other))) < lowest - CLEAR_GAIN:  # type: ignore[misc]
            best, lowest = other, own
    return best


def can_use_particles(problem: Problem, corrections: Corrections) -> bool:
    symbolic = problem.symbolic
    if corrections.observation.changes_nothing and objection(symbolic, problem.parameters):
        return False
    terms = (int(np.count_nonzero(corrections[part].weights)) for part in PARTS)
    return symbolic.state_size <= MOST_PARTICLE_STATES and sum(terms) <= MOST_PARTICLE_TERMS


def is_gaussian(problem: Problem, corrections: Corrections) -> bool:
    """Whether both noises are Gaussian, and that of the observation tells nothing of the state."""
    symbolic, sensor = problem.symbolic, corrections.observation
    if sensor.noise_slopes.any():
        return False
    if symbolic.has_matrices:
        return True
    given = [getattr(symbolic, part) for part in PARTS if corrections[part].changes_nothing]
    if not all(getattr(one, "unwrapped", one).is_normal for one in given):
        return False
    return not (sensor.scale.any() and depends(symbolic.observation.variance, symbolic.state))


def leading(problems: Sequence[Problem], rows: int) -> list[Problem]:
    """The first so many rows of all the sequences together."""
    kept = []
    for problem in problems:
        if rows > 0:
            parts: dict[str, Array] = {k: getattr(problem, k)[:rows] for k in ("y", "inputs", "dt")}
            kept.append(replace(problem, **parts))  # type: ignore[arg-type]
        rows -= problem.steps
    return kept
