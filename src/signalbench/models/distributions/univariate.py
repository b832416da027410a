"""The base of every family whose components are independent and of one kind."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, get_args

import sympy
from sympy import Expr, Piecewise, Symbol, oo

from signalbench.errors import InputError, unknown
from signalbench.models.distributions.angles import Wrapped, period_of
from signalbench.models.distributions.arguments import Requirement, Rule, components, vector
from signalbench.models.distributions.base import Distribution, Seen, Support, if_seen
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.mistakes import explained
from signalbench.models.nodes import free_symbols, named


class Univariate(Distribution):
    """A family of distributions of one number. Lists of arguments give independent components.

    A subclass passes its arguments to this constructor by name, and gives formulas for one
    component, which receive them by name: `sample`, and if it can, `log_pdf`, `moments` and
    `bounds`. An algorithm that needs a formula which is not there says so.

    >>> import sympy
    >>> import signalbench as sb
    >>> class Exponential(sb.Univariate):
    ...     rules = {"rate": "above zero"}
    ...     def __init__(self, rate):
    ...         super().__init__(rate=rate)
    ...     def bounds(self, rate):
    ...         return sb.Support(low=0)
    ...     def sample(self, random, rate):
    ...         return -sympy.log(random.uniform()) / rate
    ...     def log_pdf(self, value, rate):
    ...         return sympy.log(rate) - rate * value
    >>> Exponential(2).has_density, Exponential(2).has_moments
    (True, False)
    """

    rules: ClassVar[Mapping[str, Rule]] = {}  # an argument that is left out need only be finite
    normals: ClassVar[int] = 0  # how many calls of `random.normal` are served beforehand
    # Whether bad arguments make `log_pdf` NaN or -inf by themselves, so that it needs no guard.
    guards_itself: ClassVar[bool] = False

    def __init__(self, **arguments: Any) -> None:
        self.arguments = components(**arguments)
        self.size = max(map(len, self.arguments.values()), default=1)
        for name, rule in self.rules.items():
            if name not in arguments:
                raise unknown(f"argument in the rules of {self.name}", name, arguments)
            if rule not in get_args(Rule)[:5]:
                raise unknown(f"rule of {self.name}", rule, get_args(Rule)[:5])
        self.requirements = [
            Requirement(name, entries, self.rules.get(name, "finite"))
            for name, entries in self.arguments.items()
        ]
        for need in self.requirements:
            need.refuse_bad_numbers(self.name)

    def sample(self, random: Randomness, *arguments: Any, **named_arguments: Any) -> Any:
        """A draw, from `random.uniform()`, `.normal()`, `.gamma()`, `.poisson()`, `.binomial()`."""
        raise InputError(f"{self.name} has no `sample` method, so it can serve only as a prior")

    def log_pdf(self, value: Expr, *arguments: Any, **named_arguments: Any) -> Any:
        """The log density, or log probability, of a value within the bounds; every constant too."""

    def moments(self, *arguments: Any, **named_arguments: Any) -> tuple[Any, Any] | None:
        """The mean and the variance."""
        return None

    def bounds(self, *arguments: Any, **named_arguments: Any) -> Support:
        """The values that it may take."""
        return Support()

    def typical(self, *arguments: Any, **named_arguments: Any) -> tuple[Any, Any] | None:
        """For a prior: a typical value and a spread, if not the mean and standard deviation."""
        return None

    @property
    def definition(self) -> dict[str, Any]:
        return dict(self.arguments)

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        return free_symbols(entries[component] for entries in self.arguments.values())

    @cached_property
    def support(self) -> list[Support]:
        return [self.formula("bounds", **arguments) for arguments in self.each()]

    @property
    def noise_count(self) -> int:
        return self.size * self.normals

    @property
    def can_draw(self) -> bool:
        return type(self).sample is not Univariate.sample

    @property
    def _has_formula_for_density(self) -> bool:
        return type(self).log_pdf is not Univariate.log_pdf

    @cached_property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        pairs = [self.formula("moments", **arguments) for arguments in self.each()]
        if pairs[0] is None:
            return None
        means, variances = zip(*sympy.sympify(pairs, strict=False), strict=True)
        return list(means), list(variances)

    @property
    def bulk(self) -> list[tuple[Expr, Expr]]:
        pairs = [self.typical(**arguments) for arguments in self.each()]
        return [pair for pair in pairs if pair] or super().bulk

    def draw_with(self, random: Randomness) -> list[Expr]:
        normals = random.take(self.noise_count)
        draws = [
            self.formula("sample", random.given(normals[i :: self.size]), **arguments)
            for i, arguments in enumerate(self.each(checked=True))
        ]
        return vector(f"the result of {self.name}.sample", draws)

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr | None:
        terms = []
        for i, arguments in enumerate(self.each(checked=not self.guards_itself)):
            inside = self.support[i].holds(named(value[i]))
            formula = self.formula("log_pdf", value[i], **arguments)
            terms.append(if_seen(Piecewise((formula, inside), (-oo, True)), seen, i))
        return sympy.Add(*terms)

    def observed(self) -> Distribution:
        if self.known_moments is None or self.discrete:
            return self
        periods = [period_of(mean) for mean in self.mean]
        return Wrapped(self, periods) if any(periods) else self

    def formula(self, method: str, /, *given: Any, **arguments: Expr) -> Any:
        """Call one of the subclass's methods, which is held to the same rules as a model's."""
        with explained(self, method):
            return getattr(self, method)(*given, **arguments)

    def each(self, checked: bool = False) -> list[dict[str, Expr]]:
        """Each component's arguments. If `checked`, one that breaks its rule is NaN."""
        lists = {
            name: Requirement(name, entries, self.rules.get(name, "finite")).checked(self.name)
            if checked
            else entries
            for name, entries in self.arguments.items()
        }
        return [{name: entries[i] for name, entries in lists.items()} for i in range(self.size)]
