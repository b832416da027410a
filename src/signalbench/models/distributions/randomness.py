"""The random values from which every distribution builds its draws."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sympy
from sympy import Expr, Symbol
from sympy.codegen.cfunctions import log1p

from signalbench.models.nodes import Checked, Sample


class PoissonQuantile(sympy.Function):
    """The Poisson count, of rate `args[0]`, at the quantile of a standard normal `args[1]`."""

    def _eval_evalf(self, precision: int) -> None:
        return None


@dataclass
class Randomness:
    """Each call gives a symbol for a new, independent value, which an exact sampler will draw."""

    label: str
    counters: tuple[Symbol, ...] = ()  # of the loops within which it draws
    normals: list[Expr] = field(default_factory=list)  # drawn beforehand, which is quicker
    serials: Iterator[int] = field(default_factory=itertools.count)

    def uniform(self) -> Expr:
        """Strictly between 0 and 1."""
        return self._sample("uniform")

    def normal(self) -> Expr:
        """Standard normal."""
        return self.normals.pop(0) if self.normals else self._sample("normal")

    def gamma(self, shape: Any) -> Expr:
        """Gamma, of scale 1."""
        return sympy.exp(self.log_gamma(shape))

    def log_gamma(self, shape: Any) -> Expr:
        """The logarithm of a gamma draw, which keeps its digits however small the shape."""
        return self._sample("log_gamma", shape)

    def poisson(self, rate: Any) -> Expr:
        if self.normals:
            return PoissonQuantile(rate, self.normal(), evaluate=False)
        return self._sample("poisson", rate)

    def binomial(self, trials: Any, probability: Any) -> Expr:
        # The sampler needs log(1 - p), which is often the same for all particles, or simply the
        # -h of p = 1 - exp(-h).
        chance = probability.operands[0] if isinstance(probability, Checked) else probability
        miss = sympy.S.One - chance
        log_miss = miss.args[0] if isinstance(miss, sympy.exp) else log1p(-chance, evaluate=False)
        return self._sample("binomial", trials, probability, log_miss)

    def take(self, count: int) -> list[Expr]:
        """Up to `count` of the normals that were drawn beforehand."""
        taken, self.normals = self.normals[:count], self.normals[count:]
        return taken

    def given(self, normals: Sequence[Expr]) -> Randomness:
        return replace(self, normals=list(normals))

    def _sample(self, sampler: str, *arguments: Any) -> Expr:
        values = tuple(sympy.sympify(argument, strict=True) for argument in arguments)
        return Sample(sampler, values, f"{self.label} {next(self.serials)}", self.counters)
