"""A method's errors, and how uncertain their mean is. docs/ranking.md gives the reasoning.

Errors are arrays shaped (series, blocks). The series are independent replicates, and a block is
the sum over a run of consecutive rows, the same for every method.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from signalbench.core.arrays import Array

ALPHA = 0.05
FEWEST_BLOCKS = 4  # with fewer in a series, there is no interval
# The standard deviation, over seeds, of the log of a network's avoidable error, where it is not
# measured. benchmarks/seed_luck.py prints it for real fits.
ASSUMED_SEED_SPREAD = 0.5


@dataclass(frozen=True)
class SeedLuck:
    """How a network's avoidable error varies with its seed, on one training series."""

    fits: tuple[float, ...]  # that error under each seed; the first fit is the one reported
    shares: tuple[float, ...] = (1.0,)  # of the error, at each rolling origin; `fits` is the first

    @cached_property
    def _logs(self) -> Array:
        return np.log(np.maximum(self.fits, np.finfo(float).tiny))

    @property
    def shift(self) -> float:
        """The log of the factor by which a typical seed's error exceeds the reported one."""
        return float(self.shares[0] * (self._logs.mean() - self._logs[0]))

    def margin(self, level: ArrayLike) -> Array:
        """The margin of `shift`, for a one-sided confidence limit."""
        count = len(self.fits)
        first, *others = self.shares
        averaging = np.sqrt(first**2 / count + np.sum(np.square(others)))
        normal = -special.ndtri(level)
        if count == 1:
            return normal * ASSUMED_SEED_SPREAD * averaging
        spread = self._logs.std(ddof=1)
        # Student's t on two or three fits allows for spreads that networks do not have.
        most = normal * max(ASSUMED_SEED_SPREAD, 2 * spread)
        return np.minimum(student(count - 1, level) * spread, most) * averaging


@dataclass(frozen=True)
class Errors:
    """One method's errors on the rows that its rivals were scored on too."""

    loss: Array
    rows: int  # scored rows in one series
    floor: Array | None = None  # squared errors of the floor or reference
    # Squared distance from the estimate of an exact floor. Its expectation is that of
    # loss - floor, but it is nearly free of the noise in the test series.
    distance: Array | None = None
    independent: bool = False  # whether the blocks are separate sequences, not stretches of one
    luck: SeedLuck | None = None  # of a network, unless replicates show it

    @cached_property
    def total(self) -> float:
        return float(self.loss.mean())

    @cached_property
    def unavoidable(self) -> float:
        """The part of the error that no method can shed, as far as that is known."""
        return 0.0 if self.distance is None or self.floor is None else float(self.floor.mean())

    @property
    def avoidable(self) -> Array:
        return self.loss if self.distance is None else self.distance


def student(freedom: ArrayLike, level: ArrayLike = ALPHA / 2) -> Array:
    """The value that Student's t exceeds with probability `level`."""
    return -special.stdtrit(freedom, level)


def error_across(values: Array) -> tuple[Array, Array]:
    """The standard error of the mean of independent values (last axis), and its freedom."""
    count = values.shape[-1]
    return values.std(axis=-1, ddof=1) / np.sqrt(count), np.full(values.shape[:-1], count - 1)


def error_along(blocks: Array, independent: bool = False) -> tuple[Array, Array]:
    """The standard error of the mean of (..., series, blocks), and its degrees of freedom.

    The slowest cosines of a series vary as its mean does, and are nearly independent (the
    equal-weighted cosine estimator). Fewer are used the more persistent the series is: as many as
    keep the bias near 5% for an AR(1). The series' own means add their degrees of freedom.
    """
    *leading, series, length = blocks.shape
    if independent:
        return error_across(blocks.reshape(*leading, -1))
    centred = blocks - blocks.mean(axis=(-2, -1), keepdims=True)
    power = np.sum(centred**2, axis=(-2, -1))
    lagged = np.sum(centred[..., 1:] * centred[..., :-1], axis=(-2, -1))
    persistence = np.clip(lagged / np.where(power > 0, power, 1), 0.05, 1)
    flat = (0.125 * length * (1 - persistence) / np.sqrt(persistence)).astype(int)
    cosines = np.minimum(np.maximum(flat, 4 // series), length - 1)
    freedom = series * (cosines + 1) - 1
    spectrum = np.sum((centred @ _cosines(length)) ** 2, axis=-2)
    slowest = np.sum(spectrum * (np.arange(length) <= cosines[..., None]), axis=-1)
    return np.sqrt(slowest / freedom / (series * length)), freedom


@cache
def _cosines(length: int) -> Array:
    """The orthonormal discrete cosine transform, a frequency to each column."""
    waves = np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(length)) / length)
    return waves / np.linalg.norm(waves, axis=0)
