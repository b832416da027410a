"""What a method is asked to estimate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from signalbench import limits
from signalbench.errors import InputError

Kind = Literal["predict", "filter", "smooth"]
Target = Literal["state", "observation"]


@dataclass(frozen=True, order=True)
class Task:
    """What the estimate of row t may see: rows to t - horizon, rows to t, or all rows."""

    kind: Kind
    horizon: int = 0  # at least 1 for predict, otherwise 0


def check_horizon(horizon: int) -> None:
    if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= limits.HORIZON:
        raise InputError(f"horizon must be a whole number from 1 to {limits.HORIZON:,}")
