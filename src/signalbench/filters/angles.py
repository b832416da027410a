"""Arithmetic on angles. A component's period is its full turn, or 0 if it is no angle."""

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array


def wrapped(values: Array, periods: ArrayLike) -> Array:
    """With each angle along the last axis brought within half a turn of zero."""
    if not np.any(periods):
        return values
    return values - periods * np.round(values / np.where(periods, periods, 1))
