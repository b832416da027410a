"""Arithmetic on angles. A component's period is its full turn, or 0 if it is no angle."""

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array


def wrapped(values: Array, periods: ArrayLike) -> Array:
    """With each angle along the last axis brought within half a turn of zero."""
    if not np.any(periods):
        return values
    return values - np.multiply(periods, np.round(values / np.where(periods, periods, 1)))


def unwrapped(values: Array, periods: ArrayLike, weights: Array | None = None) -> Array:
    """With each angle within half a turn of the circular mean along the last axis but one."""
    if not np.any(periods):
        return values
    unit = np.where(periods, periods, 1) / (2 * np.pi)
    pointers = np.exp(1j * values / unit) * (1 if weights is None else weights[..., None])
    centre = unit * np.angle(pointers.sum(axis=-2, keepdims=True))
    return values - np.multiply(periods, np.round((values - centre) / (2 * np.pi * unit)))
