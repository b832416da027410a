"""A distribution whose values are clipped, as by a sensor's range or a limit of detection.

A value at a bound has the probability of the whole tail beyond it. A Gaussian's tail has a
formula. Any other family's comes from its own density: by a sum for whole numbers, and otherwise
by Takahasi and Mori's (1974) double-exponential rule. Either is taken on the side away from the
distribution's bulk, where the density only falls.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Piecewise, Symbol, exp, log, oo, sqrt
from sympy.codegen.cfunctions import log1p

from signalbench.errors import InputError
from signalbench.models.distributions.arguments import Requirement, components
from signalbench.models.distributions.base import Composite, Distribution, Seen, Support, if_seen
from signalbench.models.distributions.combined import (
    IMPOSSIBLE,
    Independent,
    Mixture,
    as_distribution,
    log_sum,
)
from signalbench.models.distributions.normal import LOG_TWO_PI, Normal
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import (
    Bound,
    Constants,
    Element,
    Loop,
    Named,
    Sum,
    Tangents,
    free_symbols,
)

MOST_TERMS = 1_000_000  # of a tail of whole numbers
_STEPS = np.arange(-3.8, 4.3, 0.1)
_NODES = np.exp(np.pi / 2 * np.sinh(_STEPS))  # from 0 to infinity
_RULE = Constants(np.column_stack([_NODES, 0.1 * np.pi / 2 * np.cosh(_STEPS) * _NODES]))


class Censored(Composite):
    """A value below `low` is recorded as `low`, and one above `high` as `high`.

    Parameters
    ----------
    distribution : of the value before that; its components must be independent
    low, high : a value or one for each component; None for no bound on that side

    >>> import signalbench as sb
    >>> sb.Censored(sb.Normal(0, 1), low=0).support[0].numeric()
    (0.0, inf)
    """

    is_censored = True

    def __init__(self, distribution: Any, low: Any = None, high: Any = None) -> None:
        self.whole = as_distribution(distribution)
        self.size = self.whole.size
        if not self.whole.independent or any(self.whole.periods):
            raise InputError(f"Censored needs independent components, and no angle: {self.whole}")
        bounds = components(
            distribution=[0] * self.size,
            low=-oo if low is None else low,
            high=oo if high is None else high,
        )
        self.low, self.high = bounds["low"], bounds["high"]
        if len(self.low) != self.size:
            raise InputError(f"Censored has {self.size} components, but {len(self.low)} bounds")
        widths = [b - a for a, b in zip(self.low, self.high, strict=True) if a != -oo and b != oo]
        super().__init__(
            [self.whole],
            self.size,
            Requirement("low", [one for one in self.low if one != -oo], "finite"),
            Requirement("high", [one for one in self.high if one != oo], "finite"),
            Requirement("high less low", widths, "above zero"),
        )

    def __repr__(self) -> str:
        return f"Censored({self.whole}, low={self.low}, high={self.high})"

    @property
    def definition(self) -> dict[str, Any]:
        return {"distribution": self.whole, "low": self.low, "high": self.high}

    @property
    def uncensored(self) -> Distribution:
        return self.whole

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        bounds = self.low[component], self.high[component]
        return self.whole.symbols_of(component) | free_symbols(bounds)

    @property
    def support(self) -> list[Support]:
        supports = []
        for one, low, high in zip(self.whole.support, self.low, self.high, strict=True):
            whole = all(not bound.is_Float or float(bound) % 1 == 0 for bound in (low, high))
            low, high = one.low if low == -oo else low, one.high if high == oo else high
            supports.append(Support(low, high, one.discrete and whole))
        return supports

    @cached_property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        if not (self.whole.is_normal and self.whole.has_density):
            return None
        pairs = list(map(_moments, self.whole.mean, self.whole.variance, self.low, self.high))
        return [mean for mean, _ in pairs], [variance for _, variance in pairs]

    def draw_with(self, random: Randomness) -> list[Expr]:
        values = zip(map(Named, self.whole.draw_with(random)), self.low, self.high, strict=True)
        return [Named(Piecewise((a, x < a), (b, x > b), (x, True))) for x, a, b in values]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        terms = []
        for i, (y, low, high) in enumerate(zip(value, self.low, self.high, strict=True)):
            at_bounds = [
                (Named(_log_tail(self.whole, i, bound, side)), sympy.Eq(y, bound))
                for side, bound in ((-1, low), (1, high))
                if bound != side * oo
            ]
            inside = Named(self.whole.log_marginal(i, y)), (y > low) & (y < high)
            terms.append(if_seen(Piecewise(*at_bounds, inside, (-oo, True)), seen, i))
        return sympy.Add(*terms)


def _log_tail(distribution: Distribution, i: int, bound: Expr, side: int) -> Expr:
    """The log probability of the bound or beyond: above it for a side of 1, below for -1."""
    if isinstance(distribution, Independent):
        part, own = next(pair for pair in distribution.slices() if i < pair[1].stop)
        return _log_tail(part, i - own.start, bound, side)
    if isinstance(distribution, Mixture):
        tails = (Named(_log_tail(part, i, bound, side)) for part in distribution.parts)
        pairs = zip(distribution.weights, tails, strict=True)
        return log_sum([Named(log(Named(weight)) + tail) for weight, tail in pairs])
    if isinstance(gaussian := distribution.gaussian, Normal) and gaussian.has_density:
        if distribution.coordinate == "log":
            bound = Named(Piecewise((log(Named(bound)), Named(bound) > 0), (-oo, True)))
        return _log_phi(side * (gaussian.mean[i] - bound) / sqrt(gaussian.variance[i]))
    support, (centre, spread) = distribution.support[i], distribution.bulk[i]
    outward = side * Named(bound - centre) > 0
    away = Named(Piecewise((side, outward), (-side, True)))
    if support.discrete:
        nearest = side * sympy.ceiling(Named(side * bound))
        mass = _log_series(
            distribution, i, Piecewise((nearest, outward), (nearest - side, True)), away
        )
    else:
        end = Named(Piecewise((support.high, away > 0), (support.low, True)))
        mass = _log_integral(distribution, i, bound, away, end, spread)
    return Piecewise((mass, outward), (log1p(-exp(mass)), True))


def _log_series(distribution: Distribution, i: int, first: Expr, away: Expr) -> Expr:
    """Of the probabilities of first, first + away, and so on, until they no longer count."""
    first, counter = Named(first), Bound.of("pass", 0)
    top = Named(distribution.log_marginal(i, first))
    total, last = carried = Bound.of("carried", 0, 0), Bound.of("carried", 0, 1)
    term = exp(Named(distribution.log_marginal(i, first + away * counter)) - top)
    busy, start = last > 1e-16 * total, (sympy.S.Zero, sympy.S.One)
    added = Named(Piecewise((term, busy), (0, True)))
    loop = Loop(MOST_TERMS, counter, carried, start, (total + added, added), busy, Tangents())
    return Named(Piecewise((top + log(Element(loop, 0)), top > IMPOSSIBLE), (-oo, True)))


def _log_integral(
    distribution: Distribution, i: int, start: Expr, away: Expr, end: Expr, spread: Expr
) -> Expr:
    """Of the density from `start` to the support's `end`, which may be infinite."""
    node, weight = row = Bound.of("entry", 0, 0), Bound.of("entry", 0, 1)
    length, top = Named(away * (end - start)), Named(distribution.log_marginal(i, Named(start)))
    squeeze = Named(1 / (1 + spread * node / length))
    # Measured from a finite end, near which the density may be infinite.
    point = Piecewise(
        (end - away * length * squeeze, length < -IMPOSSIBLE), (start + away * spread * node, True)
    )
    height = Named(distribution.log_marginal(i, Named(point)) - top)
    term = Piecewise((weight * spread * squeeze**2 * exp(height), height < -IMPOSSIBLE), (0, True))
    total = Element(Sum(_RULE, row, (term,)), 0)
    return Named(Piecewise((top + log(total), (top > IMPOSSIBLE) & (length > 0)), (-oo, True)))


def _phi(z: Expr) -> Expr:
    return sympy.erfc(Named(-z / math.sqrt(2))) / 2


def _log_phi(z: Expr) -> Expr:
    """Far out, where the probability underflows, by its asymptotic series."""
    z = Named(z)
    series = log1p(-(z**-2) + 3 * z**-4 - 15 * z**-6 + 105 * z**-8)
    far = series - log(Named(-z)) - (z**2 + LOG_TWO_PI) / 2
    return Piecewise((far, z < -20), (log(Named(_phi(z))), True))


def _moments(mean: Expr, variance: Expr, low: Expr, high: Expr) -> tuple[Expr, Expr]:
    """Of a clipped Gaussian, from what each bound takes from those of a standard one."""
    shift, square = sympy.S.Zero, sympy.S.One
    for side, bound in ((-1, low), (1, high)):
        if bound != side * oo:
            z = Named(side * (bound - mean) / sqrt(variance))
            beyond, density = Named(_phi(-z)), Named(exp(-(z**2 + LOG_TWO_PI) / 2))
            shift += side * (z * beyond - density)
            square += (z**2 - 1) * beyond - z * density
    share = Named(square - Named(shift) ** 2)  # far past a bound, all but rounding cancels
    share = Piecewise((1e-10, share < 1e-10), (share, True))
    return mean + sqrt(variance) * Named(shift), variance * Named(share)
