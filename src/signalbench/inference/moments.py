"""What the Kalman family and the grid filter say about each row."""

from dataclasses import dataclass

import numpy as np

from signalbench import limits
from signalbench.errors import InputError
from signalbench.models.tracing import Array


@dataclass(frozen=True)
class Moments:
    """Every array is (steps, dim), and row t is about time t."""

    mean: Array
    variance: Array
    lower: Array | None = None  # the central 95% band, where it is not the Gaussian one
    upper: Array | None = None
    unreliable: str = ""  # why not to trust them


@dataclass(frozen=True)
class Prediction:
    """Row t, given the rows up to t - horizon."""

    state: Moments
    observation: Moments


def check_horizon(horizon: int) -> None:
    if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= limits.HORIZON:
        raise InputError(f"horizon must be a whole number from 1 to {limits.HORIZON:,}")
