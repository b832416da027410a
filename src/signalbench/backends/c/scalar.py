"""Print a model's formulas as plain double-precision C, for the Gaussian and grid filters."""

from collections.abc import Mapping, Sequence

import sympy
from sympy import Expr, Symbol
from sympy.printing.c import C99CodePrinter
from sympy.printing.codeprinter import PrintMethodNotImplementedError

from signalbench.models.formulas import Program, unprintable
from signalbench.models.tracing import DT, INDEX, SymbolicModel


class _Printer(C99CodePrinter):
    """Every number is a double with all its digits, and small powers are products."""

    def _print_Float(self, number: Expr) -> str:
        return repr(float(number))

    _print_Integer = _print_Zero = _print_Rational = _print_Half = _print_Float
    _print_Pi = _print_Exp1 = _print_NumberSymbol = _print_Float

    def _print_Pow(self, power: sympy.Pow) -> str:
        if power.exp.is_Integer and 2 <= abs(power.exp) <= 4:
            product = "*".join([f"({self._print(power.base)})"] * abs(int(power.exp)))
            return f"({product})" if power.exp > 0 else f"(1.0/({product}))"
        return super()._print_Pow(power)

    def _print_Mod(self, remainder: sympy.Mod) -> str:
        a, b = remainder.args  # C's fmod would take the sign of a
        return f"({self._print(a - b * sympy.floor(a / b))})"

    def _print_Piecewise(self, choice: sympy.Piecewise) -> str:
        branches = (f"({self._print(test)}) ? {self._print(a)} : " for a, test in choice.args)
        return f"({''.join(branches)}NAN)"


def header(
    symbolic: SymbolicModel, functions: Mapping[str, Program], value: Sequence[Symbol] = ()
) -> str:
    """The form's sizes, and for each program `void name(Row row, x, value, out)`; see row.h."""
    sizes = {"STATES": len(symbolic.state), "OBSERVED": symbolic.observation.size}
    lines = [f"#define {name} {size}" for name, size in sizes.items()]
    arrays = {
        "row.p": symbolic.parameters,
        "row.u": symbolic.inputs,
        "x": symbolic.state,
        "value": value,
    }
    places = {s: f"{array}[{i}]" for array, group in arrays.items() for i, s in enumerate(group)}
    places |= {INDEX: "row.index", DT: "row.dt"}
    try:
        for name, program in functions.items():
            lines += [f"FORMULA({name}) {{", *_statements(program, places), "}"]
    except PrintMethodNotImplementedError as error:
        raise unprintable(error) from None
    return "\n".join(lines) + "\n"


def _statements(program: Program, places: Mapping[Symbol, str]) -> list[str]:
    shared, results = sympy.cse(program.results, sympy.numbered_symbols("shared"), order="none")
    definitions = program.definitions + shared
    used = set().union(*(e.free_symbols for e in [*results, *(e for _, e in definitions)]))
    show = _Printer({"strict": True, "math_macros": {}, "order": "none"}).doprint
    return [
        *(f"    const double {s} = {place};" for s, place in places.items() if s in used),
        *(f"    const double {s} = {show(e)};" for s, e in definitions if s in used),
        *(f"    out[{i}] = {show(e)};" for i, e in enumerate(results)),
    ]
