"""Symbolic arithmetic with named intermediate values, and its translation to Python."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol
from sympy.printing.codeprinter import PrintMethodNotImplementedError
from sympy.printing.pycode import PythonCodePrinter

from signalbench.errors import InputError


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
        terms = [term for term in sympy.Add.make_args(expression) if term.has(variable)]
        smooth = sympy.Add(*terms).replace(sympy.Mod, lambda a, b: a - b * sympy.floor(a / b))
        smooth = smooth.replace(sympy.frac, lambda a: a - sympy.floor(a))
        # SymPy's own slope of abs would allow for a complex argument, which cannot be printed.
        derivative = smooth.replace(sympy.Abs, lambda a: a * sympy.sign(a)).diff(variable)
        jumps = derivative.atoms(sympy.DiracDelta, sympy.Subs, sympy.Derivative)
        return derivative.xreplace(dict.fromkeys(jumps, sympy.S.Zero))

    return sympy.Matrix([[slope(e, v) for v in variables] for e in expressions])


class _Printer(PythonCodePrinter):
    """All the digits of constants, which SymPy would round to 15, and our own function."""

    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))

    def _print_PoissonQuantile(self, count: PoissonQuantile) -> str:
        return f"PoissonQuantile({', '.join(map(self._print, count.args))})"


def _shared(results: list[Expr]) -> Program:
    """Name common parts, but leave a Piecewise whole: a branch not taken may have no value."""
    choices = {part: sympy.Dummy() for e in results for part in e.atoms(sympy.Piecewise)}
    back = {name: part for part, name in choices.items()}
    hidden = [e.xreplace(choices) for e in results]
    shared, rest = sympy.cse(hidden, sympy.numbered_symbols("shared"), order="none")
    return Program([(s, e.xreplace(back)) for s, e in shared], [e.xreplace(back) for e in rest])


def to_python(
    arguments: Sequence[Symbol | Sequence[Symbol]],
    program: Program | Iterable[Expr],
) -> Callable[..., list[Any]]:
    """A function of floats, and of sequences of floats, that returns the list of results."""
    if not isinstance(program, Program):
        program = Program([], list(program))
    shared, results = _shared(program.results)
    try:
        return sympy.lambdify(
            arguments,
            program.results,
            modules=[{"PoissonQuantile": PoissonQuantile._imp_}],
            printer=_Printer({"fully_qualified_modules": False, "strict": True}),
            cse=lambda _: (program.definitions + shared, results),
            use_imps=False,
            docstring_limit=0,
        )
    except PrintMethodNotImplementedError as error:
        raise unprintable(error) from None


def unprintable(error: PrintMethodNotImplementedError) -> InputError:
    function = str(error).splitlines()[0].rpartition(": ")[2]
    return InputError(
        f"the model or its derivative uses {function}, which cannot be turned into code; "
        "write it with elementary functions"
    )
