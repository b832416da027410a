"""The numbers that are written into a model's formulas, which may be as wrong as its parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy
from sympy import Basic, Expr

from signalbench.models.nodes import Bound, Choice, Loop, Named, substituted, walk


def found_in(formulas: Iterable[Expr]) -> list[float]:
    """The sizes of their factors and summands, other than 1."""
    numbers = (_number(part) for part in walk(formulas, below=_below))
    return sorted({abs(float(number)) for number in numbers if number is not None})


def replaced(formulas: Iterable[Expr], changes: Mapping[float, Expr]) -> list[Expr]:
    """With an expression in place of each of those sizes."""
    formulas, done = list(formulas), dict[Basic, Expr]()
    for part in walk(formulas, below=_below):  # the innermost first
        if isinstance(part, Loop):  # a substitution from outside passes over what a loop binds
            body = tuple(substituted(part.body, done))
            done[part] = Loop(*(body if one is part.body else one for one in part.content))
        elif (number := _number(part)) is not None and abs(float(number)) in changes:
            rest = substituted([one for one in part.args if one is not number], done)
            done[part] = part.func(sympy.sign(number) * changes[abs(float(number))], *rest)
    return substituted(formulas, done)


def _number(part: Basic) -> Any:
    """That of a sum or a product, if it has one."""
    numbers = (one for one in part.args if one.is_Number and abs(float(one)) != 1)
    return next(numbers, None) if part.is_Add or part.is_Mul else None


def _below(part: Basic) -> Any:
    """Tests are left alone, and so are an integrator's weights and its control of the step."""
    if isinstance(part, Choice):
        by_stage = any(isinstance(one, Bound) for one in part.index.free_symbols)
        return [] if by_stage else part.options
    if isinstance(part, Loop) and part.busy is not sympy.true:
        return [one for one in walk(part.body) if isinstance(one, Loop)]
    if isinstance(part, Loop):
        return part.body
    if isinstance(part, sympy.Piecewise):
        return [branch.expr for branch in part.args]
    if isinstance(part, sympy.floor | sympy.Mod):
        return []
    return part.operands if isinstance(part, Named) or hasattr(part, "loop") else part.args
