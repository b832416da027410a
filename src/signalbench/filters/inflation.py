"""Multiplicative inflation, which the Kalman and the ensemble filters share."""

import numpy as np

from signalbench.errors import InputError

MOST_INFLATION = 10.0


def check_inflation(inflation: object) -> None:
    if not (isinstance(inflation, float | int | np.number) and 1 <= inflation <= MOST_INFLATION):
        raise InputError(
            f"inflation multiplies the standard deviations at every row, so it must be from 1 "
            f"(none) to {MOST_INFLATION:g}, and is usually under 1.1; it is {inflation!r}"
        )
