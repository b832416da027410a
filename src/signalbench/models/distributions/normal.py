"""The Gaussian distribution, its limit without noise, and its form on the circle."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import sympy
from sympy import Expr, Piecewise, log, sqrt

from signalbench.errors import InputError
from signalbench.models.distributions.angles import TURN, Wrapped
from signalbench.models.distributions.arguments import Requirement, components, expressions
from signalbench.models.distributions.base import Distribution, Seen, Support, if_seen, log_of
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.distributions.univariate import Univariate
from signalbench.models.nodes import Named, named

LOG_TWO_PI = sympy.Float(math.log(2 * math.pi))
# A Cholesky pivot below this share of its variance is rounding error in a singular covariance.
SINGULAR = 1e-13


class Normal(Univariate):
    """Gaussian.

    Parameters
    ----------
    mean : a value, or one for each component
    variance : of each independent component; it may be zero
    covariance : in place of `variance`, a full matrix, which may be singular

    >>> import signalbench as sb
    >>> sb.Normal([0, 1], variance=2).variance
    [2, 2]
    """

    rules: ClassVar = {"variance": "zero or more"}
    normals = 1
    guards_itself = True

    def __init__(self, mean: Any, variance: Any = None, covariance: Any = None) -> None:
        if (variance is None) == (covariance is None):
            raise InputError("Normal takes either variance= or covariance=")
        self._matrix = None
        if covariance is None:
            super().__init__(mean=mean, variance=variance)
            return
        matrix = np.atleast_2d(expressions("covariance", covariance))
        if matrix.shape != (len(matrix), len(matrix)):
            raise InputError(f"covariance must be a square matrix, not of shape {matrix.shape}")
        means = components(mean=mean, covariance=matrix.diagonal())["mean"]
        if len(means) != len(matrix):
            raise InputError(f"mean has {len(means)} components, but covariance is 1 by 1")
        super().__init__(mean=means, variance=matrix.diagonal())
        need = Requirement("covariance", list(matrix.flat), "symmetric and positive semi-definite")
        need.refuse_bad_numbers(self.name)
        self.requirements[1] = need
        if any(i != j and not _is_zero(entry) for (i, j), entry in np.ndenumerate(matrix)):
            self._matrix = matrix

    @property
    def definition(self) -> dict[str, Any]:
        if self.requirements[1].argument == "variance":
            return super().definition
        matrix = np.reshape(np.array(self.requirements[1].entries, object), (self.size, -1))
        return {"mean": self.arguments["mean"], "covariance": matrix.tolist()}

    @property
    def independent(self) -> bool:
        return self._matrix is None

    @property
    def coordinate(self) -> Literal["identity"] | None:
        return None if self.is_compound else "identity"

    @property
    def gaussian(self) -> Distribution | None:
        return self if self.coordinate else None

    @cached_property
    def covariance(self) -> sympy.Matrix:
        return super().covariance if self._matrix is None else sympy.Matrix(self._matrix)

    @property
    def _has_formula_for_density(self) -> bool:
        return not any(map(_is_zero, self.variance))

    def moments(self, mean: Expr, variance: Expr) -> tuple[Expr, Expr]:
        return mean, variance

    def sample(self, random: Randomness, mean: Expr, variance: Expr) -> Expr:
        return mean + sqrt(variance) * random.normal()

    def log_pdf(self, value: Expr, mean: Expr, variance: Expr) -> Expr:
        return normal_log_pdf(value, mean, variance)

    def draw_with(self, random: Randomness) -> list[Expr]:
        if self._matrix is None:
            return super().draw_with(random)
        noise = [random.normal() for _ in range(self.size)]
        return [
            sympy.Add(mean, *(entry * noise[j] for j, entry in row.items()))
            for mean, row in zip(self.mean, self._cholesky(None), strict=True)
        ]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr | None:
        if self._matrix is None:
            return super().log_density_at(value, seen)
        white: list[Expr] = []
        terms = []
        for i, row in enumerate(self._cholesky(seen)):
            explained = sympy.Add(*(entry * white[j] for j, entry in row.items() if j < i))
            white.append(Named(if_seen((value[i] - self.mean[i] - explained) / row[i], seen, i)))
            terms.append(if_seen(-(LOG_TWO_PI + white[i] ** 2) / 2 - log(row[i]), seen, i))
        return sympy.Add(*terms)

    def _cholesky(self, seen: Seen) -> list[dict[int, Expr]]:
        """The lower factor's rows, by column. A singular or unseen component's column is zero."""
        assert self._matrix is not None
        variances = Requirement("variance", self.variance, "zero or more").checked(self.name)
        rows: list[dict[int, Expr]] = [{} for _ in range(self.size)]
        for j, pivot in enumerate(rows):
            for i, row in enumerate(rows[j:], j):
                products = (row[k] * pivot[k] for k in pivot if k < j and k in row)
                rest = named(self._matrix[i, j] - sympy.Add(*products))
                if i == j:
                    singular = Named(rest) <= SINGULAR * variances[j]
                    root = Piecewise((0, singular), (sqrt(Named(rest)), True))
                    row[j] = Named(if_seen(root, seen, j))
                elif not _is_zero(rest):
                    row[j] = Named(Piecewise((rest / pivot[j], pivot[j] > 0), (0, True)))
        return rows


class Exactly(Univariate):
    """Values without noise: a known start, or a state that `step.draw` has made.

    Parameters
    ----------
    values : a value, or one for each component

    >>> import signalbench as sb
    >>> sb.Exactly([762, 1]).variance
    [0, 0]
    """

    def __init__(self, values: Any) -> None:
        super().__init__(values=values)

    @property
    def coordinate(self) -> Literal["identity"] | None:
        return None if self.is_compound else "identity"

    @property
    def gaussian(self) -> Distribution | None:
        return Normal(self.mean, 0) if self.coordinate else None

    @property
    def noise_count(self) -> int:
        return self.size if self.is_normal else 0  # as for the Normal that it is

    @property
    def _has_formula_for_density(self) -> bool:
        return self.discrete

    def bounds(self, values: Expr) -> Support:
        return Support(values, values, discrete=bool(values.is_Number and float(values) % 1 == 0))

    def moments(self, values: Expr) -> tuple[Expr, int]:
        return values, 0

    def sample(self, random: Randomness, values: Expr) -> Expr:
        return values

    def log_pdf(self, value: Expr, values: Expr) -> int:
        return 0


class WrappedNormal(Wrapped):
    """A Gaussian angle, in radians from -pi to pi.

    Parameters
    ----------
    mean, variance : before wrapping; a value, or one for each component

    >>> import signalbench as sb
    >>> sb.WrappedNormal(3, 0.1).periods
    [6.283185307179586]
    """

    def __init__(self, mean: Any, variance: Any) -> None:
        unwrapped = Normal(mean, variance)
        super().__init__(unwrapped, [TURN] * unwrapped.size)

    @property
    def definition(self) -> dict[str, Any]:
        return self.unwrapped.definition


def normal_log_pdf(value: Expr, mean: Expr, variance: Expr) -> Expr:
    return -(LOG_TWO_PI + log_of(variance) + (value - mean) ** 2 / variance) / 2


def _is_zero(entry: Expr) -> bool:
    return bool(entry.is_Number and entry.is_zero)
