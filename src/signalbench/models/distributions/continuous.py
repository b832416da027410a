"""The continuous families other than the Gaussian."""

import math
from typing import Any, ClassVar, Literal

from sympy import Expr, Piecewise, Rational, exp, log, loggamma, oo, sqrt
from sympy.codegen.cfunctions import expm1, log1p

from signalbench.errors import InputError
from signalbench.models.distributions.arguments import Requirement
from signalbench.models.distributions.base import Distribution, Support, log_of
from signalbench.models.distributions.normal import Normal, normal_log_pdf
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.distributions.univariate import Univariate
from signalbench.models.nodes import Named, named

POSITIVE = Support(0, oo, closed=False)
# A draw that rounding takes to an open bound, where it has no density, is kept just inside it.
TINY, ALMOST_ONE = 1e-300, 1 - 2**-53


def log_gamma(value: Any) -> Expr:
    """Left unevaluated, since SymPy would work out a whole number's factorial."""
    return loggamma(value, evaluate=False)


def log_rising(a: Expr, n: Any) -> Expr:
    """log(Gamma(a + n) / Gamma(a) / a^n), by Stirling's series where the terms would cancel."""
    series = (a + n - 0.5) * log1p(n / a) - n - n / (12 * a * (a + n))
    return named(Piecewise((series, a > 1e4), (log_gamma(a + n) - log_gamma(a) - n * log(a), True)))


def _at_least(bound: float, value: Expr) -> Expr:
    value = Named(value)
    return Piecewise((bound, value < bound), (value, True))


class StudentT(Univariate):
    """location + scale * t.

    Parameters
    ----------
    location, scale
    degrees_of_freedom : the variance is infinite up to 2

    >>> import signalbench as sb
    >>> sb.StudentT(0, scale=1, degrees_of_freedom=4).variance
    [2]
    """

    rules: ClassVar = {"scale": "above zero", "degrees_of_freedom": "above zero"}
    normals = 2
    guards_itself = True

    def __init__(self, location: Any, scale: Any, degrees_of_freedom: Any) -> None:
        super().__init__(location=location, scale=scale, degrees_of_freedom=degrees_of_freedom)

    def moments(self, location: Expr, scale: Expr, degrees_of_freedom: Expr) -> tuple[Expr, Expr]:
        nu = degrees_of_freedom
        return location, Piecewise((scale**2 * nu / (nu - 2), nu > 2), (oo, True))

    def typical(self, location: Expr, scale: Expr, degrees_of_freedom: Expr) -> tuple[Expr, Expr]:
        return location, scale

    def sample(
        self, random: Randomness, location: Expr, scale: Expr, degrees_of_freedom: Expr
    ) -> Expr:
        # Bailey's (1994) polar method, with the angle and the radius of a pair of normals.
        nu, first = degrees_of_freedom, random.normal()
        square = first**2 + random.normal() ** 2 + TINY
        return location + scale * first * sqrt(nu * expm1(square / nu) / square)

    def log_pdf(self, value: Expr, location: Expr, scale: Expr, degrees_of_freedom: Expr) -> Expr:
        nu, z = degrees_of_freedom, (value - location) / scale
        constant = log_rising(nu / 2, 0.5) - math.log(2 * math.pi) / 2
        return constant - log(scale) - (nu + 1) / 2 * log1p(z**2 / nu)


class LogNormal(Univariate):
    """A positive value whose logarithm is Gaussian.

    Parameters
    ----------
    mean_of_log, variance_of_log

    >>> import signalbench as sb
    >>> sb.LogNormal(0, 2).mean
    [E]
    """

    rules: ClassVar = {"variance_of_log": "zero or more"}
    normals = 1
    guards_itself = True

    def __init__(self, mean_of_log: Any, variance_of_log: Any) -> None:
        super().__init__(mean_of_log=mean_of_log, variance_of_log=variance_of_log)
        self.mean_of_log, self.variance_of_log = self.arguments.values()

    @property
    def coordinate(self) -> Literal["log"] | None:
        return None if self.is_compound else "log"

    @property
    def gaussian(self) -> Distribution | None:
        return Normal(self.mean_of_log, self.variance_of_log) if self.coordinate else None

    @property
    def _has_formula_for_density(self) -> bool:
        return Normal(0, self.variance_of_log).has_density

    def bounds(self, mean_of_log: Expr, variance_of_log: Expr) -> Support:
        return POSITIVE

    def moments(self, mean_of_log: Expr, variance_of_log: Expr) -> tuple[Expr, Expr]:
        m, v = mean_of_log, variance_of_log
        return exp(m + v / 2), (exp(v) - 1) * exp(2 * m + v)

    def typical(self, mean_of_log: Expr, variance_of_log: Expr) -> tuple[Expr, Expr]:
        median = exp(min(max(mean_of_log, -700), 700))
        return median, median

    def sample(self, random: Randomness, mean_of_log: Expr, variance_of_log: Expr) -> Expr:
        return exp(mean_of_log + sqrt(variance_of_log) * random.normal())

    def log_pdf(self, value: Expr, mean_of_log: Expr, variance_of_log: Expr) -> Expr:
        return normal_log_pdf(log(value), mean_of_log, variance_of_log) - log(value)


class Gamma(Univariate):
    """Density in proportion to x^(shape - 1) exp(-x / scale).

    Parameters
    ----------
    shape, scale : the mean is their product

    >>> import signalbench as sb
    >>> sb.Gamma(shape=2, scale=3).mean
    [6]
    """

    rules: ClassVar = {"shape": "above zero", "scale": "above zero"}

    def __init__(self, shape: Any, scale: Any) -> None:
        super().__init__(shape=shape, scale=scale)

    def bounds(self, shape: Expr, scale: Expr) -> Support:
        return POSITIVE

    def moments(self, shape: Expr, scale: Expr) -> tuple[Expr, Expr]:
        return shape * scale, shape * scale**2

    def typical(self, shape: Expr, scale: Expr) -> tuple[Expr, Expr]:
        return shape * scale, shape * scale

    def sample(self, random: Randomness, shape: Expr, scale: Expr) -> Expr:
        return _at_least(TINY, scale * random.gamma(shape))

    def log_pdf(self, value: Expr, shape: Expr, scale: Expr) -> Expr:
        return (shape - 1) * log(value) - shape * log_of(scale) - value / scale - log_gamma(shape)


class InverseGamma(Univariate):
    """Density in proportion to x^(-shape - 1) exp(-scale / x).

    Parameters
    ----------
    shape : the mean is infinite up to 1, and the variance up to 2
    scale

    >>> import signalbench as sb
    >>> sb.InverseGamma(shape=3, scale=10).mean
    [5]
    """

    rules: ClassVar = {"shape": "above zero", "scale": "above zero"}

    def __init__(self, shape: Any, scale: Any) -> None:
        super().__init__(shape=shape, scale=scale)

    def bounds(self, shape: Expr, scale: Expr) -> Support:
        return POSITIVE

    def moments(self, shape: Expr, scale: Expr) -> tuple[Expr, Expr]:
        mean = scale / (shape - 1)
        variance = Piecewise((mean**2 / (shape - 2), shape > 2), (oo, True))
        return Piecewise((mean, shape > 1), (oo, True)), variance

    def typical(self, shape: Expr, scale: Expr) -> tuple[Expr, Expr]:
        return scale / shape, scale / shape

    def sample(self, random: Randomness, shape: Expr, scale: Expr) -> Expr:
        return scale / random.gamma(shape)

    def log_pdf(self, value: Expr, shape: Expr, scale: Expr) -> Expr:
        return shape * log_of(scale) - (shape + 1) * log(value) - scale / value - log_gamma(shape)


class Beta(Univariate):
    """Density in proportion to x^(a - 1) (1 - x)^(b - 1), between 0 and 1.

    Parameters
    ----------
    a, b : the mean is a / (a + b)

    >>> import signalbench as sb
    >>> sb.Beta(a=1, b=3).mean
    [1/4]
    """

    rules: ClassVar = {"a": "above zero", "b": "above zero"}

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a=a, b=b)

    def bounds(self, a: Expr, b: Expr) -> Support:
        return Support(0, 1, closed=False)

    def moments(self, a: Expr, b: Expr) -> tuple[Expr, Expr]:
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))

    def typical(self, a: Expr, b: Expr) -> tuple[Expr, Expr]:
        return a / (a + b), Rational(1, 2)

    def sample(self, random: Randomness, a: Expr, b: Expr) -> Expr:
        share = Named(1 / (1 + exp(random.log_gamma(b) - random.log_gamma(a))))
        return Piecewise((TINY, share < TINY), (ALMOST_ONE, share > ALMOST_ONE), (share, True))

    def log_pdf(self, value: Expr, a: Expr, b: Expr) -> Expr:
        constant = log_gamma(a + b) - log_gamma(a) - log_gamma(b)
        return constant + (a - 1) * log(value) + (b - 1) * log1p(-value)


class Uniform(Univariate):
    """Flat between two bounds.

    Parameters
    ----------
    low, high

    >>> import signalbench as sb
    >>> sb.Uniform(low=1, high=5).mean
    [3]
    """

    def __init__(self, low: Any, high: Any) -> None:
        super().__init__(low=low, high=high)
        widths = [b - a for a, b in zip(*self.arguments.values(), strict=True)]
        if any(width.is_Number and width <= 0 for width in widths):
            raise InputError(f"{self} allows no value; low must be below high")
        if not all(width.is_Number for width in widths):
            self.requirements.append(Requirement("width", widths, "above zero"))

    def bounds(self, low: Expr, high: Expr) -> Support:
        return Support(low, high)

    def moments(self, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        return (low + high) / 2, (high - low) ** 2 / 12

    def typical(self, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        return (low + high) / 2, (high - low) / 2

    def sample(self, random: Randomness, low: Expr, high: Expr) -> Expr:
        (width,) = Requirement("width", [high - low], "above zero").checked(self.name)
        return low + width * random.uniform()

    def log_pdf(self, value: Expr, low: Expr, high: Expr) -> Expr:
        return -log(high - low)


class HalfNormal(Univariate):
    """The size of a Gaussian with mean zero.

    Parameters
    ----------
    scale : that Gaussian's standard deviation

    >>> import signalbench as sb
    >>> sb.HalfNormal(scale=0.5)
    HalfNormal(scale=0.5)
    """

    rules: ClassVar = {"scale": "above zero"}
    normals = 1

    def __init__(self, scale: Any) -> None:
        super().__init__(scale=scale)

    def bounds(self, scale: Expr) -> Support:
        return Support(0)

    def moments(self, scale: Expr) -> tuple[Expr, Expr]:
        return scale * math.sqrt(2 / math.pi), scale**2 * (1 - 2 / math.pi)

    def typical(self, scale: Expr) -> tuple[Expr, Expr]:
        return scale, scale

    def sample(self, random: Randomness, scale: Expr) -> Expr:
        return scale * abs(random.normal())

    def log_pdf(self, value: Expr, scale: Expr) -> Expr:
        return math.log(2 / math.pi) / 2 - log(scale) - (value / scale) ** 2 / 2


class HalfCauchy(Univariate):
    """Density in proportion to 1 / (1 + (x / scale)^2), from zero up. It has no mean.

    Parameters
    ----------
    scale : the median

    >>> import signalbench as sb
    >>> sb.HalfCauchy(scale=1).has_moments
    False
    """

    rules: ClassVar = {"scale": "above zero"}

    def __init__(self, scale: Any) -> None:
        super().__init__(scale=scale)

    def bounds(self, scale: Expr) -> Support:
        return Support(0)

    def typical(self, scale: Expr) -> tuple[Expr, Expr]:
        return scale, scale

    def sample(self, random: Randomness, scale: Expr) -> Expr:
        return scale * abs(random.normal() / random.normal())

    def log_pdf(self, value: Expr, scale: Expr) -> Expr:
        return log(2 / math.pi / scale) - log1p((value / scale) ** 2)
