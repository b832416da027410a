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
from signalbench.models.distributions.randomness import PoissonQuantile
from signalbench.models.formulas import as_formulas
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
    "OUT_OF_LINE void {}_body(UNUSED const double *k, "
    "UNUSED const vdouble *x, UNUSED const vdouble *z, UNUSED uint64_t *stream, vdouble *out)"
)


class VectorPrinter(ScalarPrinter):
    """Every value is a vector, with one particle or member in each lane."""

    spelling: ClassVar[Mapping[str, str]] = {
        **ScalarPrinter.spelling,
        "value": "UNUSED const vdouble {} = {};",
        "test": "UNUSED const vlong {} = {};",
        "array": "vdouble {}[{}] = {{0}};",
        "entry": "vsplat({}[{}][{}])",
        "leave": "if (!vany({})) break;",
        "compare": "MASK({} {} {})",
        "not": "~{}",
        "select": "vselect({}, {}, {})",
    }

    on_vectors = True

    def literal(self, number: float) -> str:
        return f"vsplat({super().literal(number)})"

    def call(self, function: str, *arguments: str) -> str:
        if function in _ON_VECTORS:
            return super().call(_ON_VECTORS[function], *arguments)
        lanes = (f"LANE({name}, lane)" for name in arguments)
        return f"EACH_LANE({super().call(function, *lanes)})"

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
        return f"MASK({self.outside(Piecewise((1, node), (0, True)))} > 0)"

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
        "leave": "{{ int any = 0; EACH_PART(BLOCK) any |= vany({}); if (!any) break; }}",
        "assign": "EACH_PART(BLOCK) {} = {};",
        "result": "EACH_PART(BLOCK) out[{} * BLOCK + part] = {};",
    }

    def sample(self, sampler: str, *arguments: str) -> str:
        if sampler in _ON_BLOCKS:
            return self._counts(sampler, arguments)
        return super().sample(sampler, *arguments)

    def call(self, function: str, *arguments: str) -> str:
        if function == "poisson_quantile":
            return self._counts(function, arguments)
        return super().call(function, *arguments)

    def _counts(self, sampler: str, arguments: Sequence[str]) -> str:
        blocks = [self._value(argument).removesuffix("[part]") for argument in arguments]
        return self._declare("counts", sampler, ", ".join(blocks))

    def _declare(self, kind: str, *parts: object) -> str:
        return f"{super()._declare(kind, *parts)}[part]"


def _draws_counts(expressions: Iterable[Expr]) -> bool:
    return any(
        isinstance(part, PoissonQuantile)
        or (isinstance(part, Sample) and part.sampler in _ON_BLOCKS)
        or (isinstance(part, Loop) and _draws_counts(part.body))
        for part in walk(expressions)
    )


def source(
    symbolic: SymbolicModel,
    vector: Mapping[str, Sequence[Expr]],
    scalars: Formulas,
    z: Sequence[Symbol],
    value: Sequence[Symbol],
    x: Sequence[Symbol] | None = None,
    on_blocks: Collection[str] = (),
) -> str:
    """Formulas on vectors of particles, and formulas on single numbers.

    `x` and `z` are the symbols that vary between particles; `x` is the state by default. The
    formulas named in `on_blocks` take and give blocks of vectors if they draw counts.
    """
    arrays = {"x": symbolic.state if x is None else x, "z": z}
    plain: dict[str, Iterable[Expr]] = dict(scalars)
    functions = ['#include "samplers.h"\n']
    for name, program in vector.items():
        blocked = name in on_blocks and _draws_counts(as_formulas(program))
        place = "{}[{} * BLOCK + part]" if blocked else "{}[{}]"
        places = {s: place.format(k, i) for k, group in arrays.items() for i, s in enumerate(group)}
        printer = (_BlockPrinter if blocked else _ParticlePrinter)(symbolic.name, places)
        body = printer.function("", program)
        if len(printer.lines) > MOST_INLINED:
            functions.append(_OUT_OF_LINE.format(name) + body)
            body = f" {{ {name}_body(k, x, z, stream, out); }}\n"
        parts = "BLOCK" if blocked else 1
        functions.append(f"VECTOR_FORMULA({name}, {len(printer.known)}, {parts}){body}")
        plain[f"{name}_known"] = list(printer.known)
    return scalar.header(symbolic, plain, value) + "".join(functions)
