"""Neural networks against model-based filters, measured from the best possible error.

Importing the package loads neither torch nor Snakemake.
"""

from signalbench.errors import InputError
from signalbench.inference.grid import grid_filter
from signalbench.inference.kalman import (
    extended_kalman_filter,
    kalman_filter,
    unscented_kalman_filter,
)
from signalbench.inference.particles import log_likelihood, particle_filter
from signalbench.inference.pmmh import pmmh
from signalbench.methods.base import (
    Belief,
    Context,
    Estimate,
    Estimator,
    Method,
    Series,
    Task,
    Training,
)
from signalbench.methods.network import Network
from signalbench.models.base import Matrix, Model, Variance, Vector
from signalbench.models.distributions import LogNormal, Normal, Poisson, StudentT
from signalbench.models.linear_gaussian import LinearGaussian
from signalbench.models.lorenz import Lorenz
from signalbench.models.noisy_ar1 import NoisyAR1
from signalbench.models.nonlinear_growth import NonlinearGrowth
from signalbench.models.priors.derived import OnSquare, Scaled, Truncated
from signalbench.models.priors.families import (
    Beta,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    Uniform,
)
from signalbench.models.simulation import simulate
from signalbench.models.stochastic_volatility import StochasticVolatility
from signalbench.models.tracing import Step

__all__ = [
    "Belief",
    "Beta",
    "Context",
    "Estimate",
    "Estimator",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InputError",
    "InverseGamma",
    "LinearGaussian",
    "LogNormal",
    "Lorenz",
    "Matrix",
    "Method",
    "Model",
    "Network",
    "NoisyAR1",
    "NonlinearGrowth",
    "Normal",
    "OnSquare",
    "Poisson",
    "Scaled",
    "Series",
    "Step",
    "StochasticVolatility",
    "StudentT",
    "Task",
    "Training",
    "Truncated",
    "Uniform",
    "Variance",
    "Vector",
    "extended_kalman_filter",
    "grid_filter",
    "kalman_filter",
    "log_likelihood",
    "particle_filter",
    "pmmh",
    "simulate",
    "unscented_kalman_filter",
]
