"""What every distribution declares, and what algorithms may ask of it."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy
from sympy import Basic, Expr, Piecewise, Symbol, oo

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.distributions.arguments import Requirement
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import RANDOM, free_symbols, named

MOST_OUTCOMES = 4096
_BELOW_ALL = -oo

Seen = Sequence[Expr] | None  # 1 or 0 for each component; None if all are seen


class Support(NamedTuple):
    """The values that one component may take.

    Parameters
    ----------
    low, high : numbers or expressions
    discrete : whether it takes whole numbers only
    closed : whether it may equal a finite bound

    >>> import signalbench as sb
    >>> sb.Binomial(10, 0.5).support == [sb.Support(0, 10, discrete=True)]
    True
    """

    low: Any = -oo
    high: Any = oo
    discrete: bool = False
    closed: bool = True

    @property
    def is_unlimited(self) -> bool:
        """Whether it is plainly the whole real line."""
        return self.low is _BELOW_ALL and self.high is oo and not self.discrete

    def holds(self, value: Expr) -> Basic:
        """The test of whether the value is among them."""
        tests = []
        if self.low != -oo:
            tests.append(value >= self.low if self.closed else value > self.low)
        if self.high != oo:
            tests.append(value <= self.high if self.closed else value < self.high)
        if self.discrete and not value.is_integer:
            tests.append(sympy.Eq(sympy.floor(value), value))
        return sympy.And(*tests)

    def numeric(self) -> tuple[float, float]:
        """The bounds. One that depends on a symbol counts as infinite."""
        low, high = sympy.sympify(self.low), sympy.sympify(self.high)
        return (
            float(low) if low.is_number else -math.inf,
            float(high) if high.is_number else math.inf,
        )


class Distribution(ABC):
    """A distribution over `size` components. For a new family, derive from `Univariate`.

    Algorithms ask what it can do, and refuse one that lacks what they need.

    >>> import signalbench as sb
    >>> counts = sb.Poisson([2, 3])
    >>> counts.size, counts.discrete, counts.has_density, counts.is_normal, counts.mean
    (2, True, True, False, [2, 3])
    """

    size: int
    requirements: list[Requirement]

    @property
    @abstractmethod
    def support(self) -> list[Support]: ...

    @abstractmethod
    def draw_with(self, random: Randomness) -> list[Expr]:
        """One value for each component."""

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr | None:
        """With every constant, and with unseen components integrated out. None if unknown."""
        return None

    @property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        """The means and the variances, given any values drawn inside the arguments."""
        return None

    @property
    def noise_count(self) -> int:
        """How many standard normal numbers, drawn beforehand, one draw takes."""
        return 0

    @property
    def independent(self) -> bool:
        """Whether its components are independent."""
        return True

    @property
    def diagonal(self) -> bool:
        """Whether its covariance is."""
        return self.independent

    @property
    def coordinate(self) -> Literal["identity", "log"] | None:
        """The function of its values that is Gaussian, if there is one."""
        return None

    @property
    def gaussian(self) -> Distribution | None:
        """The Normal that it is in its `coordinate`."""
        return None

    @property
    def periods(self) -> list[float]:
        """A full turn, for each component that is an angle; zero for the others."""
        return [0.0] * self.size

    @property
    def can_draw(self) -> bool:
        return True

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        """For a prior: each component's typical value, and roughly how far others lie from it."""
        if self.known_moments is None:
            return [(sympy.S.Zero, sympy.S.One)] * self.size
        return [(m, sympy.sqrt(v)) for m, v in zip(*self.known_moments, strict=True)]

    def observed(self) -> Distribution:
        """As the distribution of an observation, in which a mean that is an atan2 is an angle."""
        return self

    @property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def free_symbols(self) -> frozenset[Symbol]:
        return free_symbols(entry for need in self.requirements for entry in need.entries)

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        """Those that one component's own distribution depends on."""
        return self.free_symbols

    @property
    def definition(self) -> dict[str, Any]:
        """The arguments from which its class makes it again."""
        raise InputError(f"{self.name} cannot be stored; derive it from sb.Univariate")

    @property
    def is_compound(self) -> bool:
        """Whether its arguments hold values from `step.draw`."""
        return RANDOM in self.free_symbols

    @cached_property
    def has_density(self) -> bool:
        """For a discrete distribution, that is its probability function."""
        return not self.is_compound and self._has_formula_for_density

    @property
    def _has_formula_for_density(self) -> bool:
        return True

    @property
    def has_moments(self) -> bool:
        return not self.is_compound and self.known_moments is not None

    @property
    def is_censored(self) -> bool:
        """Whether a bound has a probability of its own, for which no Gaussian density can stand."""
        return False

    @property
    def uncensored(self) -> Distribution:
        """As it is before clipping. Any clipping inside a mixture remains."""
        return self

    @property
    def limits(self) -> list[Expr]:
        """Where it is clipped: each component's lower limit, and then each one's upper."""
        pairs = list(zip(self.support, self.uncensored.support, strict=True))
        lows = [-oo if own.low == whole.low else own.low for own, whole in pairs]
        highs = [oo if own.high == whole.high else own.high for own, whole in pairs]
        return list(map(sympy.sympify, lows + highs))

    @property
    def is_normal(self) -> bool:
        return self.coordinate == "identity"

    @property
    def discrete(self) -> bool:
        return all(one.discrete for one in self.support)

    @cached_property
    def outcomes(self) -> Array | None:
        """Every value that it may take, as (outcomes, size), where those are few and fixed."""
        bounds = [one.numeric() for one in self.support]
        if not self.discrete or math.prod(b - a + 1 for a, b in bounds) > MOST_OUTCOMES:
            return None
        return np.array(list(itertools.product(*(np.arange(a, b + 1) for a, b in bounds))))

    @property
    def mean(self) -> list[Expr]:
        return self._moments[0]

    @property
    def variance(self) -> list[Expr]:
        return self._moments[1]

    @cached_property
    def covariance(self) -> sympy.Matrix:
        matrix = sympy.zeros(self.size)
        for i, variance in enumerate(self.variance):
            matrix[i, i] = variance
        return matrix

    @property
    def _moments(self) -> tuple[list[Expr], list[Expr]]:
        if (moments := self.known_moments) is None:
            raise InputError(f"{self.name} has no mean and variance; use particles")
        return moments

    def draw(self, noise: Sequence[Expr]) -> list[Expr]:
        """One result per component, from `noise_count` independent standard normals."""
        # The label keeps these draws apart from those of any other distribution.
        label = f"{self.name} of {sorted(map(str, self.free_symbols))}"
        return self.draw_with(Randomness(label, normals=list(noise)))

    def log_density(self, value: Sequence[Expr], seen: Seen = None) -> list[Expr]:
        """One result, NaN if there is no density. A component whose `seen` is 0 is left out."""
        value = [sympy.sympify(entry, strict=True) for entry in value]
        density = self.log_density_at(value, seen) if self.has_density else None
        return [sympy.nan if density is None else density]

    def log_marginal(self, component: int, value: Expr) -> Expr:
        """The log density of one component, with the others integrated out."""
        alone = [sympy.Integer(k == component) for k in range(self.size)]
        return self.log_density_at([value] * self.size, alone)

    def description(self, noise: Sequence[Expr]) -> list[Expr]:
        """The means, the variances and a draw. Without moments, the draw stands for the mean."""
        draw = self.draw(noise[: self.noise_count])
        mean, variance = self.known_moments or (draw, [sympy.S.Zero] * self.size)
        return [*mean, *variance, *draw]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.requirements == other.requirements

    def __hash__(self) -> int:
        return hash((type(self), self.size))

    def __repr__(self) -> str:
        def shown(entries: Sequence[Expr]) -> str:
            texts = [f"{float(e):g}" if e.is_Number else str(e) for e in entries]
            return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

        arguments = (f"{need.argument}={shown(need.entries)}" for need in self.requirements)
        return f"{self.name}({', '.join(arguments)})"


class Composite(Distribution):
    """One that is made of others. It can do what all its `parts` can, and requires what they do."""

    def __init__(self, parts: Sequence[Distribution], size: int, *own: Requirement) -> None:
        for need in own:
            need.refuse_bad_numbers(self.name)
        self.parts, self.size = list(parts), size
        inherited = (need for part in parts for need in part.requirements)
        self.requirements = [*inherited, *(need for need in own if need.entries)]

    @property
    def noise_count(self) -> int:
        return sum(part.noise_count for part in self.parts)

    @property
    def independent(self) -> bool:
        return all(part.independent for part in self.parts)

    @property
    def can_draw(self) -> bool:
        return all(part.can_draw for part in self.parts)

    @property
    def is_censored(self) -> bool:
        return any(part.is_censored for part in self.parts)

    @property
    def _has_formula_for_density(self) -> bool:
        return all(part.has_density for part in self.parts)


def if_seen(term: Expr, seen: Seen, i: int) -> Expr:
    return term if seen is None else Piecewise((named(term), seen[i] > 0), (0, True))


def log_of(value: Expr) -> Expr:
    """The logarithm, with log(a * exp(b)) as log(a) + b: faster, and it cannot overflow."""
    factors = sympy.Mul.make_args(value)
    others = sympy.Mul(*(f for f in factors if not isinstance(f, sympy.exp)))
    if others.is_zero:
        return -oo
    return sympy.log(others) + sum(f.args[0] for f in factors if isinstance(f, sympy.exp))


def times(count: Expr, logarithm: Expr) -> Expr:
    """Their product, with 0 log 0 as 0."""
    if logarithm in (-oo, sympy.zoo):
        return Piecewise((0, sympy.Eq(count, 0)), (-oo, True))
    return named(Piecewise((0, sympy.Eq(count, 0)), (count * logarithm, True)))
