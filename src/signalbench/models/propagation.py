"""The covariance that standard normal draws give to formulas, to first order in the draws.

Through a loop it is carried from pass to pass as in a Kalman filter, P' = A P Aᵀ + Q, where A is
the pass's Jacobian and Q comes from its own draws. For a differential equation these are the
moment equations of Särkkä and Solin (2019, section 9.1), on the solver's own sub-steps.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement

import sympy
from sympy import Basic, Expr, Symbol

from signalbench.models.calculus import Gradient, gradients
from signalbench.models.nodes import (
    RANDOM,
    Bound,
    Element,
    Loop,
    Sample,
    Tangents,
    Variable,
    named,
    substituted,
    walk,
)


def without_noise(expressions: Sequence[Expr]) -> list[Expr]:
    """With every draw at zero."""
    return substituted(expressions, dict.fromkeys(_samples(expressions), sympy.S.Zero))


def propagated(expressions: Sequence[Expr], depth: int = 0) -> list[list[Expr]]:
    """Their covariance. `depth` is the number of loops around them."""
    sources: list[Symbol] = []
    spread: dict[tuple[int, int], Expr] = {}  # the sources' own covariance

    def source() -> Symbol:
        sources.append(Variable(f"source{depth}_{len(sources)}", real=True))
        return sources[-1]

    draws = {part: source() for part in walk(expressions) if isinstance(part, Sample)}
    spread |= {(i, i): sympy.S.One for i in range(len(draws))}
    expressions = substituted(expressions, draws)
    while loop := next((p for p in walk(expressions) if _is_noisy_loop(p)), None):
        first, quiet = len(sources), without_noise([loop])[0]
        spread |= {(first + i, first + j): c for (i, j), c in _of_loop(loop, quiet, depth).items()}
        ends = {Element(loop, i): Element(quiet, i) + source() for i in range(len(loop.carried))}
        expressions = substituted(expressions, ends)
    entries = _sandwich(gradients(expressions, sources), spread)
    values = substituted(list(entries.values()), dict.fromkeys(sources, sympy.S.Zero))
    found, size = dict(zip(entries, values, strict=True)), range(len(expressions))
    return [[found.get((i, j), sympy.S.Zero) for j in size] for i in size]


def _of_loop(loop: Loop, quiet: Loop, depth: int) -> dict[tuple[int, int], Expr]:
    """The covariance that its own draws give to its results, without the zeros."""
    added, slopes = propagated(loop.body, depth + 1), gradients(quiet.body, loop.carried)
    noisy = {i for i, row in enumerate(added) if row[i] != 0}
    while more := {i for i, row in enumerate(slopes) if noisy & row.keys()} - noisy:
        noisy |= more
    pairs, size = list(combinations_with_replacement(sorted(noisy), 2)), len(loop.carried)
    level = loop.counter.description[1]
    own = {pair: Bound.of("carried", level, size + k) for k, pair in enumerate(pairs)}
    moved = _sandwich(slopes, own | {(j, i): entry for (i, j), entry in own.items()})
    both = Loop(
        loop.passes,
        loop.counter,
        (*loop.carried, *own.values()),
        (*loop.start, *[sympy.S.Zero] * len(own)),
        (*quiet.body, *(moved.get((i, j), 0) + added[i][j] for i, j in pairs)),
        loop.busy,
        Tangents(),
    )
    ends = {pair: Element(both, size + k) for k, pair in enumerate(pairs)}
    return ends | {(j, i): entry for (i, j), entry in ends.items()}


def _sandwich(
    slopes: Sequence[Gradient], middle: dict[tuple[int, int], Expr]
) -> dict[tuple[int, int], Expr]:
    """A P Aᵀ, for sparse A and P."""
    columns = sorted({k for _, k in middle})
    product = {}
    for i, row in enumerate(slopes):
        left = {k: _dot(row, {m: middle.get((m, k), 0) for m in row}) for k in columns}
        for j in range(i + 1):
            product[i, j] = product[j, i] = _dot(slopes[j], left)
    return product


def _dot(a: Gradient, b: Gradient) -> Expr:
    return named(sympy.Add(*(entry * b[k] for k, entry in a.items() if b.get(k, 0) != 0)))


def _is_noisy_loop(part: Basic) -> bool:
    return isinstance(part, Loop) and RANDOM in part.free


def _samples(expressions: Iterable[Expr]) -> Iterator[Sample]:
    for part in walk(expressions):
        if isinstance(part, Sample):
            yield part
        elif _is_noisy_loop(part):
            yield from _samples(part.body)
