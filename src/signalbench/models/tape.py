"""What a model's method did, as a list of JSON values, and the same done again from that list.

An entry is [kind, *content]. In its content a bare integer is the position of an earlier entry,
a list is a tuple, and {"is": value} is a number or a text. Replaying calls the constructors listed
here and nothing else, and no text reaches SymPy, which would run it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Basic, Expr, Symbol
from sympy.codegen import cfunctions
from sympy.functions.elementary.piecewise import ExprCondPair

from signalbench.errors import InputError
from signalbench.models import distributions, nodes
from signalbench.models.distributions import Distribution, Support, Univariate
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.distributions.randomness import PoissonQuantile, Randomness
from signalbench.models.nodes import Bound, Constants, Node, Tangents, Variable, substituted, walk
from signalbench.models.printing import FUNCTIONS, REDUCTIONS
from signalbench.models.step import Draw, Step

Tape = list[list[Any]]

_OPERATIONS: dict[str, Any] = {
    name: getattr(sympy, name, None) or getattr(cfunctions, name, PoissonQuantile)
    for name in (
        *FUNCTIONS,
        *REDUCTIONS,
        *("Add", "Mul", "Pow", "Min", "Max", "Piecewise", "Equality", "Unequality", "LessThan"),
        *("StrictLessThan", "GreaterThan", "StrictGreaterThan", "And", "Or", "Not", "Xor", "ITE"),
        *("Implies", "Equivalent"),
    )
} | {"ExprCondPair": ExprCondPair}
_CONSTANTS = {
    type(constant).__name__: constant
    for constant in (
        *(sympy.pi, sympy.E, sympy.EulerGamma, sympy.GoldenRatio, sympy.Catalan, sympy.I),
        *(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.true, sympy.false),
    )
}
_FAMILIES = {name: getattr(distributions, name) for name in distributions.__all__}
_FAMILIES["Wrapped"] = Wrapped
_SAMPLERS = ("uniform", "normal", "log_gamma", "poisson", "binomial")
_VALUE = Variable("stored_value", real=True)


def record(result: Any, draws: Sequence[Draw], given: Sequence[Symbol]) -> Tape:
    """`result` is a distribution or a list of formulas, in terms of the `given` symbols."""
    recorder = _Recorder(given)
    for draw in draws:
        drawn = recorder.add("draw", draw.distribution, len(draw.counters))
        for i, value in enumerate(draw.values):
            recorder.places.setdefault(value, recorder.add("drawn", _Place(drawn), i))
    recorder.add("result", result)
    return recorder.tape


def replay(tape: Tape, given: Sequence[Expr], step: Step) -> Any:
    """The result again, with other values for the given symbols, and with draws from `step`."""
    made: list[Any] = []

    def read(content: Any) -> Any:
        if isinstance(content, list):
            return tuple(map(read, content))
        return content["is"] if isinstance(content, dict) else made[content]

    for kind, *content in tape:
        made.append(_made(kind, read(content), given, step))
    return made[-1]


class _Place(NamedTuple):
    entry: int


class _Recorder:
    def __init__(self, given: Sequence[Symbol]) -> None:
        self.tape: Tape = []
        self.places: dict[Basic, int] = {}
        self.given = {symbol: i for i, symbol in enumerate(given)}

    def add(self, kind: str, *content: Any) -> int:
        self.tape.append([kind, *map(self._written, content)])
        return len(self.tape) - 1

    def _written(self, content: Any) -> Any:
        match content:
            case _Place(entry):
                return entry
            case Basic():
                for part in walk([content], self.places, below=_parts):
                    self.places[part] = self.add(*self._expression(part))
                return self.places[content]
            case Distribution():
                return self.add(*self._distribution(content))
            case Constants():
                return {"is": content.rows.tolist()}
            case tuple() | list():
                return list(map(self._written, content))
        return {"is": content}

    def _expression(self, part: Basic) -> tuple[Any, ...]:
        kind = type(part).__name__
        if part in self.given:
            return "given", self.given[part]
        if isinstance(part, Bound):
            return "bound", *part.description
        if isinstance(part, Variable) and part.name.startswith("stored_"):
            return ("value",) if part == _VALUE else ("random", int(part.name.rpartition("_")[2]))
        if isinstance(part, Node):
            return kind, *part.content
        if part.is_Rational:
            return "Rational", part.p, part.q
        if part.is_Float:
            sign, mantissa, exponent, _ = part._mpf_
            return "Float", (-1) ** sign * int(mantissa), int(exponent), part._prec
        if kind not in _OPERATIONS and kind not in _CONSTANTS:
            raise InputError(f"{kind} cannot be stored; write it with elementary functions")
        return kind, *part.args

    def _distribution(self, one: Distribution) -> tuple[Any, ...]:
        own = type(one).__mro__
        family = next(cls for cls in own if cls in _FAMILIES.values())
        added = {name for cls in own[: own.index(family)] for name in vars(cls)}
        if isinstance(one, Univariate) and added & {"sample", "log_pdf", "moments", "bounds"}:
            components = [_Component.of(one, i) for i in range(one.size)]
            arguments, rules = list(one.arguments.items()), list(one.rules.items())
            return "family", one.name, arguments, rules, one.normals, components
        return "distribution", family.__name__, list(one.definition.items())


def _parts(part: Basic) -> list[Basic]:
    def within(content: Any) -> list[Basic]:
        if isinstance(content, tuple):
            return [found for entry in content for found in within(entry)]
        return [content] if isinstance(content, Basic) else []

    return within(part.content if isinstance(part, Node) else part.args)


def _made(kind: str, content: tuple[Any, ...], given: Sequence[Expr], step: Step) -> Any:
    """One entry's value. Whatever is printed into code as it stands is matched by its type."""
    outer = step.random.counters
    match kind, *content:
        case "given", int(position):
            return given[position]
        case "bound", ("pass" | "carried" | "entry") as role, int(depth), int(position):
            return Bound.of(role, depth + (0 if role == "entry" else len(outer)), position)
        case ("value",):
            return _VALUE
        case "random", int(position):
            return _random_symbol(position)
        case "Rational", int(above), int(below):
            return sympy.Rational(above, below)
        case "Float", int(mantissa), int(exponent), int(bits):
            return (
                sympy.Float(mantissa, precision=bits) * sympy.Float(2, precision=bits) ** exponent
            )
        case (("Named" | "Held"), Expr() as value):
            return getattr(nodes, kind)(value)
        case "Choice", Expr() as index, tuple(options) if _are_formulas(options):
            return nodes.Choice(index, options)
        case "Checked", Expr() as value, Basic() as test, str(complaint):
            return nodes.Checked(value, test, complaint)
        case "Loop", int(), Bound(), carried, start, body, Basic(), _:
            if _are_formulas((*carried, *start, *body)) and len(carried) == len(start) == len(body):
                return nodes.Loop(*content[:-1], Tangents())
        case "Sum", list(rows), row, terms:
            if _are_formulas((*row, *terms)) and np.shape(rows)[1:] == (len(row),):
                return nodes.Sum(Constants(rows), row, terms)
        case "Element", (nodes.Loop() | nodes.Sum()) as loop, int(index):
            if 0 <= index < len(loop.body if isinstance(loop, nodes.Loop) else loop.terms):
                return nodes.Element(loop, index)
        case "distribution", str(name), tuple(arguments):
            return _FAMILIES[name](**dict(arguments))
        case "family", str(name), tuple(arguments), tuple(rules), int(normals), components:
            family = {"rules": dict(rules), "normals": normals, "__module__": __name__}
            components = [_Component(*component) for component in components]
            return type(name, (_Family,), family)(dict(arguments), components)
        case "draw", Distribution() as distribution, int(depth):
            inner = (Bound.of("pass", len(outer) + level) for level in range(depth))
            step.random.counters = (*outer, *inner)
            step.draw(distribution)
            step.random.counters = outer
            return step.draws[-1]
        case "drawn", Draw() as draw, int(component):
            return draw.values[component]
        case "result", result:
            return result
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind in _OPERATIONS and _are_formulas(content):
        return _OPERATIONS[kind](*content)
    raise InputError(f"the stored model is damaged at an entry of kind {kind!r}")


def _are_formulas(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Basic) for value in values)


def _random_symbol(position: int) -> Symbol:
    return Variable(f"stored_random_{position}", real=True)


@dataclass
class _NotedRandomness(Randomness):
    """Notes each request, and answers with a symbol."""

    requests: list[tuple[str, tuple[Expr, ...]]] = field(default_factory=list)

    def _sample(self, sampler: str, *arguments: Any) -> Expr:
        asked = arguments[:2]  # the binomial's third follows from its second
        self.requests.append((sampler, tuple(sympy.sympify(a, strict=True) for a in asked)))
        return _random_symbol(len(self.requests) - 1)


class _Component(NamedTuple):
    """The formulas of one component of a user's own family."""

    requests: Sequence[tuple[str, tuple[Expr, ...]]]
    sample: Expr
    log_pdf: Expr | None
    moments: tuple[Expr, Expr] | None
    bounds: tuple[Any, ...]

    @classmethod
    def of(cls, family: Univariate, i: int) -> "_Component":
        random, density = _NotedRandomness("stored"), None
        sample = family.formula("sample", random, **family.each(checked=True)[i])
        if family._has_formula_for_density:
            arguments = family.each(checked=not family.guards_itself)[i]
            density = sympy.sympify(family.formula("log_pdf", _VALUE, **arguments), strict=True)
        moments = family.known_moments and (family.mean[i], family.variance[i])
        low, high, discrete, closed = family.support[i]
        bounds = *sympy.sympify((low, high), strict=True), bool(discrete), bool(closed)
        return cls(random.requests, sympy.sympify(sample, strict=True), density, moments, bounds)


class _Family(Univariate):
    """A user's own family, read back."""

    def __init__(self, arguments: Mapping[str, Any], components: list[_Component]) -> None:
        super().__init__(**arguments)
        for one in components:
            formulas = [one.sample, *one.bounds[:2], *(one.moments or ())]
            if not _are_formulas(formulas + ([] if one.log_pdf is None else [one.log_pdf])):
                raise InputError(f"the stored model is damaged in {self.name}")
        self._components = components

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Family) and self._components == other._components

    __hash__ = Distribution.__hash__

    def each(self, checked: bool = False) -> list[dict[str, Any]]:
        return [{"component": component} for component in self._components]

    @property
    def _has_formula_for_density(self) -> bool:
        return self._components[0].log_pdf is not None

    def sample(self, random: Randomness, component: _Component) -> Expr:
        values: dict[Basic, Expr] = {}
        for i, (sampler, arguments) in enumerate(component.requests):
            draw = getattr(random, _SAMPLERS[_SAMPLERS.index(sampler)])
            values[_random_symbol(i)] = draw(*substituted(arguments, values))
        return substituted([component.sample], values)[0]

    def log_pdf(self, value: Expr, component: _Component) -> Expr:
        return substituted([component.log_pdf], {_VALUE: value})[0]

    def moments(self, component: _Component) -> tuple[Expr, Expr] | None:
        return component.moments

    def bounds(self, component: _Component) -> Support:
        return Support(*component.bounds)
