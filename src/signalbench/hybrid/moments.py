"""A model's means and variances on many rows at once, without compiling it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from sympy import Expr

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.filters.angles import wrapped
from signalbench.hybrid.repairs import Part
from signalbench.models.interpreter import on_arrays, python_function
from signalbench.models.nodes import DT, INDEX
from signalbench.models.problem import Problem


def rows_of(problems: Sequence[Problem]) -> batch.Row:
    """Every row of the sequences, end to end."""
    each = [batch.row(problem, np.arange(problem.steps)) for problem in problems]
    inputs, index, dt = (np.concatenate([row[k] for row in each]) for k in (1, 2, 3))
    return batch.Row(problems[0].parameters, inputs, index, dt)


class PartResiduals:
    """Of one part of a model, given the state in every row. Arrays are (rows, size), with NaN."""

    def __init__(self, problems: Sequence[Problem], part: Part, states: Array) -> None:
        self.symbolic = max((one.symbolic for one in problems), key=lambda one: one.uses_dt)
        self.row, self.distribution = rows_of(problems), getattr(self.symbolic, part)
        self.states, self.outcomes = states, np.vstack([one.y for one in problems])
        if part == "transition":
            self.outcomes = states
            self.states = np.where(self.row.index[:, None] > 1, np.roll(states, 1, axis=0), np.nan)

    @cached_property
    def values(self) -> Array:
        errors = self.outcomes - self._evaluated(self.distribution.mean)
        errors[np.isinf(errors) | np.isnan(self.states).any(axis=1, keepdims=True)] = np.nan
        return wrapped(errors, self.distribution.periods)

    @property
    def standardised(self) -> Array:
        with np.errstate(all="ignore"):
            errors = self.values / np.sqrt(self._evaluated(self.distribution.variance))
        return np.where(np.isfinite(errors), errors, np.nan)

    def covariances(self, rows: np.ndarray) -> Array:
        size = self.distribution.size
        return self._evaluated(self.distribution.covariance, rows).reshape(-1, size, size)

    def _evaluated(self, formulas: Iterable[Expr], rows: np.ndarray | slice = slice(None)) -> Array:
        symbolic, x = self.symbolic, self.states[rows]
        arguments = [symbolic.state, symbolic.parameters, symbolic.inputs, INDEX, DT]
        function = python_function(arguments, formulas, on_arrays(), symbolic.name)
        parameters, inputs, index, dt = self.row
        with np.errstate(all="ignore"):
            columns = function(x.T, parameters, inputs[rows].T, index[rows] * 1.0, dt[rows])
        return np.column_stack([np.broadcast_to(column, len(x)) for column in columns])
