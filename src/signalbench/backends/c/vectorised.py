"""Print a model's formulas as C on vectors of particles. The text holds generated names only.

Each formula becomes two C functions. `name_known(row, NULL, value, k)` computes once per row
whatever all particles share, and `name(k, x, z, stream, out)` does the rest for a vector of them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

import sympy
from sympy import Basic, Expr, Piecewise, Symbol

from signalbench.backends.c import scalar
from signalbench.backends.c.scalar import Formulas, ScalarPrinter
from signalbench.models.formulas import Program, results_of
from signalbench.models.nodes import RANDOM, Bound, Loop, Sample, free_symbols, walk
from signalbench.models.tracing import SymbolicModel

# The functions that have a form on vectors. The others are called lane by lane.
_ON_VECTORS = {
    **{name: f"v{name}" for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "sqrt")},
    **{"floor": "vfloor", "fabs": "vabs"},
}

_ON_BLOCKS = ("binomial", "poisson")

MOST_INLINED = 250  # statements; a longer formula is compiled once, and called from each use
_OUT_OF_LINE = (
    "static __attribute__((noinline, unused)) void {}_body(UNUSED const double *k, "
    "UNUSED const vdouble *x, UNUSED const vdouble *z, UNUSED uint64_t *stream, vdouble *out)"
)


class VectorPrinter(ScalarPrinter):
    """Every value is a vector, with one particle or member in each lane."""

    spelling: ClassVar[Mapping[str, str]] = {
        **ScalarPrinter.spelling,
        "value": "UNUSED const vdouble {} = {};",
        "test": "UNUSED const vlong {} = {};",
        "array": "vdouble {}[{}] = {{0}};",
        "compare": "(vlong)({} {} {})",
        "not": "~{}",
        "select": "vselect({}, {}, {})",
    }

    on_vectors = True

    def literal(self, number: float) -> str:
        return f"vsplat({super().literal(number)})"

    def call(self, function: str, *arguments: str) -> str:
        if function in _ON_VECTORS:
            return super().call(_ON_VECTORS[function], *arguments)
        return f"EACH_LANE({super().call(function, *(f'{name}[lane]' for name in arguments))})"

    def sample(self, sampler: str, *arguments: str) -> str:
        return super().call(f"sample_{sampler}", "stream", *arguments)


class _ParticlePrinter(VectorPrinter):
    """Leaves whatever does not vary between particles to a list, `known`."""

    def __init__(self, owner: str, places: Mapping[Symbol, str]) -> None:
        super().__init__(owner, places)
        self.known: dict[Expr, int] = {sympy.S.Zero: 0}  # C has no empty arrays
        self._varying = {*places, RANDOM}

    def given(self, node: Basic) -> bool:
        return not any(s in self._varying or isinstance(s, Bound) for s in free_symbols([node]))

    def outside(self, node: Basic) -> str:
        if isinstance(node, Expr):
            return f"vsplat(k[{self.known.setdefault(node, len(self.known))}])"
        return f"(vlong)({self.outside(Piecewise((1, node), (0, True)))} > 0)"

    def call(self, function: str, *arguments: str) -> str:
        if function == "poisson_quantile":
            return f"poisson_quantiles({', '.join(arguments)})"
        return super().call(function, *arguments)

    def _power(self, node: sympy.Pow, base: str) -> str:
        if self.given(node.base) and node.base.is_positive:
            return self.call("exp", *self._compute([node.exp * sympy.log(node.base)]))
        return super()._power(node, base)


class _BlockPrinter(_ParticlePrinter):
    """Every value is a block of vectors, which share the exact samplers' branches."""

    spelling: ClassVar[Mapping[str, str]] = {
        **_ParticlePrinter.spelling,
        "value": "UNUSED vdouble {0}[BLOCK]; EACH_PART(BLOCK) {0}[part] = {1};",
        "test": "UNUSED vlong {0}[BLOCK]; EACH_PART(BLOCK) {0}[part] = {1};",
        "array": "vdouble {}[BLOCK][{}] = {{0}};",
        "counts": "vdouble {0}[BLOCK]; {1}_block(stream, {0}, {2});",
        "assign": "EACH_PART(BLOCK) {} = {};",
        "result": "EACH_PART(BLOCK) out[part][{}] = {};",
    }

    def sample(self, sampler: str, *arguments: str) -> str:
        if sampler not in _ON_BLOCKS:
            return super().sample(sampler, *arguments)
        blocks = [self._value(argument).removesuffix("[part]") for argument in arguments]
        return self._declare("counts", sampler, ", ".join(blocks))

    def _declare(self, kind: str, *parts: object) -> str:
        return f"{super()._declare(kind, *parts)}[part]"


def draws_counts(program: Program | Iterable[Expr]) -> bool:
    """Whether it calls a sampler that is quicker on blocks of vectors."""
    return any(
        draws_counts(part.body) if isinstance(part, Loop) else part.sampler in _ON_BLOCKS
        for part in walk(results_of(program))
        if isinstance(part, Loop | Sample)
    )


def source(
    symbolic: SymbolicModel,
    vector: Mapping[str, Program | Sequence[Expr]],
    scalars: Formulas,
    z: Sequence[Symbol],
    value: Sequence[Symbol],
    x: Sequence[Symbol] | None = None,
    on_blocks: Collection[str] = (),
) -> str:
    """Formulas on vectors of particles, and formulas on single numbers.

    `x` and `z` are the symbols that vary between particles; `x` is the state by default. The
    formulas named in `on_blocks` take and give a block of vectors; see samplers.h.
    """
    arrays = {"x": symbolic.state if x is None else x, "z": z}
    plain: dict[str, Program | Iterable[Expr]] = dict(scalars)
    functions = ['#include "samplers.h"\n']
    for name, program in vector.items():
        blocked = name in on_blocks
        place = "{}[part][{}]" if blocked else "{}[{}]"
        places = {s: place.format(k, i) for k, group in arrays.items() for i, s in enumerate(group)}
        printer = (_BlockPrinter if blocked else _ParticlePrinter)(symbolic.name, places)
        body = printer.function("", program)
        if len(printer.lines) > MOST_INLINED and not blocked:
            functions.append(_OUT_OF_LINE.format(name) + body)
            body = f" {{ {name}_body(k, x, z, stream, out); }}\n"
        macro = "BLOCK_FORMULA" if blocked else "VECTOR_FORMULA"
        functions.append(f"{macro}({name}, {len(printer.known)}){body}")
        plain[f"{name}_known"] = list(printer.known)
    return scalar.header(symbolic, plain, value) + "".join(functions)
