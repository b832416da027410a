"""Print a traced model as the header that particles.c includes. It holds generated names only.

Each formula becomes two C functions. `name_known(row, NULL, y, k)` computes once per row whatever
all particles share, and `name(k, x, z, out)` does the rest for a vector of particles.
"""

import functools
from collections.abc import Mapping, Sequence

import sympy
from sympy import Basic, Expr, Piecewise, Symbol

from signalbench.backends.c import scalar
from signalbench.errors import InputError
from signalbench.models.distributions import Distribution
from signalbench.models.formulas import Program, jacobian, symbols
from signalbench.models.tracing import SymbolicModel

_VECTOR = {"exp": "vexp", "log": "vlog", "sin": "vsin", "cos": "vcos", "Abs": "vabs"}
_LANE_BY_LANE = {
    "ceiling": "ceil",
    "gamma": "tgamma",
    "loggamma": "lgamma",
    "PoissonQuantile": "poisson_quantile",
    **{name: name for name in ("floor", "erf", "erfc", "tan", "asin", "acos", "atan", "atan2")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
}
_RECIPROCALS = {"sec": sympy.cos, "csc": sympy.sin, "cot": sympy.tan}
_RECIPROCALS |= {"sech": sympy.cosh, "csch": sympy.sinh, "coth": sympy.tanh}


def header(symbolic: SymbolicModel, twisted: bool = False) -> str:
    """The model's arithmetic; if `twisted`, also the derivatives that twist.h needs."""
    y, seen = symbols("y", symbolic.observation.size), symbols("seen", symbolic.observation.size)
    distributions = {
        "INITIAL": symbolic.initial,
        "TRANSITION": symbolic.transition,
        "OBSERVATION": symbolic.observation,
    }
    z = symbols("z", max(distribution.noise_count for distribution in distributions.values()))
    # A row with nothing seen is skipped, so a lone component needs no flag.
    density = symbolic.observation.log_density(y, seen if len(y) > 1 else None)
    programs = {
        "draw_initial": symbolic.initial.draw(z[: symbolic.initial.noise_count]),
        "draw_state": symbolic.transition.draw(z[: symbolic.transition.noise_count]),
        "describe_state": _description(symbolic.transition, z),
        "describe_observation": _description(symbolic.observation, z),
        "transition_density": symbolic.transition.log_density(z[: len(symbolic.state)]),
        "observation_density": density,
    }
    formulas = _twisting(symbolic, density) if twisted else {}
    lines = [f"#define TWISTED {twisted:d}", f"#define EXACT {symbolic.linear_gaussian:d}"]
    lines += [
        f"#define {name}_NOISES {distribution.noise_count}"
        for name, distribution in distributions.items()
    ]
    return "\n".join([*lines, source(symbolic, programs, formulas, z, (*y, *seen))])


def source(
    symbolic: SymbolicModel,
    vector: Mapping[str, Program],
    scalars: Mapping[str, Program],
    z: Sequence[Symbol],
    value: Sequence[Symbol],
) -> str:
    """Formulas on vectors of particles, in the state and `z`, and formulas on single numbers."""
    arrays = {"x": symbolic.state, "z": z}
    places = {s: f"{name}[{i}]" for name, group in arrays.items() for i, s in enumerate(group)}
    formulas, lines = dict(scalars), []
    for name, program in vector.items():
        function = _VectorFunction(symbolic.name, program, places)
        formulas[f"{name}_known"] = Program(program.definitions, list(function.known))
        lines += [f"VECTOR_FORMULA({name}, {len(function.known)}) {{", *function.lines, "}"]
    needed = {name: _pruned(program) for name, program in formulas.items()}
    return scalar.header(symbolic, needed, value) + "\n".join(lines) + "\n"


def _description(distribution: Distribution, z: Sequence[Symbol]) -> Program:
    """The means, the variances and a draw."""
    draw = distribution.draw(z[: distribution.noise_count])
    return Program(draw.definitions, [*distribution.mean, *distribution.variance, *draw.results])


def _twisting(symbolic: SymbolicModel, density: Program) -> dict[str, Program]:
    start, move = symbolic.initial, symbolic.transition
    gradient = _derivatives(density, symbolic.state, "slope")
    hessian = _derivatives(gradient, symbolic.state, "bend")
    return {
        "initial_law": Program([], [*start.mean, *start.covariance]),
        "transition_law": Program(
            [], [*move.mean, *move.covariance, *jacobian(move.mean, symbolic.state)]
        ),
        "observation_height": density,
        "observation_shape": Program(hessian.definitions, gradient.results + hessian.results),
    }


def _derivatives(program: Program, variables: Sequence[Symbol], prefix: str) -> Program:
    """Every result's derivative in each variable in turn, by the chain rule."""

    def total(expression: Expr, slopes: dict[Symbol, Expr]) -> Expr:
        used = [s for s in slopes if s in expression.free_symbols]
        return sympy.Add(*(jacobian([expression], [s])[0] * slopes[s] for s in used))

    definitions, results = list(program.definitions), []
    for j, variable in enumerate(variables):
        slopes = {variable: sympy.S.One}
        for symbol, expression in program.definitions:
            if (slope := total(expression, slopes)) != 0:
                slopes[symbol] = Symbol(f"{prefix}{j}_{symbol}", real=True)
                definitions.append((slopes[symbol], slope))
        results += [total(result, slopes) for result in program.results]
    return Program(definitions, results)


def _pruned(program: Program) -> Program:
    """Without the definitions that no result needs."""
    needed = set().union(*(result.free_symbols for result in program.results))
    kept = []
    for symbol, expression in reversed(program.definitions):
        if symbol in needed:
            needed |= expression.free_symbols
            kept.append((symbol, expression))
    return Program(kept[::-1], program.results)


class _VectorFunction:
    """A program as C statements on vectors, one for each distinct operation."""

    def __init__(self, owner: str, program: Program, places: dict[Symbol, str]) -> None:
        self.owner = owner
        self.lines: list[str] = []
        # What all particles share, and its place in k. C has no empty arrays.
        self.known: dict[Expr, int] = {sympy.S.Zero: 0}
        self._names: dict[Basic, str] = dict(places.items())
        self._definitions = dict(program.definitions)
        self._varying = set(places)
        for symbol, expression in program.definitions:
            if self._varies(expression):
                self._varying.add(symbol)
        for i, result in enumerate(program.results):
            self.lines.append(f"    out[{i}] = {self._name(result)};")

    def _varies(self, node: Basic) -> bool:
        return not self._varying.isdisjoint(node.free_symbols)

    def _name(self, node: Basic) -> str:
        if node not in self._names:
            kind = "vdouble" if isinstance(node, Expr) else "vlong"
            value = self._value(node) if isinstance(node, Expr) else self._mask(node)
            self._names[node] = name = f"t{len(self.lines)}"
            self.lines.append(f"    const {kind} {name} = {value};")
        return self._names[node]

    def _value(self, node: Expr) -> str:
        kind = type(node).__name__
        if not self._varies(node):
            return f"vsplat(k[{self.known.setdefault(node, len(self.known))}])"
        if node.is_Symbol:
            return self._name(self._definitions[node])
        if node.is_Add or node.is_Mul:
            parts = [part for part in node.args if self._varies(part)]
            if shared := [part for part in node.args if not self._varies(part)]:
                parts.append(node.func(*shared))
            return (" + " if node.is_Add else " * ").join(map(self._name, parts))
        if node.is_Pow:
            return self._power(*node.args)
        if isinstance(node, Piecewise):
            choice = "vsplat(NAN)"
            for value, test in reversed(node.args):
                name = self._name(value)
                choice = (
                    name if test == sympy.true else f"vselect({self._name(test)}, {name}, {choice})"
                )
            return choice
        if kind in ("Min", "Max"):
            names = map(self._name, node.args)
            return functools.reduce(lambda a, b: f"v{kind.lower()}({a}, {b})", names)
        if kind in _VECTOR:
            return f"{_VECTOR[kind]}({self._name(node.args[0])})"
        if kind in _LANE_BY_LANE:
            return self._lane_by_lane(_LANE_BY_LANE[kind], node.args)
        return self._name(self._in_simpler_terms(node))

    def _in_simpler_terms(self, node: Expr) -> Expr:
        kind, x = type(node).__name__, node.args[0]
        if kind == "sign":
            return Piecewise((1, x > 0), (-1, x < 0), (0, True))
        if kind == "Heaviside":
            return Piecewise((1, x > 0), (0, x < 0), (node.args[1], True))
        if kind == "Mod":
            return x - node.args[1] * sympy.floor(x / node.args[1])
        if kind in _RECIPROCALS:
            return sympy.Pow(_RECIPROCALS[kind](x), -1, evaluate=False)
        raise InputError(
            f"{self.owner} uses {kind}, which has no counterpart in C; "
            "write it with elementary functions"
        )

    def _power(self, base: Expr, exponent: Expr) -> str:
        if base.is_positive and not self._varies(base):
            return f"vexp({self._name(exponent * sympy.log(base))})"
        if not exponent.is_Number or abs(exponent) > 16 or float(2 * exponent) % 1:
            return self._lane_by_lane("pow", (base, exponent))
        whole, half = divmod(int(2 * abs(exponent)), 2)
        name = self._name(base)
        product = " * ".join([name] * whole + [f"vsqrt({name})"] * half)
        return product if exponent > 0 else f"1 / ({product})"

    def _lane_by_lane(self, function: str, arguments: Sequence[Expr]) -> str:
        return f"EACH_LANE({function}({', '.join(f'{self._name(a)}[lane]' for a in arguments)}))"

    def _mask(self, test: Basic) -> str:
        if not self._varies(test):
            return f"(vlong)({self._name(Piecewise((1, test), (0, True)))} > 0)"
        if test.is_Relational:
            return f"(vlong)({self._name(test.lhs)} {test.rel_op} {self._name(test.rhs)})"
        if isinstance(test, sympy.Not):
            return f"~{self._name(test.args[0])}"
        if isinstance(test, sympy.And | sympy.Or):
            return (" & " if isinstance(test, sympy.And) else " | ").join(
                map(self._name, test.args)
            )
        return self._name(test.to_nnf())
