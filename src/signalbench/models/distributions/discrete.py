"""The families of whole numbers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

import sympy
from sympy import Expr, Piecewise, log, oo
from sympy.codegen.cfunctions import log1p

from signalbench.models.distributions.arguments import Requirement, vector
from signalbench.models.distributions.base import (
    Distribution,
    Seen,
    Support,
    if_seen,
    log_of,
    times,
)
from signalbench.models.distributions.continuous import log_gamma, log_rising
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.distributions.univariate import Univariate
from signalbench.models.nodes import Choice, Named, named

COUNTS = Support(0, oo, discrete=True)


class Poisson(Univariate):
    """Counts whose variance is their mean.

    Parameters
    ----------
    rate : the mean

    >>> import signalbench as sb
    >>> sb.Poisson(3).variance
    [3]
    """

    rules: ClassVar = {"rate": "zero or more"}
    normals = 1
    guards_itself = True

    def __init__(self, rate: Any) -> None:
        super().__init__(rate=rate)

    def bounds(self, rate: Expr) -> Support:
        return COUNTS

    def moments(self, rate: Expr) -> tuple[Expr, Expr]:
        return rate, rate

    def sample(self, random: Randomness, rate: Expr) -> Expr:
        return random.poisson(rate)

    def log_pdf(self, value: Expr, rate: Expr) -> Expr:
        # A count of zero has its own branch, so that a rate of zero gives no 0 * log(0).
        counted = -oo if rate.is_zero else value * log_of(rate) - rate - log_gamma(value + 1)
        return Piecewise((counted, value > 0), (-rate, named(rate) >= 0), (-oo, True))


class NegativeBinomial(Univariate):
    """Counts with variance mean + mean^2 / dispersion.

    Parameters
    ----------
    mean : at zero, the count is zero
    dispersion : the larger, the nearer to Poisson

    >>> import signalbench as sb
    >>> sb.NegativeBinomial(mean=10, dispersion=5).variance
    [30]
    """

    rules: ClassVar = {"mean": "zero or more", "dispersion": "above zero"}

    def __init__(self, mean: Any, dispersion: Any) -> None:
        super().__init__(mean=mean, dispersion=dispersion)

    def bounds(self, mean: Expr, dispersion: Expr) -> Support:
        return COUNTS

    def moments(self, mean: Expr, dispersion: Expr) -> tuple[Expr, Expr]:
        return mean, mean + mean**2 / dispersion

    def sample(self, random: Randomness, mean: Expr, dispersion: Expr) -> Expr:
        return random.poisson(mean / dispersion * random.gamma(dispersion))

    def log_pdf(self, value: Expr, mean: Expr, dispersion: Expr) -> Expr:
        ways = log_rising(dispersion, value) - log_gamma(value + 1)
        return ways + times(value, log(mean)) - (value + dispersion) * log1p(mean / dispersion)


class Binomial(Univariate):
    """The number of successes in independent trials.

    Parameters
    ----------
    trials : a whole number, zero or more
    probability : of each success

    >>> import signalbench as sb
    >>> float(sb.Binomial(10, 0.5).variance[0])
    2.5
    """

    rules: ClassVar = {"trials": "a whole number, zero or more", "probability": "from 0 to 1"}

    def __init__(self, trials: Any, probability: Any) -> None:
        super().__init__(trials=trials, probability=probability)

    def bounds(self, trials: Expr, probability: Expr) -> Support:
        return Support(0, named(trials), discrete=True)

    def moments(self, trials: Expr, probability: Expr) -> tuple[Expr, Expr]:
        return trials * probability, trials * probability * (1 - probability)

    def sample(self, random: Randomness, trials: Expr, probability: Expr) -> Expr:
        return random.binomial(trials, probability)

    def log_pdf(self, value: Expr, trials: Expr, probability: Expr) -> Expr:
        failures = trials - value
        ways = log_rising(failures + 1, value) + value * log(failures + 1) - log_gamma(value + 1)
        return ways + times(value, log(probability)) + times(failures, log1p(-probability))


class Bernoulli(Univariate):
    """1 or 0.

    Parameters
    ----------
    probability : of 1

    >>> import signalbench as sb
    >>> sb.Bernoulli(0.3).outcomes.ravel().tolist()
    [0.0, 1.0]
    """

    rules: ClassVar = {"probability": "from 0 to 1"}

    def __init__(self, probability: Any) -> None:
        super().__init__(probability=probability)

    def bounds(self, probability: Expr) -> Support:
        return Support(0, 1, discrete=True)

    def moments(self, probability: Expr) -> tuple[Expr, Expr]:
        return probability, probability * (1 - probability)

    def sample(self, random: Randomness, probability: Expr) -> Expr:
        level = random.uniform()
        return Named(Piecewise((1, level < probability), (0, level - probability >= 0)))

    def log_pdf(self, value: Expr, probability: Expr) -> Expr:
        return log(Named(Piecewise((probability, value > 0), (1 - probability, True))))


class Categorical(Distribution):
    """One of 0, 1, ..., K - 1, such as a regime.

    Parameters
    ----------
    probabilities : K values that sum to 1

    >>> import signalbench as sb
    >>> float(sb.Categorical([0.25, 0.25, 0.5]).mean[0])
    1.25
    """

    size = 1

    def __init__(self, probabilities: Any) -> None:
        self.probabilities = vector("probabilities", probabilities)
        need = Requirement("probabilities", self.probabilities, "probabilities that sum to 1")
        need.refuse_bad_numbers(self.name)
        self.requirements = [need]

    @property
    def definition(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities}

    @property
    def support(self) -> list[Support]:
        return [Support(0, len(self.probabilities) - 1, discrete=True)]

    @cached_property
    def known_moments(self) -> tuple[list[Expr], list[Expr]]:
        mean = named(sympy.Add(*(k * p for k, p in enumerate(self.probabilities))))
        return [mean], [sympy.Add(*((k - mean) ** 2 * p for k, p in enumerate(self.probabilities)))]

    def draw_with(self, random: Randomness) -> list[Expr]:
        return [category(self.requirements[0].checked(self.name), random)]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr:
        probability = Choice(value[0], tuple(self.requirements[0].checked(self.name)))
        term = Piecewise((log(probability), self.support[0].holds(value[0])), (-oo, True))
        return if_seen(term, seen, 0)


def category(probabilities: Sequence[Expr], random: Randomness) -> Expr:
    """An index drawn with those probabilities; NaN if any of them is."""
    sums = list(accumulate(probabilities, lambda total, p: named(total + p)))
    level = Named(random.uniform() * sums[-1])
    return Named(Piecewise(*((k, level <= total) for k, total in enumerate(sums))))
