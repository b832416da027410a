"""A model's functions on many states at once, each perhaps with its own parameters and row.

Arrays go in and come out. Each function is compiled when it is first called; a model given by
matrices needs no compiler.

>>> import numpy as np
>>> import signalbench as sb
>>> from signalbench.models.problem import prepare
>>> problem = prepare(sb.NoisyAR1(phi=0.5), [1.0, 2.0])
>>> functions(problem.symbolic).transition.mean(np.array([[2.0], [4.0]]), row(problem, 0)).tolist()
[[1.0], [2.0]]
"""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from signalbench.backends.c import build
from signalbench.backends.c.scalar import ScalarPrinter
from signalbench.backends.c.series import STREAM_WORDS, address
from signalbench.backends.c.vectorised import VectorPrinter
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.distributions import Distribution
from signalbench.models.formulas import as_formulas, is_random, jacobian, symbols
from signalbench.models.linear import COVARIANCES, cholesky
from signalbench.models.nodes import free_symbols
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, PARTS, Part, SymbolicModel


class Row(NamedTuple):
    """What is known beside the state. Each is for all members, or has a first axis of members."""

    parameters: Array  # (parameters,)
    inputs: Array  # (inputs,)
    index: Any  # t, which is 1 for the first observation
    dt: Any


def row(problem: Problem, t: Any, parameters: Array | None = None) -> Row:
    """Row `t` of the series, counted from 0. An array of them gives each member its own."""
    parameters = problem.parameters if parameters is None else parameters
    return Row(parameters, problem.inputs[t], t + 1, problem.dt[t])


class Conditional(ABC):
    """One of a model's distributions, given states `x` of shape (members, states)."""

    size: int

    @abstractmethod
    def mean(self, x: Array, row: Row) -> Array:
        """(members, size)"""

    @abstractmethod
    def variance(self, x: Array, row: Row) -> Array:
        """(members, size)"""

    @abstractmethod
    def covariance(self, x: Array, row: Row) -> Array:
        """(members, size, size)"""

    @abstractmethod
    def jacobian(self, x: Array, row: Row) -> Array:
        """Of the mean: (members, size, states)."""

    @abstractmethod
    def draw(self, x: Array, row: Row, random: np.random.Generator) -> Array:
        """(members, size)"""

    @abstractmethod
    def log_density(self, value: ArrayLike, x: Array, row: Row) -> Array:
        """(members,), of a value of shape (size,) or (members, size), in which NaN is unseen."""


class Functions(NamedTuple):
    initial: Conditional  # of its `x`, only the number of rows counts
    transition: Conditional
    observation: Conditional


@cache
def functions(symbolic: SymbolicModel) -> Functions:
    kind = _Matrices if symbolic.has_matrices else _Formulas
    return Functions(*(kind(symbolic, part) for part in PARTS))


class Censoring(NamedTuple):
    whole: Conditional  # the observation before it is clipped
    limits: "Kernel"  # each reading's lower one, and then each one's upper


@cache
def censoring(symbolic: SymbolicModel) -> Censoring | None:
    if symbolic.linear_gaussian or not (sensor := symbolic.observation).is_censored:
        return None
    whole = _Formulas(symbolic, "observation", sensor.uncensored)
    return Censoring(whole, Kernel(symbolic, sensor.limits))


class _Formulas(Conditional):
    def __init__(self, symbolic: SymbolicModel, part: Part, own: Distribution | None = None):
        self.symbolic, self.part = symbolic, part
        self.distribution: Distribution = own or getattr(symbolic, part)
        self.size = self.distribution.size

    def mean(self, x: Array, row: Row) -> Array:
        return self._mean(x, row)

    def variance(self, x: Array, row: Row) -> Array:
        return self._variance(x, row)

    def covariance(self, x: Array, row: Row) -> Array:
        if self.distribution.diagonal:
            return self.variance(x, row)[:, :, None] * np.eye(self.size)
        return self._covariance(x, row).reshape(len(x), self.size, self.size)

    def jacobian(self, x: Array, row: Row) -> Array:
        return self._jacobian(x, row).reshape(len(x), self.size, self.symbolic.state_size)

    def draw(self, x: Array, row: Row, random: np.random.Generator) -> Array:
        noise = random.standard_normal((len(x), self.distribution.noise_count))
        return self._draw(x, row, noise, random=random)

    def log_density(self, value: ArrayLike, x: Array, row: Row) -> Array:
        return self._log_density(x, row, value, ~np.isnan(value))[:, 0]

    @cached_property
    def _mean(self) -> "Kernel":
        return Kernel(self.symbolic, self._having("moments").mean)

    @cached_property
    def _variance(self) -> "Kernel":
        return Kernel(self.symbolic, self._having("moments").variance)

    @cached_property
    def _covariance(self) -> "Kernel":
        return Kernel(self.symbolic, self._having("moments").covariance, vectorised=False)

    @cached_property
    def _jacobian(self) -> "Kernel":
        slopes = jacobian(self._having("moments").mean, self.symbolic.state)
        return Kernel(self.symbolic, slopes, vectorised=False)

    @cached_property
    def _draw(self) -> "Kernel":
        noise = symbols("noise", self.distribution.noise_count)
        return Kernel(self.symbolic, self.distribution.draw(noise), noise)

    @cached_property
    def _log_density(self) -> "Kernel":
        value, seen = symbols("value", self.size), symbols("seen", self.size)
        return Kernel(self.symbolic, self._having("density").log_density(value, seen), value, seen)

    def _having(self, need: Any) -> Distribution:
        if reason := self.symbolic.lacks(self.part, need):
            raise InputError(reason)
        return self.distribution


class Kernel:
    """Any formulas of a model, compiled. Each of the `further` groups of symbols is an argument."""

    def __init__(
        self,
        symbolic: SymbolicModel,
        program: Iterable[Expr],
        *further: tuple[Any, ...],
        vectorised: bool = True,
    ) -> None:
        results = as_formulas(program)
        groups = [symbolic.state, symbolic.parameters, symbolic.inputs, [INDEX], [DT], *further]
        used = free_symbols(results)
        sources = {
            s: (g, i) for g, own in enumerate(groups) for i, s in enumerate(own) if s in used
        }
        self._widths = {g: len(groups[g]) for g, _ in sources.values()}
        self._groups, self._results, self._random = len(groups), len(results), is_random(results)
        printer = VectorPrinter if vectorised else ScalarPrinter
        places = {symbol: f"x[{i}]" for i, symbol in enumerate(sources)}
        table = "".join(f"{{{group}, {column}}}, " for group, column in sources.values())
        heading = "static void formula(UNUSED const Value *x, UNUSED uint64_t *stream, Value *out)"
        self.header = "\n".join(
            [
                '#include "samplers.h"' if self._random else "",
                f"#define VECTORISED {vectorised:d}",
                f"#define ARGUMENTS {len(sources)}",
                f"#define RESULTS {len(results)}",
                f"typedef {'vdouble' if vectorised else 'double'} Value;",
                f"static const int sources[][2] = {{{table}{{0, 0}}}};",
                printer(symbolic.name, places).function(heading, results),
            ]
        )

    @cached_property
    def _evaluate(self) -> Any:
        """With its types declared, since `invoke` would add a third to a small call."""
        function = build.load(Path(__file__).with_name("batch.c"), self.header).evaluate
        function.restype, function.argtypes = None, [ctypes.c_int64, *[ctypes.c_void_p] * 3]
        return function

    def __call__(
        self, x: Array, row: Row, *further: ArrayLike, random: np.random.Generator | None = None
    ) -> Array:
        """(members, results)"""
        given, members = (x, *row, *further), len(x)
        tables, kept = (ctypes.c_int64 * (2 * self._groups))(), []
        for group, width in self._widths.items():
            kept.append(array := np.ascontiguousarray(given[group], float))
            if array.size not in (width, members * width):
                raise ValueError(f"{members} members need {width} values, not {array.shape}")
            tables[2 * group] = address(array)
            tables[2 * group + 1] = 0 if array.size == width else width
        stream = None
        if self._random:
            assert random is not None
            stream = random.bit_generator.random_raw(STREAM_WORDS).ctypes
        results = np.empty((members, self._results))
        self._evaluate(members, tables, stream, address(results))
        return results


class _Matrices(Conditional):
    """mean = slope x + gain u + offset, with a fixed covariance."""

    def __init__(self, symbolic: SymbolicModel, part: Part) -> None:
        self.symbolic, self.part = symbolic, part
        self.size = symbolic.observation_size if part == "observation" else symbolic.state_size
        self._factored: tuple[Array, Array] = np.empty(0), np.empty(0)

    def mean(self, x: Array, row: Row) -> Array:
        if self.part == "initial":
            return np.broadcast_to(self._field("initial_mean", row), (len(x), self.size)).copy()
        mean = _product(self._field(f"{self.part}_matrix", row), x)
        gain = "input_matrix" if self.part == "transition" else "feedthrough_matrix"
        if gain in self.symbolic.slots:
            mean += _product(self._field(gain, row), np.atleast_2d(row.inputs))
        return mean

    def variance(self, x: Array, row: Row) -> Array:
        return self.covariance(x, row).diagonal(axis1=1, axis2=2).copy()

    def covariance(self, x: Array, row: Row) -> Array:
        return np.broadcast_to(self._noise(row), (len(x), self.size, self.size))

    def jacobian(self, x: Array, row: Row) -> Array:
        slope = 0.0 if self.part == "initial" else self._field(f"{self.part}_matrix", row)
        return np.broadcast_to(slope, (len(x), self.size, self.symbolic.state_size))

    def draw(self, x: Array, row: Row, random: np.random.Generator) -> Array:
        noise = random.standard_normal((len(x), self.size))
        return self.mean(x, row) + _product(self._factor(self._noise(row)), noise)

    def log_density(self, value: ArrayLike, x: Array, row: Row) -> Array:
        seen, covariance = ~np.isnan(value), self._noise(row)
        residual = np.where(seen, np.subtract(value, self.mean(x, row)), 0)
        if not seen.all():  # an unseen component becomes an independent one that is zero
            both = seen[..., :, None] & seen[..., None, :]
            covariance = np.where(both, covariance, np.eye(self.size))
        factor = self._factor(covariance)
        pivots = factor.diagonal(axis1=-2, axis2=-1)
        if not pivots.all():
            raise InputError(f"{self.symbolic.name}'s {self.part} has no noise in some direction")
        if factor.ndim == 2:
            white = np.linalg.solve(factor, residual.T).T
        else:
            white = np.linalg.solve(factor, residual[..., None])[..., 0]
        constant = np.log(pivots).sum(axis=-1) + seen.sum(axis=-1) * math.log(2 * math.pi) / 2
        return -(white**2).sum(axis=1) / 2 - constant

    def _field(self, name: str, row: Row) -> Array:
        values = row.parameters[..., self.symbolic.slots[name]]
        return values.reshape(*values.shape[:-1], *self.symbolic.shapes[name])

    def _noise(self, row: Row) -> Array:
        return self._field(COVARIANCES[self.part], row)

    def _factor(self, covariance: Array) -> Array:
        if covariance.ndim == 3:
            return np.array([cholesky(one) for one in covariance])
        last, factor = self._factored
        if not np.array_equal(last, covariance):
            self._factored = covariance.copy(), (factor := cholesky(covariance))
        return factor


def _product(matrix: Array, vectors: Array) -> Array:
    """Each member's vector times the matrix, which all share or each has its own."""
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]
