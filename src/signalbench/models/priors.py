"""Prior distributions of single parameters, in Python and as a study writes them.

{inverse_gamma: {shape: 1, scale: 10}}
{inverse_gamma: {shape: 2.5, scale: 0.025}, squared: true}   on the parameter's square
{beta: {a: 20, b: 1.5}, shift: -1, scale: 2}                 parameter = shift + scale * draw
{normal: {mean: 0, variance: 1}, low: -1, high: 1}           cut to an interval
"""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, lgamma, log
from numbers import Real
from typing import Any, ClassVar

from signalbench.errors import InputError, unknown
from signalbench.models import distributions


@dataclass(frozen=True)
class Prior(ABC):
    """A density on an interval, with a map onto that interval from the real line."""

    positive: ClassVar[tuple[str, ...]] = ()  # the arguments that must be above zero

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            if name == "prior":
                vars(self)[name] = as_prior(value)
                continue
            number = isinstance(value, Real) and not isinstance(value, bool)
            if not number or not (math.isfinite(value) or value == field.default):
                raise InputError(f"a prior's {name} must be a finite number, not {value!r}")
            if name in self.positive and value <= 0:
                raise InputError(f"a prior's {name} must be above zero, not {value!r}")
        if not self.support[0] < self.support[1]:
            raise InputError(f"{self} allows no value; low must be below high")

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, inf

    @property
    @abstractmethod
    def bulk(self) -> tuple[float, float]:
        """A typical value, and roughly how far others lie from it."""

    @abstractmethod
    def log_density(self, value: float) -> float:
        """At a value inside the support. Only `Truncated` leaves out a constant."""

    def constrain(self, free: float) -> tuple[float, float]:
        """The value for an unconstrained number, and that number's log density, Jacobian included.

        Zero gives the typical value. Where rounding reaches a bound, the density is zero.
        """
        (low, high), (centre, spread) = self.support, self.bulk
        try:
            if low == -inf and high == inf:
                value, slope = centre + spread * free, spread
            elif high == inf or low == -inf:
                bound = low if high == inf else high
                gap = (centre - bound) * math.exp(free)
                value, slope = bound + gap, abs(gap)
            else:
                odds = (centre - low) / (high - centre) * math.exp(free)
                value = low + (high - low) * (odds / (1 + odds))
                slope = (high - low) * odds / (1 + odds) ** 2
            if low < value < high:
                return value, self.log_density(value) + log(slope)
        except (ArithmeticError, ValueError):
            pass
        return centre, -inf


@dataclass(frozen=True)
class InverseGamma(Prior):
    """Density in proportion to x^(-shape - 1) exp(-scale / x)."""

    shape: float
    scale: float
    positive = ("shape", "scale")

    @property
    def bulk(self) -> tuple[float, float]:
        return (self.scale / self.shape,) * 2

    def log_density(self, value: float) -> float:
        ratio = self.scale / value
        return self.shape * log(ratio) - ratio - log(value) - lgamma(self.shape)


@dataclass(frozen=True)
class Gamma(Prior):
    """Density in proportion to x^(shape - 1) exp(-x / scale)."""

    shape: float
    scale: float
    positive = ("shape", "scale")

    @property
    def bulk(self) -> tuple[float, float]:
        return (self.scale * self.shape,) * 2

    def log_density(self, value: float) -> float:
        ratio = value / self.scale
        return self.shape * log(ratio) - ratio - log(value) - lgamma(self.shape)


@dataclass(frozen=True)
class Beta(Prior):
    """Density in proportion to x^(a - 1) (1 - x)^(b - 1), between 0 and 1."""

    a: float
    b: float
    positive = ("a", "b")

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def bulk(self) -> tuple[float, float]:
        return self.a / (self.a + self.b), 0.5

    def log_density(self, value: float) -> float:
        constant = lgamma(self.a + self.b) - lgamma(self.a) - lgamma(self.b)
        return constant + (self.a - 1) * log(value) + (self.b - 1) * math.log1p(-value)


@dataclass(frozen=True)
class Uniform(Prior):
    """Flat between two bounds."""

    low: float
    high: float

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def bulk(self) -> tuple[float, float]:
        return (self.low + self.high) / 2, (self.high - self.low) / 2

    def log_density(self, value: float) -> float:
        return -log(self.high - self.low)


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The size of a Gaussian with mean zero and standard deviation `scale`."""

    scale: float
    positive = ("scale",)

    @property
    def bulk(self) -> tuple[float, float]:
        return self.scale, self.scale

    def log_density(self, value: float) -> float:
        return log(2 / math.pi) / 2 - log(self.scale) - (value / self.scale) ** 2 / 2


@dataclass(frozen=True)
class HalfCauchy(HalfNormal):
    """Density in proportion to 1 / (1 + (x / scale)^2), above zero."""

    def log_density(self, value: float) -> float:
        return log(2 / math.pi / self.scale) - math.log1p((value / self.scale) ** 2)


@dataclass(frozen=True)
class _Normal(Prior):
    mean: float
    variance: float
    positive = ("variance",)

    @property
    def support(self) -> tuple[float, float]:
        return -inf, inf

    @property
    def bulk(self) -> tuple[float, float]:
        return self.mean, math.sqrt(self.variance)

    def log_density(self, value: float) -> float:
        return _gaussian(value - self.mean, self.variance)


@dataclass(frozen=True)
class _LogNormal(Prior):
    mean_of_log: float
    variance_of_log: float
    positive = ("variance_of_log",)

    @property
    def bulk(self) -> tuple[float, float]:
        return (math.exp(min(max(self.mean_of_log, -700), 700)),) * 2

    def log_density(self, value: float) -> float:
        return _gaussian(log(value) - self.mean_of_log, self.variance_of_log) - log(value)


@dataclass(frozen=True)
class OnSquare(Prior):
    """For a positive parameter whose square has the given prior."""

    prior: Prior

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
class Scaled(Prior):
    """For a parameter that is shift + scale * x, where x has the given prior."""

    prior: Prior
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
class Truncated(Prior):
    """The given prior, cut to an interval."""

    prior: Prior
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


FAMILIES: dict[str, type[Prior]] = {
    "beta": Beta,
    "gamma": Gamma,
    "half_cauchy": HalfCauchy,
    "half_normal": HalfNormal,
    "inverse_gamma": InverseGamma,
    "log_normal": _LogNormal,
    "normal": _Normal,
    "uniform": Uniform,
}
_MODIFIERS = ("shift", "scale", "squared", "low", "high")


def as_prior(given: Any) -> Prior:
    """From a prior, a `Normal` or `LogNormal` of numbers, or a mapping as in a study."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, Mapping):
        return _read(given)
    if isinstance(given, distributions.Distribution) and given.size == 1 and not given.free_symbols:
        if isinstance(given, distributions.Normal):
            return _Normal(float(given.mean[0]), float(given.variance[0]))
        if isinstance(given, distributions.LogNormal):
            return _LogNormal(float(given.mean_of_log[0]), float(given.variance_of_log[0]))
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


def _gaussian(deviation: float, variance: float) -> float:
    return -(log(2 * math.pi * variance) + deviation**2 / variance) / 2
