"""The named families of priors."""

import math
from dataclasses import dataclass
from math import inf, lgamma, log

from signalbench.models.priors.base import Prior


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
class NormalPrior(Prior):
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
class LogNormalPrior(Prior):
    mean_of_log: float
    variance_of_log: float
    positive = ("variance_of_log",)

    @property
    def bulk(self) -> tuple[float, float]:
        return (math.exp(min(max(self.mean_of_log, -700), 700)),) * 2

    def log_density(self, value: float) -> float:
        return _gaussian(log(value) - self.mean_of_log, self.variance_of_log) - log(value)


FAMILIES: dict[str, type[Prior]] = {
    "beta": Beta,
    "gamma": Gamma,
    "half_cauchy": HalfCauchy,
    "half_normal": HalfNormal,
    "inverse_gamma": InverseGamma,
    "log_normal": LogNormalPrior,
    "normal": NormalPrior,
    "uniform": Uniform,
}


def _gaussian(deviation: float, variance: float) -> float:
    return -(log(2 * math.pi * variance) + deviation**2 / variance) / 2
