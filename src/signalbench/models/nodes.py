"""What SymPy lacks for a model's formulas: named values, random draws, loops and sums.

Each is a leaf to SymPy, so that a long calculation stays a graph of small expressions rather than
one huge tree. `free_symbols` and `subs` see through them; `has` and `atoms` do not.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Basic, Expr, Piecewise, Symbol
from sympy.core.expr import AtomicExpr

# Among the free symbols of whatever depends on a draw from the stream of random numbers.
RANDOM = Symbol("random_stream")
SMALL = 12  # the most operations and operands in an expression that is not worth naming


class Variable(Symbol):
    """A symbol of ours, as against one that the user made."""

    __slots__ = ()


class Bound(Variable):
    """A symbol that has a value only within a loop or a sum, which has `depth` others around it."""

    __slots__ = ()

    @classmethod
    def of(cls, role: str, depth: int, position: int = 0) -> Self:
        return cls(f"{role}{depth}" if role == "pass" else f"{role}{depth}_{position}", real=True)

    @property
    def description(self) -> tuple[str, int, int]:
        """The arguments of `of`."""
        role, (depth, *position) = self.name.rstrip("0123456789_"), re.findall(r"\d+", self.name)
        return role, int(depth), int(position[0]) if position else 0


INDEX = Variable("step_index", real=True)
DT = Variable("step_dt", nonnegative=True)


def symbols(prefix: str, count: int) -> tuple[Symbol, ...]:
    """Real symbols: prefix0, prefix1, ..."""
    return tuple(Variable(f"{prefix}{i}", real=True) for i in range(count))


class Node(AtomicExpr):
    """A real value computed from `operands`. Nodes with the same content are equal."""

    is_real = is_commutative = True
    is_number = is_comparable = False

    content: tuple[Any, ...]
    operands: tuple[Basic, ...]
    key: bytes
    free: frozenset[Symbol]

    def __new__(cls, *content: Any) -> Self:
        node = super().__new__(cls)
        node.content = content
        node.key = _digest(cls.__name__, _described(content))
        node.operands = tuple(node._unpack(*content))
        node.free = free_symbols(node.operands)
        return node

    def _unpack(self, *content: Any) -> Iterable[Basic]:
        """Keep the content under its names, and return the operands."""
        raise NotImplementedError

    @property
    def free_symbols(self) -> set[Symbol]:
        return set(self.free)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.content

    def _hashable_content(self) -> tuple[bytes]:
        return (self.key,)

    def _sympystr(self, printer: object) -> str:
        return f"{type(self).__name__.lower()}_{self.key.hex()[:8]}"

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        raise TypeError("SymPy cannot differentiate the result of a loop or a draw")

    def _eval_subs(self, old: Basic, new: Expr) -> Expr:
        return substituted([self], {old: new})[0]

    def _xreplace(self, rule: Mapping[Basic, Any]) -> tuple[Expr, bool]:
        (result,) = substituted([self], {old: sympy.sympify(new) for old, new in rule.items()})
        return result, result is not self


class Named(Node):
    """`Named(definition)`: an intermediate value."""

    def _unpack(self, definition: Expr) -> Iterable[Basic]:
        return [definition]

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        return named(self.operands[0].diff(symbol))


class Held(Named):
    """`Held(value)`: a value that derivatives take as constant, such as a solver's step size."""


class Choice(Named):
    """`Choice(index, options)`: the option at that index, and NaN if there is none."""

    def _unpack(self, index: Expr, options: tuple[Expr, ...]) -> Iterable[Basic]:  # type: ignore[override]
        self.index, self.options = index, options
        index = named(index)
        return [Piecewise(*((a, sympy.Eq(index, i)) for i, a in enumerate(options)))]


class Checked(Node):
    """`Checked(value, test, complaint)`: the value where the test holds, and NaN elsewhere."""

    def __new__(cls, value: Expr, test: Basic, complaint: str) -> Expr:
        return value if test is sympy.true else super().__new__(cls, value, test, complaint)

    def _unpack(self, value: Expr, test: Basic, complaint: str) -> Iterable[Basic]:
        self.complaint = complaint
        return [value, test]


class Sample(Node):
    """`Sample(sampler, arguments, label, counters)`: a draw by one of the exact samplers.

    The label tells it from other draws. It is made afresh whenever one of the counters moves.
    """

    def _unpack(
        self, sampler: str, arguments: tuple[Expr, ...], label: str, counters: tuple[Symbol, ...]
    ) -> Iterable[Basic]:
        self.sampler, self.arguments = sampler, arguments
        return [*arguments, *counters, RANDOM]


class Tangents(NamedTuple):
    """The derivatives T of a loop's values in `width` variables, as (row, column, value) entries.

    T begins as `start`, and each pass replaces it by `through` T + `direct`.
    """

    width: int = 0
    start: tuple[tuple[int, int, Expr], ...] = ()
    through: tuple[tuple[int, int, Expr], ...] = ()
    direct: tuple[tuple[int, int, Expr], ...] = ()


class Loop(Node):
    """`Loop(count, counter, carried, start, body, busy, tangents)`; its `Element`s are results.

    The `carried` symbols begin as `start`, and are replaced by `body` `count` times, while the
    counter runs from 0. The results are their last values, and then the tangents row by row.
    Once the test `busy` fails, the body must change nothing, so the loop may be left.
    """

    def _unpack(
        self,
        count: int,
        counter: Symbol,
        carried: tuple[Symbol, ...],
        start: tuple[Expr, ...],
        body: tuple[Expr, ...],
        busy: Basic,
        tangents: Tangents,
    ) -> Iterable[Basic]:
        self.passes, self.counter, self.carried = count, counter, carried
        self.start, self.body, self.busy, self.tangents = start, body, busy, tangents
        slopes = (value for _, _, value in (*tangents.through, *tangents.direct))
        invariants = _invariants([*body, busy, *slopes], {counter, *carried})
        return [*start, *(value for _, _, value in tangents.start), *invariants]


class Constants:
    """A constant matrix of numbers."""

    def __init__(self, rows: ArrayLike) -> None:
        self.rows = np.array(rows, float)
        self.key = _digest(self.rows.shape, self.rows.tobytes()).hex()

    def __repr__(self) -> str:
        return f"table_{self.key}"


class Sum(Node):
    """`Sum(table, row, terms)`, whose `Element`s are the terms, added up over the table's rows.

    The symbols in `row` stand for one row's entries.
    """

    def _unpack(
        self, table: Constants, row: tuple[Symbol, ...], terms: tuple[Expr, ...]
    ) -> Iterable[Basic]:
        self.table, self.row, self.terms = table, row, terms
        return _invariants(terms, set(row))


def _invariants(expressions: Iterable[Basic], bound: set[Symbol]) -> Iterator[Basic]:
    """The largest parts that have none of the bound symbols."""

    def invariant(part: Basic) -> bool:
        return bound.isdisjoint(_facts(part).free)

    return filter(invariant, walk(expressions, leaf=invariant))


class Element(Node):
    """`Element(loop, index)`: one result of a loop or a sum."""

    def _unpack(self, loop: Loop | Sum, index: int) -> Iterable[Basic]:
        self.loop, self.index = loop, index
        return [loop]


def named(expression: Expr) -> Expr:
    """The same value, as a leaf unless it is small. SymPy would multiply out a Piecewise."""
    parts = list(islice(sympy.preorder_traversal(expression), SMALL + 1))
    if len(parts) > SMALL or any(isinstance(part, Piecewise) for part in parts):
        return Named(expression)
    return expression


def operands(node: Basic) -> Sequence[Basic]:
    """What it is computed from. For a Piecewise: a value, its test, the next value, and so on."""
    if isinstance(node, Node):
        return node.operands
    if isinstance(node, Piecewise):
        return [part for branch in node.args for part in branch.args]
    return [_rejoined(node)] if is_split_exponential(node) else node.args


def is_split_exponential(node: Basic) -> bool:
    """Whether it is like 5e-435 * exp(x), which is what SymPy makes of exp(x - 1000.0).

    Both factors may lie beyond a double's range, so its one operand is the two joined again.
    """
    return bool(
        node.is_Mul
        and node.args[0].is_Float
        and not 1e-40 < abs(node.args[0]) < 1e40
        and any(isinstance(factor, sympy.exp) for factor in node.args)
    )


def _rejoined(product: Expr) -> Expr:
    number, *factors = product.args
    exponents = [factor.args[0] for factor in factors if isinstance(factor, sympy.exp)]
    power = sympy.exp(Named(sympy.Add(sympy.log(abs(number)), *exponents)))
    return sympy.Mul(sympy.sign(number), power, *(f for f in factors if f.func is not sympy.exp))


def walk(
    roots: Iterable[Basic],
    done: Container[Basic] = (),
    leaf: Callable[[Basic], bool] = lambda _: False,
    below: Callable[[Basic], Sequence[Basic]] = operands,
) -> Iterator[Basic]:
    """Each distinct part that is not `done`, after its operands. A `leaf` is not looked into."""
    seen: set[Basic] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            if node not in done:
                yield node
        elif node not in seen and node not in done:
            seen.add(node)
            stack.append((node, True))
            if not leaf(node):
                stack.extend((part, False) for part in reversed(below(node)))


def substituted(expressions: Sequence[Expr], values: Mapping[Basic, Expr]) -> list[Expr]:
    """With some symbols or nodes replaced, within nodes too."""
    done, suspects = dict(values), free_symbols(values)

    def untouched(part: Basic) -> bool:
        return suspects.isdisjoint(_facts(part).free)

    def rebuilt(content: Any) -> Any:
        if isinstance(content, tuple):
            parts = map(rebuilt, content)
            return Tangents(*parts) if isinstance(content, Tangents) else tuple(parts)
        if not isinstance(content, Basic) or untouched(content):
            return content
        if content not in done:
            below = content.content if isinstance(content, Node) else content.args
            done[content] = content.func(*rebuilt(below)) if below else content
        return done[content]

    for part in walk(expressions, done, untouched):  # from the bottom, to keep the stack shallow
        rebuilt(part)
    return list(map(rebuilt, expressions))


def free_symbols(expressions: Iterable[Basic]) -> frozenset[Symbol]:
    """Like SymPy's, but visiting a shared part once."""
    return frozenset().union(*(_facts(expression).free for expression in expressions))


class _Facts(NamedTuple):
    key: bytes
    free: frozenset[Symbol]


_known: dict[Basic, _Facts] = {}
_MOST_KNOWN = 200_000


def _facts(expression: Basic) -> _Facts:
    global _known
    if len(_known) > _MOST_KNOWN:
        _known = {}  # not cleared, since another thread may be reading it
    known = _known
    if expression not in known:
        for part in walk([expression], known, leaf=lambda part: isinstance(part, Node)):
            if isinstance(part, Node):
                known[part] = _Facts(part.key, part.free)
            elif below := [known[operand] for operand in operands(part)]:
                key = _digest(type(part).__name__, [facts.key for facts in below])
                known[part] = _Facts(key, frozenset().union(*(facts.free for facts in below)))
            else:
                key = _digest(type(part).__name__, part._hashable_content())
                known[part] = _Facts(key, frozenset(part.free_symbols))
    return known[expression]


def _described(content: Any) -> Any:
    if isinstance(content, Basic):
        return _facts(content).key
    return list(map(_described, content)) if isinstance(content, tuple) else content


def _digest(*description: Any) -> bytes:
    return hashlib.blake2b(repr(description).encode(), digest_size=16).digest()
