"""What filters and methods say about each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.errors import InputError

Z95 = 1.959963984540054
# `Belief.quantiles` are at one of these two sets of levels. The fine ones show a distribution's
# modes and tails, and are for filters that carry the whole of it.
LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
FINE_LEVELS = tuple(
    k / 2000 for k in (1, 4, 10, 20, 50, *range(100, 2000, 100), 1950, 1980, 1990, 1996, 1999)
)
MOST_FINE_QUANTILES = 2**22
# Quantiles say nothing of what lies far beyond them. From this many standard deviations on, a value
# is placed in a tail that falls as a power, as that of Student's t with these degrees does.
FAR, TAIL_DEGREES = 3.5, 3


@dataclass(frozen=True)
class Belief:
    """An estimate of one target. Arrays are (steps, dim), and row t is about time t.

    Indexing selects rows. A single row's belief has no axis of time.

    >>> belief = Belief(np.zeros((3, 1)), np.ones((3, 1))).within(low=-1)
    >>> [end.round(2).tolist() for end in belief[-1].band(level=0.8)]
    [[-1.0], [1.28]]
    """

    mean: Array
    variance: Array | None = None
    lower: Array | None = None  # the 95% band, where it is not the Gaussian one
    upper: Array | None = None
    unreliable: str = ""  # why not to trust it
    quantiles: Array | None = None  # (steps, dim, levels), where more than the band is known
    covariance: Array | None = None  # (steps, dim, dim), where the method has one
    support: Array | None = None  # (steps, dim, 2): the least and greatest possible value

    def __post_init__(self) -> None:
        if self.variance is None and self.covariance is not None:
            object.__setattr__(self, "variance", np.diagonal(self.covariance, 0, -2, -1).copy())

    @classmethod
    def of_quantiles(cls, mean: Array, variance: Array | None, quantiles: Array) -> Belief:
        """With `lower` and `upper` taken from among them."""
        lower = _levels_of(quantiles).index(0.025)
        return cls(mean, variance, quantiles[..., lower], quantiles[..., -1 - lower], "", quantiles)

    def band(self, level: float = 0.95) -> tuple[Array, Array] | None:
        """The central band that holds this share, if the method gave any measure of spread."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.8, not {level!r}")
        if level == 0.95 and self.lower is not None and self.upper is not None:
            ends: Array | None = self._confined(np.stack([self.lower, self.upper], axis=-1))
        else:
            ends = self.quantiles_at([(1 - level) / 2, (1 + level) / 2])
        return None if ends is None else (ends[..., 0], ends[..., 1])

    def quantiles_at(self, levels: Sequence[float]) -> Array | None:
        """(steps, dim, len(levels)), if the method gave any measure of spread.

        The `knots` are joined, and continued into the tails, by lines that are straight on a normal
        probability plot. Those of a count are then rounded outwards.
        """
        wanted = probits(levels)
        if (knots := self.knots()) is None:
            if self.variance is None:
                return None
            return self._confined(self.mean[..., None] + np.sqrt(self.variance)[..., None] * wanted)
        scores, values = knots
        left = np.clip(np.searchsorted(scores, wanted) - 1, 0, len(scores) - 2)
        along = np.round((wanted - scores[left]) / (scores[left + 1] - scores[left]), 12)
        low, high = values[..., left], values[..., left + 1]
        with np.errstate(invalid="ignore"):
            between = low + along * (high - low)
        found = np.where(along == 0, low, np.where(along == 1, high, between))
        if (whole := self.counts()).any():
            outwards = np.where(wanted < 0, np.floor(found), np.ceil(found))
            found = np.where(whole[..., None], outwards, found)
        return self._confined(found)

    def knots(self) -> tuple[Array, Array] | None:
        """Normal scores, and the quantiles known at them. None for a Gaussian or a point."""
        if self.quantiles is not None:
            return probits(_levels_of(self.quantiles)), self.quantiles
        if self.lower is None or self.upper is None:
            return None
        middle = np.clip(self.mean, self.lower, self.upper)
        return np.array([-Z95, 0, Z95]), np.stack([self.lower, middle, self.upper], axis=-1)

    def counts(self) -> np.ndarray:
        """(steps, dim): where all quantiles are whole numbers, as those of a count are."""
        if self.quantiles is None:
            return np.zeros(self.mean.shape, bool)
        return (self.quantiles == np.rint(self.quantiles)).all(axis=-1)

    def normal_scores(self, values: Array, random: np.random.Generator) -> Array:
        """Each value's place in the distribution, on the scale of a standard normal.

        A count, or another value with a probability of its own, is placed at random within that.
        """
        if self.knots() is None:
            assert self.variance is not None
            return (values - self.mean) / np.sqrt(self.variance)
        from scipy.special import ndtr, ndtri  # slow to import

        below, through, _ = self.places(values)
        side = np.where(below + through > 0, -1, 1)  # a tail keeps its digits from its own end
        low, high = ndtr(side * below), ndtr(side * through)
        return side * ndtri(low + random.random(values.shape) * (high - low))

    def places(self, values: Array) -> tuple[Array, Array, Array]:
        """By its `knots`: the normal scores just below and through each value, and their slope."""
        knots, half = self.knots(), np.where(self.counts(), 0.5, 0)
        assert knots is not None
        with np.errstate(all="ignore"):
            below, slope = _normal_score(values - half, *knots, half, np.less)
            return below, _normal_score(values + half, *knots, half, np.less_equal)[0], slope

    def within(self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> Belief:
        """With bands that keep to these bounds, which may be given for each component."""
        bounds = np.stack(np.broadcast_arrays(low, high), axis=-1).astype(float)
        if np.isinf(bounds).all():
            return self
        return replace(self, support=np.broadcast_to(bounds, (*self.mean.shape, 2)))

    def arrays(self) -> dict[str, Any]:
        """The arrays that it has, by the names of their fields."""
        return {k: part for k, part in vars(self).items() if k != "unreliable" and part is not None}

    def __repr__(self) -> str:
        last = np.array2string(np.atleast_2d(self.mean)[-1:].ravel(), precision=4, threshold=8)
        warning = f"; unreliable: {self.unreliable}" if self.unreliable else ""
        parts = ", ".join(self.arrays())
        return f"<Belief of shape {self.mean.shape}, with {parts}; last mean {last}{warning}>"

    def __getitem__(self, rows: int | slice | np.ndarray) -> Belief:
        return replace(self, **{name: part[rows] for name, part in self.arrays().items()})

    def _confined(self, values: Array) -> Array:
        if self.support is None:
            return values
        return np.clip(values, self.support[..., :1], self.support[..., 1:])


def probits(levels: Sequence[float]) -> Array:
    """The standard normal's quantiles."""
    return np.array(list(map(NormalDist().inv_cdf, levels)))


def levels_for(steps: int, size: int) -> tuple[float, ...]:
    """The levels at which a filter's belief of this shape has room for quantiles."""
    return FINE_LEVELS if steps * size * len(FINE_LEVELS) <= MOST_FINE_QUANTILES else LEVELS


@dataclass(frozen=True)
class Prediction:
    """Row t, given the rows up to t - horizon."""

    state: Belief
    observation: Belief


@dataclass(frozen=True)
class Estimate:
    """A method's answer to one task, with a belief for each of `Method.targets(task)`."""

    state: Belief | None = None
    observation: Belief | None = None
    unreliable: str = ""  # why not to trust it, such as collapsed weights or an unmixed chain
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # small, and valid JSON


def end_to_end(estimates: Sequence[Estimate]) -> Estimate:
    """The estimates of a series' sequences as one, with the diagnostics of the first.

    One lost sequence can outweigh the errors of all the others, so every flag counts.
    """
    first = estimates[0]
    if len(estimates) == 1:
        return first
    flagged = [(k, one.unreliable) for k, one in enumerate(estimates, 1) if one.unreliable]
    reason = ""
    if flagged:
        number, why = flagged[0]
        reason = f"in {len(flagged)} of {len(estimates)} sequences, from number {number}: {why}"
    return Estimate(
        joined([one.state for one in estimates if one.state]),
        joined([one.observation for one in estimates if one.observation]),
        reason,
        first.diagnostics,
    )


def joined(beliefs: Sequence[Belief]) -> Belief | None:
    """One after another. If some have quantiles, the others are given theirs."""
    parts = [belief.arrays() for belief in beliefs]
    counts = {part["quantiles"].shape[-1] if "quantiles" in part else 0 for part in parts}
    if len(counts) > 1:
        levels = FINE_LEVELS if len(FINE_LEVELS) in counts else LEVELS
        for belief, part in zip(beliefs, parts, strict=True):
            if (quantiles := belief.quantiles_at(levels)) is not None:
                part["quantiles"] = quantiles
    names = set(parts[0]).intersection(*parts) if parts else ()
    arrays: dict[str, Any] = {k: np.concatenate([part[k] for part in parts]) for k in names}
    return Belief(**arrays) if arrays else None


def _levels_of(quantiles: Array) -> tuple[float, ...]:
    return FINE_LEVELS if quantiles.shape[-1] == len(FINE_LEVELS) else LEVELS


def _normal_score(
    value: Array, scores: Array, quantiles: Array, least: Array, precedes: np.ufunc
) -> tuple[Array, Array]:
    """The normal score of each value under the distribution of these knots, and its slope.

    A tail spreads at least as its half of the distribution does, and by no less than `least`.
    """
    passed = precedes(quantiles, value[..., None]).sum(axis=-1)
    left = np.clip(passed - 1, 0, len(scores) - 2)
    low, high = (np.take_along_axis(quantiles, left[..., None] + k, -1)[..., 0] for k in (0, 1))
    spread = (high - low) / (scores[left + 1] - scores[left])
    above = passed == len(scores)
    origin, start = np.where(above, high, low), np.where(above, scores[-1], scores[left])
    overall = np.maximum(np.abs(origin - quantiles[..., len(scores) // 2]) / scores[-1], least)
    spread = np.where(above | (passed == 0), np.maximum(spread, overall), spread)
    z = start + np.where(value == origin, 0, (value - origin) / spread)
    growth = 1 + np.maximum(np.abs(z) - FAR, 0) * FAR / TAIL_DEGREES
    far = np.sqrt(FAR**2 + 2 * TAIL_DEGREES * np.log(growth))
    return np.clip(z, -far, far), FAR / (far * growth * spread)
