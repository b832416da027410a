"""Distributions made from one other: shifted and scaled, on the square root, or cut."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import sympy
from sympy import Expr, Piecewise, log, oo

from signalbench.errors import InputError
from signalbench.models.distributions.arguments import Requirement, components
from signalbench.models.distributions.base import Composite, Distribution, Seen, Support, if_seen
from signalbench.models.distributions.combined import as_distribution
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.formulas import symbols, to_python


class _Derived(Composite):
    def __init__(self, prior: Any, *requirements: Requirement) -> None:
        self.prior = as_distribution(prior)
        if any(one.discrete for one in self.prior.support):
            raise InputError(f"{self.name} takes a continuous distribution, not {self.prior}")
        if self.prior.is_censored:  # whose limits have probabilities, and no density to transform
            raise InputError(f"{self.name} cannot take a censored distribution; censor its result")
        super().__init__([self.prior], self.prior.size, *requirements)

    def __repr__(self) -> str:
        others = (f", {name}={value}" for name, value in self.definition.items() if name != "prior")
        return f"{self.name}({self.prior}{''.join(others)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and repr(self) == repr(other) and super().__eq__(other)

    __hash__ = Distribution.__hash__


class Scaled(_Derived):
    """shift + scale * x.

    Parameters
    ----------
    prior : the distribution of x
    shift, scale : the scale is above zero

    >>> import signalbench as sb
    >>> sb.Scaled(sb.Beta(3, 1), shift=-1, scale=2).mean
    [1/2]
    """

    def __init__(self, prior: Any, shift: Any = 0, scale: Any = 1) -> None:
        given = components(shift=shift, scale=scale)
        if len(given["shift"]) > 1:
            raise InputError("Scaled takes one shift and one scale")
        (self.shift,), (self.scale,) = given.values()
        super().__init__(
            prior,
            Requirement("shift", [self.shift], "finite"),
            Requirement("scale", [self.scale], "above zero"),
        )

    @property
    def definition(self) -> dict[str, Any]:
        return {"prior": self.prior, "shift": self.shift, "scale": self.scale}

    @property
    def support(self) -> list[Support]:
        def moved(bound: Any) -> Any:
            return bound if bound in (-oo, oo) else self.shift + self.scale * bound

        return [
            one._replace(low=moved(one.low), high=moved(one.high)) for one in self.prior.support
        ]

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        return [(self.shift + self.scale * c, self.scale * s) for c, s in self.prior.bulk]

    @property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        if self.prior.known_moments is None:
            return None
        means = [self.shift + self.scale * mean for mean in self.prior.mean]
        return means, [self.scale**2 * variance for variance in self.prior.variance]

    @cached_property
    def covariance(self) -> sympy.Matrix:
        return self.prior.covariance * self.scale**2

    def draw_with(self, random: Randomness) -> list[Expr]:
        return [self.shift + self.scale * value for value in self.prior.draw_with(random)]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        inner = self.prior.log_density_at([(v - self.shift) / self.scale for v in value], seen)
        return sympy.Add(inner, *(if_seen(-log(self.scale), seen, i) for i in range(self.size)))


class OnSquare(_Derived):
    """A positive value whose square has a given distribution.

    Parameters
    ----------
    prior : the distribution of the square

    >>> import signalbench as sb
    >>> sb.OnSquare(sb.Uniform(1, 9)).support[0].numeric()
    (1.0, 3.0)
    """

    def __init__(self, prior: Any) -> None:
        super().__init__(prior)
        if any(one.numeric()[0] < 0 for one in self.prior.support):
            raise InputError("a prior on a square must allow no negative value")

    @property
    def definition(self) -> dict[str, Any]:
        return {"prior": self.prior}

    @property
    def support(self) -> list[Support]:
        return [
            Support(sympy.sqrt(one.low), sympy.sqrt(one.high), closed=False)
            for one in self.prior.support
        ]

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        return [(sympy.sqrt(centre), sympy.sqrt(centre)) for centre, _ in self.prior.bulk]

    def draw_with(self, random: Randomness) -> list[Expr]:
        return [sympy.sqrt(value) for value in self.prior.draw_with(random)]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        slopes = (Piecewise((log(2 * v), v > 0), (-oo, True)) for v in value)
        inner = self.prior.log_density_at([v**2 for v in value], seen)
        return sympy.Add(inner, *(if_seen(slope, seen, i) for i, slope in enumerate(slopes)))


class Marginal(_Derived):
    """One component of a prior."""

    def __init__(self, prior: Distribution, component: int) -> None:
        super().__init__(prior)
        self.size, self.component = 1, component

    def __repr__(self) -> str:
        return f"{self.prior}[{self.component}]"

    @property
    def independent(self) -> bool:
        return True

    @property
    def support(self) -> list[Support]:
        return [self.prior.support[self.component]]

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        return [self.prior.bulk[self.component]]

    def draw_with(self, random: Randomness) -> list[Expr]:
        return [self.prior.draw_with(random)[self.component]]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        return if_seen(self.prior.log_marginal(self.component, value[0]), seen, 0)


class Truncated(_Derived):
    """A prior, cut to an interval and normalised again.

    Parameters
    ----------
    prior : a distribution with numbers for arguments
    low, high : the interval

    >>> import signalbench as sb
    >>> sb.Truncated(sb.Normal(0, 1), low=0).support[0].numeric()
    (0.0, inf)
    """

    def __init__(self, prior: Any, low: float = -math.inf, high: float = math.inf) -> None:
        super().__init__(prior)
        for name, bound in (("low", low), ("high", high)):
            if not isinstance(bound, Real) or isinstance(bound, bool) or math.isnan(bound):
                raise InputError(f"Truncated's {name} must be a finite number, not {bound!r}")
        if self.prior.free_symbols or not self.prior.has_density:
            raise InputError("Truncated is for priors, whose arguments are numbers")
        self.low, self.high = low, high
        self._whole = [one.numeric() for one in self.prior.support]
        self._kept = [(max(low, a), min(high, b)) for a, b in self._whole]
        if any(a >= b for a, b in self._kept):
            raise InputError(f"{self} allows no value; low must be below high")
        if self._kept != self._whole and not self.independent:
            raise InputError(
                f"{self.prior} cannot be cut, since its components are not independent"
            )

    @property
    def definition(self) -> dict[str, Any]:
        return {"prior": self.prior, "low": self.low, "high": self.high}

    @property
    def can_draw(self) -> bool:
        return False

    @property
    def support(self) -> list[Support]:
        return [Support(*sympy.sympify(bounds)) for bounds in self._kept]

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        pairs = []
        for (low, high), (centre, spread) in zip(self._kept, self.prior.bulk, strict=True):
            centre, reach = float(centre), min(float(spread), (high - low) / 2)
            if not low < centre < high:
                centre = low + reach if centre <= low else high - reach
            pairs.append((sympy.Float(centre), sympy.Float(reach)))
        return pairs

    def draw_with(self, random: Randomness) -> list[Expr]:
        raise InputError("Truncated has no sampler, so it can serve only as a prior")

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        cuts = [
            if_seen(Piecewise((-self._log_mass(i), one.holds(value[i])), (-oo, True)), seen, i)
            for i, one in enumerate(self.support)
            if self._kept[i] != self._whole[i]
        ]
        return sympy.Add(self.prior.log_density_at(value, seen), *cuts)

    def _log_mass(self, i: int) -> float:
        """Of component i's interval, before the cut."""
        value = symbols("value", 1)
        marginal = to_python([value], [self.prior.log_marginal(i, value[0])])
        (low, high), centre = self._kept[i], float(self.prior.bulk[i][0])
        return _log_integral(lambda x: marginal([x])[0], low, high, centre)


def _log_integral(
    log_density: Callable[[float], float], low: float, high: float, centre: float
) -> float:
    """Over the log of the distance from the nearest bound or the centre, so on any scale."""
    from scipy.special import logsumexp, roots_legendre

    nodes, weights = (array.tolist() for array in roots_legendre(12))
    terms = []
    for a, b in pairwise([low, centre, high] if low < centre < high else [low, high]):
        top = math.log(min((b - a) / 2, 1e150))
        for end, side in ((a, 1), (b, -1)):
            if math.isinf(end):
                continue

            def height(u: float, end: float = end, side: int = side) -> float:
                return log_density(end + side * math.exp(u)) + u

            # Panels one unit wide, of which only those that hold some mass are filled in.
            tops = [top - k for k in range(int(top) + 700)]
            heights = [h if math.isfinite(h := height(u - 1)) else -math.inf for u in tops]
            least = max(heights) - 40
            for u, rough in zip(tops, heights, strict=True):
                if rough > least:
                    points = zip(nodes, weights, strict=True)
                    terms += [height(u - (1 - x) / 2) + math.log(w / 2) for x, w in points]
    return float(logsumexp([term for term in terms if math.isfinite(term)]))
