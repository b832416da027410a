"""A distribution of the state as a finite mixture: in each branch, a regime and one Gaussian."""

import itertools
from typing import NamedTuple

import sympy
from sympy import Expr

from signalbench.models.distributions import Distribution
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.distributions.combined import Independent, Mixture
from signalbench.models.nodes import named
from signalbench.models.tracing import Part, SymbolicModel


class Component(NamedTuple):
    """One component of the state within a branch: a Gaussian in its coordinate, or a constant."""

    mean: Expr
    variance: Expr = sympy.S.Zero
    logarithmic: bool = False
    period: float = 0.0

    @property
    def is_label(self) -> bool:
        """Whether it is a fixed number, as that of a regime is."""
        return bool(self.variance.is_zero and self.mean.is_number and not self.logarithmic)


class Branch(NamedTuple):
    probability: Expr
    components: tuple[Component, ...]


def branches(symbolic: SymbolicModel, part: Part) -> list[Branch] | None:
    """None if that part of the model is no such mixture."""
    given = symbolic.given_draws(part)
    return None if given is None else _mixed(given)


def _mixed(parts: list[tuple[Expr, Distribution]]) -> list[Branch] | None:
    found = []
    for weight, part in parts:
        if (own := _split(part)) is None:
            return None
        found += [Branch(weight * one.probability, one.components) for one in own]
    return found


def _split(distribution: Distribution) -> list[Branch] | None:
    certain = sympy.S.One
    if isinstance(distribution, Mixture):
        return _mixed(list(zip(distribution.weights, distribution.parts, strict=True)))
    if isinstance(distribution, Independent):
        sides = [own for part in distribution.parts if (own := _split(part))]
        if len(sides) < len(distribution.parts):
            return None
        return [
            Branch(
                sympy.Mul(*(one.probability for one in chosen)),
                tuple(component for one in chosen for component in one.components),
            )
            for chosen in itertools.product(*sides)
        ]
    unwrapped = distribution.unwrapped if isinstance(distribution, Wrapped) else distribution
    if gaussian := unwrapped.gaussian:
        logarithmic = [unwrapped.coordinate == "log"] * gaussian.size
        each = map(Component, gaussian.mean, gaussian.variance, logarithmic, distribution.periods)
        return [Branch(certain, tuple(each))]
    if distribution.has_moments and all(v.is_zero for v in distribution.variance):
        return [Branch(certain, tuple(map(Component, distribution.mean)))]
    if distribution.outcomes is None or not distribution.has_density:
        return None
    outcomes = [list(map(sympy.Integer, row)) for row in distribution.outcomes.astype(int).tolist()]
    return [
        Branch(
            sympy.exp(named(distribution.log_density(outcome)[0])),
            tuple(map(Component, outcome)),
        )
        for outcome in outcomes
    ]
