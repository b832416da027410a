"""Training sequences with their true states: the examples in them, and a filter's errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.hybrid.fitted import COMPARED_ROWS, FittedFilter, guarded, leading
from signalbench.hybrid.model import PARTS, Corrections, Part
from signalbench.hybrid.noise import column_means, rounding_of
from signalbench.hybrid.rows import Rows
from signalbench.models.base import Model
from signalbench.models.problem import Problem

MOST_EXAMPLES, FEWEST_JUDGED_ROWS = 50_000, 100
NOISE_ENTRIES = 2**22  # of the covariances by which a noise is chosen


class Pairs(NamedTuple):
    """What one part of a model was given in each training row, and what came of it."""

    states: Array
    row: batch.Row  # with only the inputs that the model takes
    outcomes: Array  # the next states, or the observations
    inputs: Array  # all of them


@dataclass(frozen=True)
class Supervised:
    model: Model | None  # None if the problems are those of a blank one
    problems: Sequence[Problem]
    states: Array  # of all the sequences, end to end; NaN where unknown
    seed: int

    @property
    def blank(self) -> bool:
        return self.model is None

    @cached_property
    def uncorrected(self) -> Corrections:
        if not np.isfinite(self.states).any(axis=0).all():
            raise InputError("a column of the states has no value in the training rows")
        return Corrections.none(self.problems, self.states)

    @cached_property
    def rows(self) -> Rows:
        return Rows([*map(self.uncorrected.features.filled, leading(self.problems, MOST_EXAMPLES))])

    @cached_property
    def rounding(self) -> Array:
        return rounding_of(self.states)

    @cached_property
    def first_states(self) -> Array:
        return self.states[np.cumsum([0, *(problem.steps for problem in self.problems[:-1])])]

    @cached_property
    def given_noise(self) -> dict[Part, Array]:
        """The model's covariances, for as many of each part's first pairs as fit."""
        found = {}
        for part in PARTS:
            given = getattr(self.rows, part)
            few = self.pairs(part, NOISE_ENTRIES // given.size**2)
            found[part] = given.covariance(few.states, few.row)
        return found

    def pairs(self, part: Part, most: int = MOST_EXAMPLES) -> Pairs:
        rows = self.rows
        x, outcomes = self.states[: len(rows)], rows.y
        if part == "transition":
            x, outcomes = rows.previous(x, np.nan), x
        t = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(outcomes).any(axis=1))[:most]
        return Pairs(x[t], rows[t], outcomes[t], rows.inputs[t])

    def runs(self, candidate: FittedFilter, rows: int) -> list[FilterResult]:
        """On the first so many rows."""
        problems = enumerate(leading(self.problems, rows))
        return [candidate.run(problem, self.seed + number) for number, problem in problems]

    def errors(
        self, runs: Sequence[FilterResult], smoothed: bool = False, truth: Array | None = None
    ) -> tuple[Array, Array]:
        """Their squared errors on the first rows or on `truth`, and the variances they claim."""
        beliefs: Sequence[Any] = [run.smooth() for run in runs] if smoothed else runs
        means = np.vstack([belief.mean for belief in beliefs])
        errors = means - (self.states if truth is None else truth)[: len(means)]
        variances = np.vstack([belief.variance for belief in beliefs]) + self.rounding**2
        return wrapped(errors, self.rows.state_periods) ** 2, variances

    def loss(self, candidate: FittedFilter) -> float:
        """The logarithm of the filter's squared error, averaged over the components."""
        squares, _ = self.errors(self.runs(candidate, COMPARED_ROWS))
        return float(np.log(column_means(squares) + self.rounding**2).mean())

    def fails(self, candidate: FittedFilter) -> bool:
        """Whether it does plainly worse than the states' mean, on enough rows to tell."""
        spread = self.uncorrected.transition.usual.covariance.diagonal()
        if len(self.states) < FEWEST_JUDGED_ROWS or not (spread > self.rounding**2).all():
            return False
        return bool(guarded(lambda: self.loss(candidate)) > np.log(2 * spread).mean())
