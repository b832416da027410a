"""Tell from the observations alone whether a filter has lost the signal; see watch.h."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array

SOURCE = Path(__file__).with_name("divergence.c")
WATCH_SIZE = 17  # the numbers in a `Watch`


def lost_signal(
    y: Array,
    mean: Array,
    variance: Array,
    periods: Sequence[float] = (),
    first: int = 0,
    burst: int = 0,
) -> str:
    """Where the filter lost the signal, or nothing if it did not.

    `mean` and `variance` are those of each row of `y` given the rows before it, and all three are
    (steps, observed). `periods` has each column's full turn if it is an angle, and otherwise 0.
    A loss that is over within the `first` rows does not count, nor does a `burst` of misses.
    """
    watches = np.zeros((y.shape[1], WATCH_SIZE))
    watch(watches, 0, y, mean, variance, periods, first, burst)
    return verdict(watches)


def watch(
    watches: Array,
    before: int,
    y: Array,
    mean: Array,
    variance: Array,
    periods: Sequence[float] = (),
    first: int = 0,
    burst: int = 0,
) -> None:
    """Add rows to (observed, WATCH_SIZE) `watches`, which have seen so many `before`."""
    turns = np.array(periods, float) if len(periods) else np.zeros(len(watches))
    shaped = (
        a if np.shape(a) == y.shape else np.broadcast_to(a, y.shape) for a in (y, mean, variance)
    )
    rows = [np.ascontiguousarray(a, float) for a in shaped]
    sizes = len(watches), int(first), burst, int(before), int(before) + len(y)
    invoke(_library().watch_rows, watches, turns, *sizes, *rows)


def verdict(watches: Array) -> str:
    if not (found := [rows for rows in watches[:, :2].tolist() if rows[1]]):
        return ""
    first, last = map(int, min(found))
    return (
        f"the filter lost the signal at row {first}: until row {last} its predictions keep missing "
        "the observations by far more than it allows for, and a rule with no model does better"
    )


def impossible_row(log_densities: Array, first: int = 0) -> str:
    """The earliest row that the filter had ruled out, after the `first` rows; or nothing."""
    if (possible := log_densities[first:] > -np.inf).all():
        return ""
    return impossible(first + int(possible.argmin()) + 1)


def impossible(row: int) -> str:
    return f"row {row} is impossible under the model; check the model and that value"


@cache
def _library() -> ctypes.CDLL:
    return build.load(SOURCE)
