"""Distributions made of several others: side by side, or mixed."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, Literal

import sympy
from sympy import Expr, Piecewise, Symbol, exp, log, oo

from signalbench.errors import InputError
from signalbench.models.distributions.arguments import Requirement, vector
from signalbench.models.distributions.base import Composite, Distribution, Seen, Support
from signalbench.models.distributions.discrete import category
from signalbench.models.distributions.normal import Normal
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import Choice, Named, free_symbols, named

IMPOSSIBLE = -1e300  # a log density below this is -inf, with which SymPy will not compare


def as_distribution(given: object) -> Distribution:
    """A distribution, or a list of them whose components are independent."""
    if isinstance(given, Distribution):
        return given
    if isinstance(given, list | tuple) and given:
        parts = [as_distribution(part) for part in given]
        return parts[0] if len(parts) == 1 else Independent(parts)
    raise InputError(
        f"{given!r} is not a distribution; give one, such as sb.Normal(mean=..., variance=...), "
        "a list of them, or sb.Exactly(...) for values without noise"
    )


class _Combined(Composite):
    def _draws(self, random: Randomness) -> list[list[Expr]]:
        return [part.draw_with(random.given(random.take(part.noise_count))) for part in self.parts]


class Independent(_Combined):
    """The components of several distributions, one after another. A list stands for one."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        super().__init__(parts, sum(part.size for part in parts))

    def __repr__(self) -> str:
        return repr(self.parts)

    @property
    def definition(self) -> dict[str, Any]:
        return {"parts": self.parts}

    @property
    def uncensored(self) -> Distribution:
        return Independent([part.uncensored for part in self.parts]) if self.is_censored else self

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        part, own = next(pair for pair in self.slices() if component < pair[1].stop)
        return part.symbols_of(component - own.start)

    @property
    def name(self) -> str:
        return f"[{', '.join(part.name for part in self.parts)}]"

    @property
    def support(self) -> list[Support]:
        return [one for part in self.parts for one in part.support]

    @property
    def periods(self) -> list[float]:
        return [period for part in self.parts for period in part.periods]

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        return [pair for part in self.parts for pair in part.bulk]

    @property
    def coordinate(self) -> Literal["identity", "log"] | None:
        first, *others = (part.coordinate for part in self.parts)
        return first if all(other == first for other in others) else None

    @cached_property
    def gaussian(self) -> Distribution | None:
        if not self.coordinate:
            return None
        joint = Independent([part.gaussian for part in self.parts if part.gaussian])
        if joint.diagonal:
            return Normal(joint.mean, joint.variance)
        return Normal(joint.mean, covariance=joint.covariance.tolist())

    @cached_property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        if any(part.known_moments is None for part in self.parts):
            return None
        means = [mean for part in self.parts for mean in part.mean]
        return means, [variance for part in self.parts for variance in part.variance]

    @cached_property
    def covariance(self) -> sympy.Matrix:
        return sympy.diag(*(part.covariance for part in self.parts))

    def observed(self) -> Distribution:
        return Independent([part.observed() for part in self.parts])

    def draw_with(self, random: Randomness) -> list[Expr]:
        return [value for values in self._draws(random) for value in values]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        return sympy.Add(
            *(part.log_density_at(value[own], seen and seen[own]) for part, own in self.slices())
        )

    def slices(self) -> Iterator[tuple[Distribution, slice]]:
        start = 0
        for part in self.parts:
            yield part, slice(start, start + part.size)
            start += part.size


class Mixture(_Combined):
    """A draw from one of several distributions, chosen at random.

    Parameters
    ----------
    weights : the probability of each; they sum to 1
    components : distributions of one size

    >>> import signalbench as sb
    >>> outliers = sb.Mixture([0.75, 0.25], [sb.Normal(0, 1), sb.Normal(0, 101)])
    >>> float(outliers.variance[0])
    26.0
    """

    def __init__(self, weights: Any, components: Sequence[Any]) -> None:
        self.weights = vector("weights", weights)
        if not isinstance(components, list | tuple) or len(components) != len(self.weights):
            raise InputError("a Mixture needs a list of components, one for each weight")
        self.parts = [as_distribution(component) for component in components]
        self.size = self.parts[0].size
        if any(part.size != self.size for part in self.parts):
            sizes = [part.size for part in self.parts]
            raise InputError(f"the components of a Mixture must be of one size, not {sizes}")
        need = Requirement("weights", self.weights, "probabilities that sum to 1")
        need.refuse_bad_numbers(self.name)
        self.requirements = [need, *(need for part in self.parts for need in part.requirements)]

    def __repr__(self) -> str:
        return f"Mixture({self.weights}, {self.parts})"

    @property
    def definition(self) -> dict[str, Any]:
        return {"weights": self.weights, "components": self.parts}

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        return free_symbols(self.weights).union(*(one.symbols_of(component) for one in self.parts))

    @cached_property
    def support(self) -> list[Support]:
        hulls = []
        for each in zip(*(part.support for part in self.parts), strict=True):
            lows, highs = zip(*(one.numeric() for one in each), strict=True)
            discrete, closed = all(one.discrete for one in each), any(one.closed for one in each)
            low, high = sympy.sympify([min(lows), max(highs)])
            hulls.append(Support(low, high, discrete, closed))
        return hulls

    @property
    def periods(self) -> list[float]:
        return [max(each) for each in zip(*(part.periods for part in self.parts), strict=True)]

    @property
    def independent(self) -> bool:
        return self.size == 1

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        return max(zip(self.weights, self.parts, strict=True), key=lambda pair: pair[0])[1].bulk

    @property
    def _has_formula_for_density(self) -> bool:
        kinds = {tuple(one.discrete for one in part.support) for part in self.parts}
        return super()._has_formula_for_density and (len(kinds) == 1 or self.size == 1)

    @cached_property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        if any(part.known_moments is None for part in self.parts):
            return None
        return self._means, [self._covariance(i, i) for i in range(self.size)]

    @cached_property
    def covariance(self) -> sympy.Matrix:
        return sympy.Matrix(len(self.mean), self.size, self._covariance)

    @cached_property
    def _means(self) -> list[Expr]:
        each = zip(*(part.mean for part in self.parts), strict=True)
        return [means[0] if len(set(means)) == 1 else self._average(means) for means in each]

    def _covariance(self, i: int, j: int) -> Expr:
        shifts = [[part.mean[k] - self._means[k] for k in (i, j)] for part in self.parts]
        within = (part.covariance[i, j] for part in self.parts)
        return self._average([c + a * b for c, (a, b) in zip(within, shifts, strict=True)])

    def _average(self, values: Sequence[Expr]) -> Expr:
        return sympy.Add(*(w * value for w, value in zip(self.weights, values, strict=True)))

    def observed(self) -> Distribution:
        return Mixture(self.weights, [part.observed() for part in self.parts])

    def draw_with(self, random: Randomness) -> list[Expr]:
        chosen = category(self.requirements[0].checked(self.name), random)
        return [Choice(chosen, values) for values in zip(*self._draws(random), strict=True)]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        weights = self.requirements[0].checked(self.name)
        own = [Named(part.log_density_at(value, seen)) for part in self.parts]
        terms = [Named(log(Named(w)) + one) for w, one in zip(weights, own, strict=True)]
        atoms = [i for i, part in enumerate(self.parts) if part.discrete]
        if len(atoms) in (0, len(terms)) or self.size > 1:
            return log_sum(terms)
        # A value that has a probability of its own owes nothing to a density, as for a dry day.
        at_atom = sympy.Or(*(own[i] > IMPOSSIBLE for i in atoms))
        between = log_sum([term for i, term in enumerate(terms) if i not in atoms])
        density = Piecewise((log_sum([terms[i] for i in atoms]), at_atom), (between, True))
        return density if seen is None else Piecewise((Named(density), seen[0] > 0), (0, True))


def log_sum(terms: Sequence[Expr]) -> Expr:
    """log(sum(exp(terms))), without underflow."""
    top = reduce(lambda a, b: Named(Piecewise((a, a > b), (b, True))), terms)
    total = top + log(sympy.Add(*(exp(term - top) for term in terms)))
    return named(Piecewise((-oo, top < IMPOSSIBLE), (total, True)))
