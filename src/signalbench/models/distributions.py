"""The distributions that a model's methods return.

Each is declared once, in symbols: its moments, its log density, and a draw as a function of
standard normal noise. The simulator and every filter are derived from these. An argument is a
number, an expression, or a list with one entry per component; a single value serves them all.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import sympy
from sympy import Expr, Piecewise, Symbol, exp, log, loggamma, oo, sqrt

from signalbench.errors import InputError
from signalbench.models.formulas import PoissonQuantile, Program, symbols

LOG_TWO_PI = sympy.Float(np.log(2 * np.pi))
# A Cholesky pivot below this share of its variance is rounding error in a singular covariance.
SINGULAR = 1e-13


class Requirement(NamedTuple):
    """What the entries of one argument must satisfy."""

    argument: str
    entries: Sequence[Expr]
    rule: Literal["finite", "zero or more", "above zero", "symmetric and positive semi-definite"]


class Distribution(ABC):
    """A distribution over `size` components, independent unless a subclass says otherwise."""

    mean: list[Expr]
    variance: list[Expr]
    requirements: list[Requirement]
    noises_per_component: ClassVar[int] = 1

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def noise_count(self) -> int:
        """How many standard normal numbers one draw takes."""
        return self.size * self.noises_per_component

    @property
    def covariance(self) -> sympy.Matrix:
        return sympy.diag(*self.variance)

    @property
    def free_symbols(self) -> set[Symbol]:
        return {s for need in self.requirements for e in need.entries for s in e.free_symbols}

    def draw(self, noise: Sequence[Expr]) -> Program:
        """One result per component, from `noise_count` independent standard normals."""
        return Program([], [self._draw(i, *noise[i :: self.size]) for i in range(self.size)])

    def log_density(self, value: Sequence[Expr], seen: Sequence[Expr] | None = None) -> Program:
        """One result, constants included. A component whose `seen` is 0 is integrated out."""
        terms = [_if_seen(self._log_density(i, v), seen, i) for i, v in enumerate(value)]
        return Program([], [sympy.Add(*terms)])

    @abstractmethod
    def _draw(self, i: int, *noise: Expr) -> Expr: ...

    @abstractmethod
    def _log_density(self, i: int, value: Expr) -> Expr: ...


class Normal(Distribution):
    """Gaussian, with a `variance` per component or a full `covariance`, which may be singular."""

    def __init__(self, mean: Any, variance: Any = None, covariance: Any = None) -> None:
        if (variance is None) == (covariance is None):
            raise InputError("Normal takes either variance= or covariance=")
        if covariance is None:
            self.mean, self.variance = _components(mean=mean, variance=variance)
            self._covariance = sympy.diag(*self.variance)
            spread = Requirement("variance", self.variance, "zero or more")
        else:
            matrix = np.atleast_2d(expressions("covariance", covariance))
            if matrix.shape != (len(matrix), len(matrix)):
                raise InputError(f"covariance must be a square matrix, not of shape {matrix.shape}")
            self.mean, self.variance = _components(mean=mean, covariance=matrix.diagonal())
            if self.size != len(matrix):
                raise InputError(f"mean has {self.size} components, but covariance is 1 by 1")
            self._covariance = sympy.Matrix(matrix)
            spread = Requirement(
                "covariance", list(matrix.flat), "symmetric and positive semi-definite"
            )
        self.diagonal = all(e == 0 for e in self._covariance - sympy.diag(*self.variance))
        self.requirements = [Requirement("mean", self.mean, "finite"), spread]

    @property
    def covariance(self) -> sympy.Matrix:
        return self._covariance

    def draw(self, noise: Sequence[Expr]) -> Program:
        if self.diagonal:
            return super().draw(noise)
        definitions, factor = self._cholesky("root", None)
        return Program(definitions, list(sympy.Matrix(self.mean) + factor * sympy.Matrix(noise)))

    def log_density(self, value: Sequence[Expr], seen: Sequence[Expr] | None = None) -> Program:
        if self.diagonal:
            return super().log_density(value, seen)
        definitions, factor = self._cholesky("factor", seen)
        white, terms = symbols("white", self.size), []
        for i, z in enumerate(white):
            residual = value[i] - self.mean[i] - sum(factor[i, k] * white[k] for k in range(i))
            definitions.append((z, _if_seen(residual / factor[i, i], seen, i)))
            terms.append(_if_seen(-(LOG_TWO_PI + z**2) / 2 - log(factor[i, i]), seen, i))
        return Program(definitions, [sympy.Add(*terms)])

    def _draw(self, i: int, *noise: Expr) -> Expr:
        return self.mean[i] + sqrt(self.variance[i]) * noise[0]

    def _log_density(self, i: int, value: Expr) -> Expr:
        return _normal_log_density(value, self.mean[i], self.variance[i])

    def _cholesky(
        self, prefix: str, seen: Sequence[Expr] | None
    ) -> tuple[list[tuple[Symbol, Expr]], sympy.Matrix]:
        """The lower factor. A singular or unseen component has a column of zeros."""
        definitions, factor = [], sympy.zeros(self.size)
        for j in range(self.size):
            for i, entry in enumerate(symbols(f"{prefix}{j}_", self.size)[j:], j):
                rest = self._covariance[i, j] - sum(factor[i, k] * factor[j, k] for k in range(j))
                if i == j:
                    root = Piecewise((sqrt(rest), rest > SINGULAR * self.variance[j]), (0, True))
                    value = _if_seen(root, seen, j)
                else:
                    value = Piecewise((rest / factor[j, j], factor[j, j] > 0), (0, True))
                definitions.append((entry, value))
                factor[i, j] = entry
        return definitions, factor


class StudentT(Distribution):
    """location + scale * t. The variance is infinite up to 2 degrees of freedom."""

    noises_per_component = 2

    def __init__(self, location: Any, scale: Any, degrees_of_freedom: Any) -> None:
        self.mean, self.scale, self.degrees = _components(
            location=location, scale=scale, degrees_of_freedom=degrees_of_freedom
        )
        self.variance = [
            Piecewise((s**2 * nu / (nu - 2), nu > 2), (oo, True))
            for s, nu in zip(self.scale, self.degrees, strict=True)
        ]
        self.requirements = [
            Requirement("location", self.mean, "finite"),
            Requirement("scale", self.scale, "above zero"),
            Requirement("degrees_of_freedom", self.degrees, "above zero"),
        ]

    def _draw(self, i: int, *noise: Expr) -> Expr:
        # Bailey's (1994) polar method, with the angle and the radius of a pair of normals.
        nu, square = self.degrees[i], noise[0] ** 2 + noise[1] ** 2 + 1e-300
        return self.mean[i] + self.scale[i] * noise[0] * sqrt(nu * (exp(square / nu) - 1) / square)

    def _log_density(self, i: int, value: Expr) -> Expr:
        nu, z = self.degrees[i], (value - self.mean[i]) / self.scale[i]
        constant = loggamma((nu + 1) / 2) - loggamma(nu / 2) - log(nu * np.pi) / 2
        return constant - log(self.scale[i]) - (nu + 1) / 2 * log(1 + z**2 / nu)


class LogNormal(Distribution):
    """A positive value whose logarithm is Gaussian, with the given mean and variance."""

    def __init__(self, mean_of_log: Any, variance_of_log: Any) -> None:
        self.mean_of_log, self.variance_of_log = _components(
            mean_of_log=mean_of_log, variance_of_log=variance_of_log
        )
        pairs = list(zip(self.mean_of_log, self.variance_of_log, strict=True))
        self.mean = [exp(m + v / 2) for m, v in pairs]
        self.variance = [(exp(v) - 1) * exp(2 * m + v) for m, v in pairs]
        self.requirements = [
            Requirement("mean_of_log", self.mean_of_log, "finite"),
            Requirement("variance_of_log", self.variance_of_log, "zero or more"),
        ]

    def _draw(self, i: int, *noise: Expr) -> Expr:
        return exp(self.mean_of_log[i] + sqrt(self.variance_of_log[i]) * noise[0])

    def _log_density(self, i: int, value: Expr) -> Expr:
        inside = _normal_log_density(log(value), self.mean_of_log[i], self.variance_of_log[i])
        return Piecewise((inside - log(value), value > 0), (-oo, True))


class Poisson(Distribution):
    """Counts with the given mean. For observations only."""

    def __init__(self, rate: Any) -> None:
        (self.mean,) = _components(rate=rate)
        self.variance = self.mean
        self.requirements = [Requirement("rate", self.mean, "zero or more")]

    def _draw(self, i: int, *noise: Expr) -> Expr:
        return PoissonQuantile(self.mean[i], noise[0])

    def _log_density(self, i: int, value: Expr) -> Expr:
        rate = self.mean[i]
        # A count of zero has its own branch, so that a rate of zero gives no 0 * log(0).
        counted = value * _log(rate) - rate - loggamma(value + 1)
        return Piecewise((counted, value > 0), (-rate, rate >= 0), (-oo, True))


def expressions(argument: str, value: Any) -> np.ndarray:
    """An array of SymPy expressions. Strict, because SymPy would run a string as code."""
    array = np.array(value, dtype=object)
    for position, entry in np.ndenumerate(array):
        try:
            expression = sympy.sympify(entry, strict=True)
        except sympy.SympifyError:
            expression = None
        if not isinstance(expression, Expr) or expression.is_Matrix:
            raise InputError(f"{argument} must hold numbers or SymPy expressions, not {entry!r}")
        array[position] = expression
    return array


def _components(**arguments: Any) -> list[list[Expr]]:
    """Each argument as a list, all of one length."""
    lists = {}
    for name, value in arguments.items():
        array = expressions(name, value)
        if array.size == 0 or array.size != max(array.shape, default=1):
            hint = "; give a matrix as covariance=" if name == "variance" else ""
            raise InputError(f"{name} must be a value or a list, not of shape {array.shape}{hint}")
        lists[name] = list(array.flat)
    size = max(map(len, lists.values()))
    if any(len(entries) not in (1, size) for entries in lists.values()):
        sizes = " and ".join(f"{name} has {len(entries)}" for name, entries in lists.items())
        raise InputError(f"the numbers of components differ: {sizes}")
    return [entries * (size // len(entries)) for entries in lists.values()]


def _if_seen(term: Expr, seen: Sequence[Expr] | None, i: int) -> Expr:
    return term if seen is None else Piecewise((term, seen[i] > 0), (0, True))


def _log(value: Expr) -> Expr:
    """The logarithm, with log(a * exp(b)) as log(a) + b: faster, and it cannot overflow."""
    factors = sympy.Mul.make_args(value)
    others = sympy.Mul(*(f for f in factors if not isinstance(f, exp)))
    return log(others) + sum(f.args[0] for f in factors if isinstance(f, exp))


def _normal_log_density(value: Expr, mean: Expr, variance: Expr) -> Expr:
    if variance.is_zero:
        return sympy.nan  # a point mass has no density
    return -(LOG_TWO_PI + _log(variance) + (value - mean) ** 2 / variance) / 2
