"""Moved to models/prior.py and models/distributions/."""

from signalbench.models.distributions import OnSquare, Scaled, Truncated
from signalbench.models.prior import as_prior

__all__ = ["OnSquare", "Scaled", "Truncated", "as_prior"]
