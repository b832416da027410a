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
SPANS_PER_COSINE = 4  # quicker cosines vary less than the mean of overlapping errors does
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
    overlap: int = 1  # how many neighbouring errors share a surprise: a prediction's horizon
    trained_on: int | None = None  # the rows of its one training series, if it learns from that
    floor_error: float = 0.0  # the share by which the floor's MSE may exceed the best possible

    @property
    def spans(self) -> int:
        """How many stretches of one series could have errors with nothing in common."""
        return self.loss.shape[1] if self.independent else self.rows // self.overlap

    @property
    def has_interval(self) -> bool:
        """Whether there is enough to show how its mean varies."""
        series, blocks = self.loss.shape
        if self.independent:
            return blocks > 1
        return blocks >= FEWEST_BLOCKS and (series > 1 or self.spans >= SPANS_PER_COSINE)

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


def error_along(blocks: Array, like: Errors) -> tuple[Array, Array]:
    """The standard error of the mean of (..., series, blocks), and its degrees of freedom.

    The slowest cosines of a series vary as its mean does, and are nearly independent (the
    equal-weighted cosine estimator). Fewer are used the more persistent the series is: as many as
    keep the bias near 5% for an AR(1). A short series hides its persistence, so none is used that
    is quick beside the overlap of the errors, which are laid out `like` those given. The series'
    own means add their degrees of freedom.
    """
    *leading, series, length = blocks.shape
    if like.independent:
        return error_across(blocks.reshape(*leading, -1))
    centred = blocks - blocks.mean(axis=(-2, -1), keepdims=True)
    power = np.sum(centred**2, axis=(-2, -1))
    lagged = np.sum(centred[..., 1:] * centred[..., :-1], axis=(-2, -1))
    persistence = np.clip(lagged / np.where(power > 0, power, 1), 0.05, 1)
    flat = (0.125 * length * (1 - persistence) / np.sqrt(persistence)).astype(int)
    cosines = np.minimum(
        np.maximum(flat, 4 // series), min(length - 1, like.spans // SPANS_PER_COSINE)
    )
    freedom = series * (cosines + 1) - 1
    spectrum = np.sum((centred @ _cosines(length)) ** 2, axis=-2)
    slowest = np.sum(spectrum * (np.arange(length) <= cosines[..., None]), axis=-1)
    # Overlapping errors at a series' ends weigh less in its cosines than in its mean.
    ends = np.where(cosines > 0, like.rows / max(like.rows - like.overlap + 1, 1), 1)
    return np.sqrt(ends * slowest / freedom / (series * length)), freedom


def lapse_allowance(loss: Array, rival: Array) -> float:
    """How much higher a method's mean `loss` may be than it seems, for lapses that are rare.

    A lapse is a block far above the method's usual ones, in which the rival did much better. A few
    say little about how much they add in the long run, so their sum is taken to the upper limit
    for a variance with that many degrees of freedom (Satterthwaite).
    """
    roots = np.cbrt(loss)  # nearly Gaussian, for ordinary errors (Wilson and Hilferty)
    low, middle, high = np.quantile(roots, [0.25, 0.5, 0.75])
    spread = (high - low) / (2 * special.ndtri(0.75))
    usual = middle + spread * student(max(loss.size // 3, 1), ALPHA / loss.size)
    lapses = (loss - rival)[(roots > usual) & (loss > 2 * rival)]
    if not lapses.size:
        return 0.0
    freedom = 2 / np.sum((lapses / lapses.sum()) ** 2)
    return float(lapses.sum() * (freedom / special.chdtri(freedom, 1 - ALPHA / 2) - 1) / loss.size)


@cache
def _cosines(length: int) -> Array:
    """The orthonormal discrete cosine transform, a frequency to each column."""
    waves = np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(length)) / length)
    return waves / np.linalg.norm(waves, axis=0)
