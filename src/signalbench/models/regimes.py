"""Which components of the state take a few whole values, however the model spells them.

A regime is drawn from a finite distribution. A copy of it, or any formula of regimes without
noise of its own, is a regime too. Their values are found by applying the formulas to the values
known so far, until no more appear.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np
import sympy
from sympy import Expr, Piecewise, Symbol, oo

from signalbench.core.arrays import Array
from signalbench.models.distributions import Distribution, Independent, Mixture, Support
from signalbench.models.distributions.base import MOST_OUTCOMES, Seen, if_seen
from signalbench.models.distributions.combined import log_sum
from signalbench.models.distributions.compound import Compound
from signalbench.models.interpreter import on_arrays, python_function
from signalbench.models.nodes import Named, free_symbols, substituted, symbols
from signalbench.models.step import Draw

MOST_ROUNDS = 256  # after which a component that still finds new values is taken for a counter

Options = list[Expr] | None  # the formulas of which a component takes one; None if it is not so


def regime_values(
    state: Sequence[Symbol], initial: Distribution, transition: Distribution, draws: Sequence[Draw]
) -> dict[int, Array]:
    """The values of each such component, by its position in the state."""
    values = [value for draw in draws for value in draw.values]
    drawn = dict(zip(values, symbols("drawn", len(values)), strict=True))
    inner = [one for draw in draws for one in _options(draw.distribution)]
    rules = {drawn[value]: options for value, options in zip(values, inner, strict=True)}
    for symbol, first, later in zip(state, _options(initial), _options(transition), strict=True):
        rules[symbol] = first + later if first and later else None
    found = _closure({s: substituted(options, drawn) for s, options in rules.items() if options})
    return {i: found[symbol] for i, symbol in enumerate(state) if symbol in found}


def _options(distribution: Distribution) -> list[Options]:
    if isinstance(distribution, Independent):
        return [options for part in distribution.parts for options in _options(part)]
    if isinstance(distribution, Mixture):
        each = zip(*map(_options, distribution.parts), strict=True)
        return [None if None in own else [one for part in own for one in part] for own in each]
    options: list[Options] = []
    for i, support in enumerate(distribution.support):
        low, high = support.numeric()
        if _is_certain(distribution, i):
            options.append([distribution.mean[i]])
        elif support.discrete and high - low < MOST_OUTCOMES:
            options.append(list(map(sympy.Integer, range(math.ceil(low), math.floor(high) + 1))))
        else:
            options.append(None)
    return options


def _is_certain(distribution: Distribution, i: int) -> bool:
    if distribution.known_moments is None or distribution.periods[i]:
        return False
    return bool(distribution.variance[i].is_Number and distribution.variance[i].is_zero)


def _closure(rules: dict[Symbol, list[Expr]]) -> dict[Symbol, Array]:
    """The values that each symbol reaches, for those that reach a few whole ones."""
    found = {symbol: np.empty(0) for symbol in _closed(rules, rules)}
    formulas = {symbol: [_Formula(option) for option in rules[symbol]] for symbol in found}
    for turn in range(MOST_ROUNDS + len(rules) + 1):
        grown = {
            symbol: np.unique(np.concatenate([one(found) for one in formulas[symbol]]))
            for symbol in found
        }
        growing = {symbol for symbol in found if len(grown[symbol]) > len(found[symbol])}
        if not growing:
            return found
        endless = growing if turn >= MOST_ROUNDS else ()
        whole = {s for s, own in grown.items() if s not in endless and not (own % 1).any()}
        found = {symbol: grown[symbol] for symbol in _closed(whole, rules)}
    return {}


def _closed(among: Iterable[Symbol], rules: Mapping[Symbol, list[Expr]]) -> set[Symbol]:
    """The most of them whose formulas use no other symbol."""
    kept = set(among)
    while stray := {symbol for symbol in kept if not free_symbols(rules[symbol]) <= kept}:
        kept -= stray
    return kept


class _Formula:
    """Its values at every combination of its symbols' values; a fraction, if those are many."""

    def __init__(self, expression: Expr) -> None:
        self.used = sorted(free_symbols([expression]), key=str)
        self.function = python_function(self.used, [expression], on_arrays())

    def __call__(self, found: Mapping[Symbol, Array]) -> Array:
        given = [found[symbol] for symbol in self.used]
        if math.prod(map(len, given)) > MOST_OUTCOMES:
            return np.array([0.5])
        with np.errstate(all="ignore"):
            values = np.ravel(self.function(*np.meshgrid(*given))[0])
        return values[np.isfinite(values)]  # a combination that has no value is never reached


class Enumerated(Compound):
    """A distribution that takes the listed `values` only, with a probability for each.

    Each of the `cases` is the probability of what `step.draw` gave, and the distribution then.
    """

    has_density = True

    def __init__(
        self,
        given: Distribution,
        cases: Sequence[tuple[Expr, Distribution]],
        values: Sequence[Array],
    ) -> None:
        super().__init__(given)
        self.cases, self.values = cases, values

    @property
    def support(self) -> list[Support]:
        return list(map(support_of, self.values))

    @cached_property
    def outcomes(self) -> Array:
        return np.array(list(product(*self.values)))

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        return _log_mixed(self.cases, value, seen)


def support_of(values: Array) -> Support:
    return Support(sympy.Integer(int(values[0])), sympy.Integer(int(values[-1])), discrete=True)


def _log_mixed(
    cases: Iterable[tuple[Expr, Distribution]], value: Sequence[Expr], seen: Seen
) -> Expr:
    terms = (sympy.log(Named(p)) + Named(_log_mass(one, value, seen)) for p, one in cases)
    return log_sum([Named(term) for term in terms])


def _log_mass(distribution: Distribution, value: Sequence[Expr], seen: Seen) -> Expr:
    if isinstance(distribution, Mixture):
        return _log_mixed(zip(distribution.weights, distribution.parts, strict=True), value, seen)
    if isinstance(distribution, Independent):
        parts = distribution.slices()
        return sympy.Add(*(_log_mass(one, value[at], seen and seen[at]) for one, at in parts))
    if distribution.has_density and distribution.discrete:
        return distribution.log_density_at(value, seen)
    matches = (sympy.Eq(a, Named(b)) for a, b in zip(value, distribution.mean, strict=True))
    terms = (Named(Piecewise((0, match), (-oo, True))) for match in matches)
    return sympy.Add(*(if_seen(term, seen, i) for i, term in enumerate(terms)))
