"""Derivatives by the chain rule, at a cost in proportion to the number of distinct operations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count, product

import sympy
from sympy import Basic, Expr, Piecewise, Symbol

from signalbench.errors import InputError
from signalbench.models.nodes import (
    Bound,
    Checked,
    Element,
    Held,
    Loop,
    Named,
    Sample,
    Sum,
    Tangents,
    free_symbols,
    is_split_exponential,
    named,
    operands,
    walk,
)

Gradient = dict[int, Expr]  # by the variable's position, without the zeros

_STEPS = (sympy.floor, sympy.ceiling, sympy.sign, sympy.Heaviside, Held)


def gradients(expressions: Sequence[Expr], variables: Sequence[Symbol]) -> list[Gradient]:
    """A jump, as in sign, floor or Mod, adds nothing to a slope."""
    wanted = frozenset(variables)
    slopes: dict[Basic, Gradient] = {v: {j: sympy.S.One} for j, v in enumerate(variables)}
    loops: dict[Loop, Loop] = {}
    sums: dict[Sum, list[Gradient]] = {}

    def flat(part: Basic) -> bool:
        smooth = isinstance(part, Expr) and not isinstance(part, _STEPS)
        return not smooth or wanted.isdisjoint(free_symbols([part]))

    for part in walk(expressions, slopes, leaf=flat):
        if flat(part):
            slopes[part] = {}
        elif isinstance(part, Loop):
            loops[part], slopes[part] = _with_tangents(part, variables, slopes), {}
        elif isinstance(part, Sum):
            sums[part], slopes[part] = _of_sum(part, variables), {}
        elif isinstance(part, Element) and isinstance(part.loop, Sum):
            slopes[part] = sums[part.loop][part.index]
        elif isinstance(part, Element) and isinstance(part.loop, Loop):
            first = len(loops[part.loop].carried) + part.index * len(variables)
            used = (j for j, variable in enumerate(variables) if variable in part.free)
            slopes[part] = {j: Element(loops[part.loop], first + j) for j in used}
        else:
            slopes[part] = _chain(part, [slopes[operand] for operand in operands(part)])
    return [slopes[expression] for expression in expressions]


def _chain(node: Expr, inner: list[Gradient]) -> Gradient:
    if isinstance(node, Named | Checked) or is_split_exponential(node):
        return inner[0]
    if isinstance(node, Sample):
        raise InputError("a random draw has no derivative; use particles or an ensemble")
    if isinstance(node, Piecewise):
        branches = [(slopes, test) for slopes, (_, test) in zip(inner[::2], node.args, strict=True)]
        return {
            j: named(Piecewise(*((slopes.get(j, 0), test) for slopes, test in branches)))
            for j in sorted(set().union(*inner))
        }
    terms = defaultdict(list)
    for i, slopes in enumerate(inner):
        if slopes:
            partial = named(_partial(node, i))
            for j, slope in slopes.items():
                terms[j].append(slope if partial is sympy.S.One else partial * slope)
    sums = {j: named(sympy.Add(*terms[j])) for j in sorted(terms)}
    return {j: slope for j, slope in sums.items() if slope is not sympy.S.Zero}


def _partial(node: Expr, i: int) -> Expr:
    """The derivative of one operation in its operand i."""
    if node.is_Add or isinstance(node, sympy.frac):
        return sympy.S.One
    if node.is_Mul:
        return sympy.Mul(*(named(factor) for k, factor in enumerate(node.args) if k != i))
    arguments = [named(argument) for argument in node.args]
    if node.is_Pow:
        base, exponent = arguments
        if i:
            return named(node) * sympy.log(base)
        slope = exponent * base ** (exponent - 1)
        # A root's is infinite at zero, and would spoil the zero slope of sqrt(Max(x, 0)) below it.
        is_root = exponent.is_Number and 0 < exponent < 1
        return Piecewise((0, sympy.Eq(Named(base), 0)), (slope, True)) if is_root else slope
    if isinstance(node, sympy.Mod):
        return -sympy.floor(arguments[0] / arguments[1]) if i else sympy.S.One
    places, rule = _rule(node.func, len(arguments), i)
    return rule.xreplace(dict(zip(places, arguments, strict=True)))


@cache
def _rule(function: type, arity: int, i: int) -> tuple[Sequence[Symbol], Expr]:
    """On real arguments: SymPy's slope of abs would otherwise allow for complex ones."""
    places = sympy.symbols(f"argument:{arity}", real=True)
    return places, function(*places).diff(places[i])


def _of_sum(total: Sum, variables: Sequence[Symbol]) -> list[Gradient]:
    """Each result's slopes, as the results of one more sum over the same table."""
    slopes = gradients(total.terms, variables)
    terms = tuple(slope for gradient in slopes for slope in gradient.values())
    summed, places = Sum(total.table, total.row, terms), count()
    return [{j: Element(summed, next(places)) for j in gradient} for gradient in slopes]


def _with_tangents(loop: Loop, variables: Sequence[Symbol], outer: dict[Basic, Gradient]) -> Loop:
    loop, width = _carrying_tangents(loop), len(variables)
    first = (outer.get(value, {}) for value in loop.start)
    start = [(i, j, slope) for i, slopes in enumerate(first) for j, slope in slopes.items()]
    body = gradients(loop.body, [*variables, *loop.carried])
    entries = [(i, j, slope) for i, slopes in enumerate(body) for j, slope in slopes.items()]
    through = tuple((i, j - width, slope) for i, j, slope in entries if j >= width)
    direct = tuple((i, j, slope) for i, j, slope in entries if j < width)
    return Loop(*loop.content[:-1], Tangents(width, tuple(start), through, direct))


def _carrying_tangents(loop: Loop) -> Loop:
    """The same results, with any tangents among the carried values, to be differentiated again."""
    (width, start, through, direct), size = loop.tangents, len(loop.carried)
    if not width:
        return loop
    depth = loop.counter.description[1]
    own = [Bound.of("carried", depth, size + k) for k in range(size * width)]
    first, body = [sympy.S.Zero] * len(own), [sympy.S.Zero] * len(own)
    for i, j, value in start:
        first[i * width + j] = value
    for i, j, value in direct:
        body[i * width + j] = value
    for (i, k, value), j in product(through, range(width)):
        body[i * width + j] += value * own[k * width + j]
    parts = (*loop.carried, *own), (*loop.start, *first), (*loop.body, *body)
    return Loop(loop.passes, loop.counter, *parts, loop.busy, Tangents())


def is_affine(expressions: Iterable[Expr], variables: Iterable[Symbol]) -> bool:
    """Whether each is a constant plus multiples of the variables, by its form."""
    wanted = frozenset(variables)

    def constant(part: Basic) -> bool:
        return wanted.isdisjoint(free_symbols([part]))

    def keeps_lines(part: Basic) -> bool:
        if isinstance(part, Loop):
            return is_affine(part.body, {*wanted, *_reached(part, wanted)})
        if isinstance(part, Sum):
            return is_affine(part.terms, wanted)
        if part.is_Mul:
            return sum(not constant(factor) for factor in part.args) == 1
        return part.is_Symbol or part.is_Add or isinstance(part, Piecewise | Named | Element)

    return all(constant(part) or keeps_lines(part) for part in walk(expressions, leaf=constant))


def _reached(loop: Loop, variables: frozenset[Symbol]) -> set[Symbol]:
    """The carried symbols that come to depend on the variables."""
    sources: dict[Symbol, frozenset[Symbol]] = {
        symbol: free_symbols(values)
        for symbol, *values in zip(loop.carried, loop.start, loop.body, strict=True)
    }
    reached = set(variables)
    while more := {s for s, free in sources.items() if free & reached} - reached:
        reached |= more
    return reached
