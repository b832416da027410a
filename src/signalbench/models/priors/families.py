"""Moved to models/distributions/."""

from signalbench.models.distributions import (
    Beta,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    Uniform,
)

__all__ = ["Beta", "Gamma", "HalfCauchy", "HalfNormal", "InverseGamma", "Uniform"]
