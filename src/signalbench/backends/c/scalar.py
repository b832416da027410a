"""Print a model's formulas as plain double-precision C."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import ClassVar

from sympy import Expr, Symbol

from signalbench.errors import InputError
from signalbench.models.formulas import as_formulas
from signalbench.models.printing import Printer
from signalbench.models.tracing import DT, INDEX, SymbolicModel

Formulas = Mapping[str, Iterable[Expr]]

# Optimising takes about a second for this many statements, and grows faster than their number.
MOST_OPTIMISED = 3000
MOST_UNROLLED = 100  # entries of a sparse matrix
LONG = 64  # results, which are cleared or copied all at once


class ScalarPrinter(Printer):
    """For algorithms that need a plain function of the state, so it refuses a random draw."""

    spelling: ClassVar[Mapping[str, str]] = {
        "value": "UNUSED const double {} = {};",
        "test": "UNUSED const int {} = {};",
        "array": "double {}[{}] = {{0}};",
        "table": "static const double {}[][{}] = {};",
        "entry": "{}[{}][{}]",
        "assign": "{} = {};",
        "result": "out[{}] = {};",
        "for": "for (int {0} = 0; {0} < {1}; {0}++) {{",
        "leave": "if (!{}) break;",
        "end": "}}",
        "divide": "{} / ({})",
        "compare": "{} {} {}",
        "not": "!{}",
        "select": "{} ? {} : {}",
    }

    row_brackets = ("{", "}")
    on_vectors: ClassVar[bool] = False

    def literal(self, number: float) -> str:
        if math.isfinite(number):
            return repr(float(number))
        return "NAN" if math.isnan(number) else f"({'-' if number < 0 else ''}INFINITY)"

    def call(self, function: str, *arguments: str) -> str:
        return f"{function}({', '.join(arguments)})"

    def sample(self, sampler: str, *arguments: str) -> str:
        raise InputError(
            f"{self.owner} draws random values along the way, so it has no formula for its mean, "
            "its variance or its density; use particles or an ensemble"
        )

    def function(self, heading: str, program: Iterable[Expr]) -> str:
        """The whole function, which writes its results to `out`."""
        names = self.results(as_formulas(program))
        zero = self.literal(0)
        if cleared := names.count(zero) > LONG:  # as in a large diagonal matrix
            self._clear(len(names))
        for source, group in groupby(enumerate(names), _stretch):
            run = list(group)
            if source and len(run) > LONG and not self.on_vectors:  # as of a loop's Jacobian
                place, first = run[0]
                self.lines.append(f"    memcpy(out + {place}, &{first}, {len(run)} * sizeof *out);")
                continue
            for i, name in run:
                if not (cleared and name == zero):
                    self._line("result", i, name)
        if len(self.lines) > MOST_OPTIMISED and not self.on_vectors:
            heading = f"UNOPTIMISED {heading}"
        return "\n".join([f"{heading} {{", *self.lines, "}\n"])

    def _clear(self, count: int) -> None:
        if self.on_vectors:
            self._line("result", self._open(count), self.literal(0))
            self._close()
        else:
            self.lines.append(f"    memset(out, 0, {count} * sizeof *out);")

    def _multiply(
        self, matrix: list[tuple[int, int, str]], array: str, size: int, width: int
    ) -> None:
        if len(matrix) <= MOST_UNROLLED or self.on_vectors:
            super()._multiply(matrix, array, size, width)
            return
        matrix = sorted(matrix)
        places = ", ".join(f"{{{i}, {k}}}" for i, k, _ in matrix)
        entries = ", ".join(name for _, _, name in matrix)
        self.lines += [
            f"    {{ static const int places[][2] = {{{places}}};",
            f"      const double entries[] = {{{entries}}};",
            f"      sparse_product({len(matrix)}, places, entries, {size}, {width}, "
            f"{array} + {size}); }}",
        ]


def _stretch(result: tuple[int, str]) -> tuple[str, int] | None:
    """The same for results that lie in one array as they do in `out`."""
    place, name = result
    entry = re.fullmatch(r"(\w+)\[(\d+)]", name)
    return (entry[1], int(entry[2]) - place) if entry else None


class SamplingPrinter(ScalarPrinter):
    """Draws with the first lane of each exact sampler."""

    def sample(self, sampler: str, *arguments: str) -> str:
        vectors = (f"vsplat({argument})" for argument in arguments)
        return f"{self.call(f'sample_{sampler}', 'stream', *vectors)}[0]"


def header(
    symbolic: SymbolicModel,
    functions: Formulas,
    value: Sequence[Symbol] = (),
    *,
    sampling: bool = False,
) -> str:
    """The model's sizes, and for each program `void name(Row row, x, value, out)`; see row.h."""
    arrays = {
        "row.p": symbolic.parameters,
        "row.u": symbolic.inputs,
        "x": symbolic.state,
        "value": value,
    }
    places = {s: f"{array}[{i}]" for array, group in arrays.items() for i, s in enumerate(group)}
    places |= {INDEX: "row.index", DT: "row.dt"}
    printer, macro = (SamplingPrinter, "RANDOM_FORMULA") if sampling else (ScalarPrinter, "FORMULA")
    return "".join(
        [
            f"#define STATES {symbolic.state_size}\n",
            f"#define OBSERVED {symbolic.observation_size}\n",
            *(
                printer(symbolic.name, places).function(f"{macro}({name})", program)
                for name, program in functions.items()
            ),
        ]
    )
