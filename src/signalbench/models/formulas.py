"""A model's arithmetic: its derivatives, what it depends on, and its value in Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
from sympy import Expr, Symbol

from signalbench.models.calculus import gradients
from signalbench.models.interpreter import on_floats, python_function
from signalbench.models.nodes import RANDOM, free_symbols
from signalbench.models.nodes import symbols as symbols


def as_formulas(values: Iterable[Any]) -> list[Expr]:
    """Plain numbers too. Strict, because SymPy would run a string as code."""
    return [sympy.sympify(value, strict=True) for value in values]


def depends(program: Iterable[Expr], variables: Iterable[Symbol]) -> bool:
    """Whether any result depends on any of the variables."""
    return not free_symbols(as_formulas(program)).isdisjoint(variables)


def is_random(program: Iterable[Expr]) -> bool:
    """Whether it calls an exact sampler, and so is no plain function of its symbols."""
    return depends(program, [RANDOM])


def jacobian(expressions: Iterable[Expr], variables: Sequence[Symbol]) -> sympy.Matrix:
    """The matrix of derivatives. A jump, as in sign, floor or Mod, adds nothing to a slope."""
    rows = gradients(as_formulas(expressions), variables)
    entries = [row.get(j, sympy.S.Zero) for row in rows for j in range(len(variables))]
    return sympy.Matrix(len(rows), len(variables), entries)


def derivatives(program: Iterable[Expr], variables: Sequence[Symbol]) -> list[Expr]:
    """Every result's derivative in the first variable, then in the second, and so on."""
    return list(jacobian(program, variables).T)


def to_python(
    arguments: Sequence[Symbol | Sequence[Symbol]], program: Iterable[Expr]
) -> Callable[..., list[Any]]:
    """A function of floats, and of sequences of floats, that returns the list of results."""
    return python_function(arguments, as_formulas(program), on_floats())
