"""Priors made from other priors, in Python and as a study writes them.

{inverse_gamma: {shape: 1, scale: 10}}
{inverse_gamma: {shape: 2.5, scale: 0.025}, squared: true}   on the parameter's square
{beta: {a: 20, b: 1.5}, shift: -1, scale: 2}                 parameter = shift + scale * draw
{normal: {mean: 0, variance: 1}, low: -1, high: 1}           cut to an interval
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, log
from typing import Any

from signalbench.errors import InputError, unknown
from signalbench.models import distributions
from signalbench.models.priors.base import Prior
from signalbench.models.priors.families import FAMILIES, LogNormalPrior, NormalPrior

_MODIFIERS = ("shift", "scale", "squared", "low", "high")


@dataclass(frozen=True)
class _Derived(Prior):
    prior: Prior

    def __post_init__(self) -> None:
        vars(self)["prior"] = as_prior(self.prior)
        super().__post_init__()


@dataclass(frozen=True)
class OnSquare(_Derived):
    """For a positive parameter whose square has the given prior."""

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.prior.support
        if low < 0:
            raise InputError("a prior on a square must allow no negative value")
        return math.sqrt(low), math.sqrt(high)

    @property
    def bulk(self) -> tuple[float, float]:
        return (math.sqrt(self.prior.bulk[0]),) * 2

    def log_density(self, value: float) -> float:
        return self.prior.log_density(value**2) + log(2 * value)


@dataclass(frozen=True)
class Scaled(_Derived):
    """For a parameter that is shift + scale * x, where x has the given prior."""

    shift: float = 0.0
    scale: float = 1.0
    positive = ("scale",)

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.prior.support
        return self.shift + self.scale * low, self.shift + self.scale * high

    @property
    def bulk(self) -> tuple[float, float]:
        centre, spread = self.prior.bulk
        return self.shift + self.scale * centre, self.scale * spread

    def log_density(self, value: float) -> float:
        return self.prior.log_density((value - self.shift) / self.scale) - log(self.scale)


@dataclass(frozen=True)
class Truncated(_Derived):
    """The given prior, cut to an interval."""

    low: float = -inf
    high: float = inf

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.prior.support
        return max(low, self.low), min(high, self.high)

    @property
    def bulk(self) -> tuple[float, float]:
        (low, high), (centre, spread) = self.support, self.prior.bulk
        reach = min(spread, (high - low) / 2)
        if not low < centre < high:
            centre = low + reach if centre <= low else high - reach
        return centre, reach

    def log_density(self, value: float) -> float:
        return self.prior.log_density(value)


def as_prior(given: Any) -> Prior:
    """From a prior, a `Normal` or `LogNormal` of numbers, or a mapping as in a study."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, Mapping):
        return _read(given)
    if isinstance(given, distributions.Distribution) and given.size == 1 and not given.free_symbols:
        if isinstance(given, distributions.Normal):
            return NormalPrior(float(given.mean[0]), float(given.variance[0]))
        if isinstance(given, distributions.LogNormal):
            return LogNormalPrior(float(given.mean_of_log[0]), float(given.variance_of_log[0]))
    raise InputError(f"{given!r} is not a prior; one is sb.InverseGamma(shape=1, scale=10)")


def _read(entry: Mapping[str, Any]) -> Prior:
    for key in entry:
        if key not in (*FAMILIES, *_MODIFIERS):
            raise unknown("prior", key, (*FAMILIES, *_MODIFIERS))
    named = [key for key in entry if key in FAMILIES]
    if len(named) != 1:
        raise InputError("a prior names one family, as in {inverse_gamma: {shape: 1, scale: 10}}")
    family, arguments = FAMILIES[named[0]], entry[named[0]]
    names = [field.name for field in dataclasses.fields(family)]
    for key in arguments if isinstance(arguments, Mapping) else ():
        if key not in names:
            raise unknown(f"argument of {named[0]}", key, names)
    if not isinstance(arguments, Mapping) or len(arguments) < len(names):
        raise InputError(f"{named[0]} is written {{{', '.join(f'{n}: ...' for n in names)}}}")
    if not isinstance(squared := entry.get("squared", False), bool):
        raise InputError(f"squared must be true or false, not {squared!r}")
    prior: Prior = Scaled(family(**arguments), entry.get("shift", 0.0), entry.get("scale", 1.0))
    prior = OnSquare(prior) if squared else prior
    return Truncated(prior, entry.get("low", -inf), entry.get("high", inf))
