"""The numbers that are written into a model's formulas, which may be as wrong as its parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy
from sympy import Basic, Expr

from signalbench.models.nodes import Choice, Loop, Named, substituted, walk


def found_in(formulas: Iterable[Expr]) -> list[float]:
    """The sizes of their factors and summands, other than 1."""
    return sorted({abs(float(_number(part))) for part in _holders(formulas)})


def replaced(formulas: Iterable[Expr], changes: Mapping[float, Expr]) -> list[Expr]:
    """With an expression in place of each of those sizes."""
    formulas, done = list(formulas), dict[Basic, Expr]()
    for part in _holders(formulas):  # the innermost first
        if (size := abs(float(number := _number(part)))) in changes:
            rest = substituted([one for one in part.args if one is not number], done)
            done[part] = part.func(sympy.sign(number) * changes[size], *rest)
    return substituted(formulas, done)


def _number(part: Basic) -> Any:
    return next((one for one in part.args if one.is_Number and abs(float(one)) != 1), None)


def _holders(formulas: Iterable[Expr]) -> Iterable[Basic]:
    """Sums and products with a number. Tests, and a Runge-Kutta step's weights, are left alone."""

    def below(part: Basic) -> Any:
        if isinstance(part, Choice):
            return [one for one in part.options if not one.is_Mul]
        if isinstance(part, Loop):
            return part.body
        if isinstance(part, sympy.Piecewise):
            return [branch.expr for branch in part.args]
        if isinstance(part, sympy.floor | sympy.Mod):
            return []
        return part.operands if isinstance(part, Named) or hasattr(part, "loop") else part.args

    parts = walk(formulas, below=below)
    return (one for one in parts if (one.is_Add or one.is_Mul) and _number(one) is not None)
