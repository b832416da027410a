"""Symbolic arithmetic with named intermediate values, and its translation to Python."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol
from sympy.printing.numpy import SciPyPrinter
from sympy.printing.pycode import PythonCodePrinter


class Program(NamedTuple):
    """Results that may use intermediate values, defined in order. The shape of `sympy.cse`."""

    definitions: list[tuple[Symbol, Expr]]
    results: list[Expr]


class PoissonQuantile(sympy.Function):
    """The Poisson count, of rate `args[0]`, at the quantile of a standard normal `args[1]`."""

    @staticmethod
    def _imp_(rate: float, noise: float) -> float:
        from scipy.special import ndtr, pdtrik

        level = ndtr(noise)
        return 0.0 if level <= math.exp(-rate) else float(math.ceil(pdtrik(level, rate)))


def symbols(prefix: str, count: int) -> tuple[Symbol, ...]:
    """Real symbols whose names are valid in C and Python: prefix0, prefix1, ..."""
    return tuple(Symbol(f"{prefix}{i}", real=True) for i in range(count))


def jacobian(expressions: Sequence[Expr], variables: Sequence[Symbol]) -> sympy.Matrix:
    """The matrix of derivatives. A jump, as in sign, floor or Mod, adds nothing to a slope."""

    def slope(expression: Expr, variable: Symbol) -> Expr:
        smooth = expression.replace(sympy.Mod, lambda a, b: a - b * sympy.floor(a / b))
        derivative = smooth.diff(variable)
        jumps = derivative.atoms(sympy.DiracDelta, sympy.Subs, sympy.Derivative)
        return derivative.xreplace(dict.fromkeys(jumps, sympy.S.Zero))

    return sympy.Matrix([[slope(e, v) for v in variables] for e in expressions])


class _AllDigits:
    """SymPy would round constants to 15 digits."""

    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))


class _ScalarPrinter(_AllDigits, PythonCodePrinter):
    pass


class _ArrayPrinter(_AllDigits, SciPyPrinter):
    pass


def to_python(
    arguments: Sequence[Symbol | Sequence[Symbol]],
    program: Program | Iterable[Expr],
    arrays: bool = False,
) -> Callable[..., list[Any]]:
    """A function that returns the list of results, for floats or for broadcast NumPy arrays."""
    if not isinstance(program, Program):
        program = Program([], list(program))
    shared, results = sympy.cse(program.results, sympy.numbered_symbols("shared"), order="none")
    printer = _ArrayPrinter if arrays else _ScalarPrinter
    return sympy.lambdify(
        arguments,
        program.results,
        modules=[{"PoissonQuantile": PoissonQuantile._imp_}],
        printer=printer({"fully_qualified_modules": False, "allow_unknown_functions": True}),
        cse=lambda _: (program.definitions + shared, results),
        use_imps=False,
        docstring_limit=0,
    )
