"""The distributions that a model's methods return, which serve as priors too.

Each is declared once, in symbols: its support, a draw, its log density and its moments. The
simulator and every filter are derived from these. An argument is a number, an expression, or a list
with one entry per component; a single value serves them all.
"""

from signalbench.models.distributions.base import Distribution, Support
from signalbench.models.distributions.censored import Censored
from signalbench.models.distributions.combined import Independent, Mixture
from signalbench.models.distributions.continuous import (
    Beta,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    StudentT,
    Uniform,
)
from signalbench.models.distributions.discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    NegativeBinomial,
    Poisson,
)
from signalbench.models.distributions.normal import Exactly, Normal, WrappedNormal
from signalbench.models.distributions.transformed import OnSquare, Scaled, Truncated
from signalbench.models.distributions.univariate import Univariate

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Censored",
    "Distribution",
    "Exactly",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "InverseGamma",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "OnSquare",
    "Poisson",
    "Scaled",
    "StudentT",
    "Support",
    "Truncated",
    "Uniform",
    "Univariate",
    "WrappedNormal",
]
