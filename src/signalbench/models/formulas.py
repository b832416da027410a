"""A model's arithmetic: its derivatives, what it depends on, and its value in Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from signalbench.models.calculus import gradients
from signalbench.models.interpreter import on_floats, python_function
from signalbench.models.nodes import RANDOM, Named, free_symbols
from signalbench.models.nodes import symbols as symbols


class Program(NamedTuple):
    """Results that may use intermediate values, defined in order. The shape of `sympy.cse`."""

    definitions: list[tuple[Symbol, Expr]]
    results: list[Expr]


def results_of(program: Program | Iterable[Expr]) -> list[Expr]:
    """As expressions that stand alone."""
    if not isinstance(program, Program):
        program = Program([], list(program))
    values: dict[Symbol, Expr] = {}

    def resolved(expression: Any) -> Expr:
        expression = sympy.sympify(expression, strict=True)
        return expression.xreplace(values) if values else expression

    for symbol, definition in program.definitions:
        values[symbol] = Named(resolved(definition))
    return list(map(resolved, program.results))


def depends(program: Program | Iterable[Expr], variables: Iterable[Symbol]) -> bool:
    """Whether any result depends on any of the variables."""
    return not free_symbols(results_of(program)).isdisjoint(variables)


def is_random(program: Program | Iterable[Expr]) -> bool:
    """Whether it calls an exact sampler, and so is no plain function of its symbols."""
    return depends(program, [RANDOM])


def jacobian(expressions: Iterable[Expr], variables: Sequence[Symbol]) -> sympy.Matrix:
    """The matrix of derivatives. A jump, as in sign, floor or Mod, adds nothing to a slope."""
    rows = gradients(results_of(expressions), variables)
    entries = [row.get(j, sympy.S.Zero) for row in rows for j in range(len(variables))]
    return sympy.Matrix(len(rows), len(variables), entries)


def derivatives(program: Program, variables: Sequence[Symbol]) -> Program:
    """Every result's derivative in the first variable, then in the second, and so on."""
    return Program([], list(jacobian(results_of(program), variables).T))


def to_python(
    arguments: Sequence[Symbol | Sequence[Symbol]], program: Program | Iterable[Expr]
) -> Callable[..., list[Any]]:
    """A function of floats, and of sequences of floats, that returns the list of results."""
    return python_function(arguments, results_of(program), on_floats())
