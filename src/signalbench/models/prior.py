"""A distribution with numbers for arguments, as a prior; and how a study writes one.

{inverse_gamma: {shape: 1, scale: 10}}
{inverse_gamma: {shape: 2.5, scale: 0.025}, squared: true}   on the parameter's square
{beta: {a: 20, b: 1.5}, shift: -1, scale: 2}                 parameter = shift + scale * draw
{normal: {mean: 0, variance: 1}, low: -1, high: 1}           cut to an interval
{normal: {mean: [0, 1], variance: 4}}                        one entry for each of a vector's
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.names import study_name
from signalbench.errors import InputError, unknown
from signalbench.models import distributions
from signalbench.models.distributions import Distribution, OnSquare, Scaled, Truncated
from signalbench.models.distributions.combined import as_distribution
from signalbench.models.distributions.transformed import Marginal
from signalbench.models.formulas import symbols, to_python

FAMILIES: dict[str, type[Distribution]] = {
    study_name(family): family
    for family in (
        distributions.Beta,
        distributions.Gamma,
        distributions.HalfCauchy,
        distributions.HalfNormal,
        distributions.InverseGamma,
        distributions.LogNormal,
        distributions.Normal,
        distributions.StudentT,
        distributions.Uniform,
    )
}
_MODIFIERS = ("shift", "scale", "squared", "low", "high")


class Prior:
    """A distribution's numbers. Arrays have one entry for each of its `size` components."""

    def __init__(self, distribution: Distribution) -> None:
        if distribution.free_symbols:
            raise InputError(f"a prior's arguments must be numbers, unlike those of {distribution}")
        if not distribution.has_density or any(one.discrete for one in distribution.support):
            raise InputError(
                f"{distribution} cannot be a prior: parameters are real numbers, so a prior needs "
                "a continuous distribution with a spread above zero"
            )
        self.distribution, self.size = distribution, distribution.size
        self._cut: dict[tuple[float, float], Prior] = {}
        self.low, self.high = np.array([one.numeric() for one in distribution.support]).T
        turns = np.array(distribution.periods)
        self.low[turns > 0], self.high[turns > 0] = -turns[turns > 0] / 2, turns[turns > 0] / 2
        centre, spread = np.array(distribution.bulk, float).T
        self.spread = np.where(np.isfinite(spread), spread, 1.0)
        reach = np.minimum(self.spread, (self.high - self.low) / 2)
        inside = np.where(centre <= self.low, self.low + reach, self.high - reach)
        self.centre = np.where((self.low < centre) & (centre < self.high), centre, inside)

    def log_density(self, values: float | Sequence[float] | Array) -> float:
        """With every constant; -inf outside the support."""
        (density,) = self._log_density([values] if isinstance(values, float) else values)
        return -math.inf if math.isnan(density) else density

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """(count, size). A lone component is drawn through its density, summed on a fine grid."""
        if self.size > 1:
            noise = symbols("noise", self.distribution.noise_count)
            draw = to_python([noise], self.distribution.draw(noise))
            return np.array([*map(draw, random.standard_normal((count, len(noise))).tolist())])
        low, high, centre, spread = self.low[0], self.high[0], self.centre[0], self.spread[0]
        distances = np.geomspace(1e-9, 1e9, 4000) * spread
        grid = np.unique([end + way * distances for end in (low, centre, high) for way in (-1, 1)])
        grid = grid[(low < grid) & (grid < high)]
        middles = ((grid[1:] + grid[:-1]) / 2).tolist()
        mass = np.cumsum([0, *np.exp([*map(self.log_density, middles)]) * np.diff(grid)])
        return np.interp(mass[-1] * random.random((count, 1)), mass, grid)

    def within(self, low: float, high: float) -> Prior:
        """Cut to an interval, and normalised again."""
        if (low <= self.low).all() and (self.high <= high).all():
            return self
        if (low, high) not in self._cut:
            self._cut[low, high] = Prior(Truncated(self.distribution, low, high))
        return self._cut[low, high]

    def components(self) -> list[Prior]:
        """A prior for each component, if they are independent."""
        if not self.distribution.independent:
            raise InputError(f"the components of {self.distribution} must be independent here")
        if self.size == 1:
            return [self]
        return [Prior(Marginal(self.distribution, i)) for i in range(self.size)]

    def __reduce__(self) -> tuple[type, tuple[Distribution]]:
        return Prior, (self.distribution,)

    @cached_property
    def _log_density(self) -> Callable[..., list[float]]:
        value = symbols("value", self.size)
        return to_python([value], self.distribution.log_density(value))


def as_prior(given: Any) -> Prior:
    """From a distribution of numbers, a mapping as in a study, or a list of those."""
    return given if isinstance(given, Prior) else Prior(_distribution(given))


def _distribution(given: Any) -> Distribution:
    if isinstance(given, Distribution):
        return given
    if isinstance(given, Mapping):
        return _read(given)
    if isinstance(given, list | tuple) and given:
        return as_distribution(list(map(_distribution, given)))
    raise InputError(f"{given!r} is not a prior; one is sb.InverseGamma(shape=1, scale=10)")


def _read(entry: Mapping[str, Any]) -> Distribution:
    for key in entry:
        if key not in (*FAMILIES, *_MODIFIERS):
            raise unknown("prior", key, (*FAMILIES, *_MODIFIERS))
    named = [key for key in entry if key in FAMILIES]
    if len(named) != 1:
        raise InputError("a prior names one family, as in {inverse_gamma: {shape: 1, scale: 10}}")
    prior = _family(named[0], entry[named[0]])
    if not isinstance(squared := entry.get("squared", False), bool):
        raise InputError(f"squared must be true or false, not {squared!r}")
    if "shift" in entry or "scale" in entry:
        prior = Scaled(prior, entry.get("shift", 0), entry.get("scale", 1))
    if squared:
        prior = OnSquare(prior)
    if "low" in entry or "high" in entry:
        prior = Truncated(prior, entry.get("low", -math.inf), entry.get("high", math.inf))
    return prior


def _family(name: str, arguments: Any) -> Distribution:
    names = list(inspect.signature(FAMILIES[name]).parameters)
    needed = [one for one in names if one != "covariance"]
    for key, value in arguments.items() if isinstance(arguments, Mapping) else ():
        if key not in names:
            raise unknown(f"argument of {name}", key, names)
        numbers = np.array(value, dtype=object).flat
        if not all(isinstance(x, Real) and not isinstance(x, bool) for x in numbers):
            raise InputError(f"a prior's {key} must be a finite number, not {value!r}")
    if not isinstance(arguments, Mapping) or len(arguments) < len(needed):
        raise InputError(f"{name} is written {{{', '.join(f'{n}: ...' for n in needed)}}}")
    try:
        return FAMILIES[name](**arguments)
    except TypeError:
        raise InputError(f"{name} needs {' and '.join(needed)}") from None
