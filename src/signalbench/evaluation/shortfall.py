"""How far each method of a league is behind the best. A verdict is read off this interval.

docs/ranking.md gives the reasoning. Ratios of errors are handled as logarithms.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from signalbench.core.arrays import Array
from signalbench.measures.statistics import (
    ALPHA,
    SPANS_PER_COSINE,
    Errors,
    error_across,
    error_along,
    lapse_allowance,
    student,
)

FEWEST_ROWS = 16  # with fewer scored rows there is no interval, and so no method is worse
ROUNDING = 1e-6  # a smaller relative difference in error is no difference
EQUIVALENT = 0.01  # methods that are shown to be this close are as good as each other
CHALLENGERS = 4  # a method is compared with this many of the first settings, and of the labels
STRETCHES = 16  # two methods are compared on this many runs of rows in each series
NEGLIGIBLE = 0.001  # the least distance from the floor that is credited to a leader
ROUND_COUNTS = np.array([3, 5, 10, 20, 30, 50, 100, 200, 500, 1000])
ONE_SIGMA = 0.1587  # the one-sided level at which a Gaussian margin is one standard error


@dataclass(frozen=True)
class Gap:
    """A method's error over that of its league's first, less 1, with a 95% interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    # About how many replicates would show it to be either worse or equivalent, if it is neither.
    replicates_needed: int | None = None

    @property
    def worse(self) -> bool:
        return self.low > 0

    @property
    def equivalent(self) -> bool:
        return not self.worse and self.high <= EQUIVALENT


def gaps(league: Sequence[Errors], labels: Sequence[Hashable], power: float = 1) -> list[Gap]:
    """The gap of each method of a league, which is given in order of error.

    A method is at least as far behind the best as behind any other, so a lower limit above zero
    against any challenger counts. `power` is 1/2 where errors are reported as square roots.
    """
    first = league[0]
    values = [_ratio(one.total, first.total) ** power - 1 for one in league]
    if len(league) == 1 or not _enough_rows(first):
        return [Gap(), *map(Gap, values[1:])]
    settings = Counter(labels)
    firsts = [labels.index(label) for label in list(settings)[:CHALLENGERS]]
    challengers = sorted({*range(CHALLENGERS), *firsts})
    pairs = _Pairs(league, [(r, c) for c in challengers for r in range(c + 1, len(league))])
    lows, levels = _step_down(pairs, np.array([1 / settings[label] for label in labels]))
    highs, needed = pairs.upper(), pairs.replicates_needed(levels, power)
    found = [Gap()]
    for place, value in enumerate(values[1:]):  # the pairs start with those against the first
        low, high = np.expm1(np.minimum(power * np.array([lows[place], highs[place]]), 700))
        gap = Gap(value, float(min(low, value)), float(max(high, value)))
        settled = gap.worse or gap.equivalent
        found.append(gap if settled else Gap(gap.value, gap.low, gap.high, needed[place]))
    return found


def beats(leader: Errors, rival: Errors, among: int = 1) -> bool:
    """Whether a method, picked as the best `among` so many, is shown to beat one named rival."""
    return bool(beat_each([leader], rival, [among])[0])


def beat_each(leaders: Sequence[Errors], rival: Errors, among: Sequence[int]) -> list[bool]:
    """`beats`, for several methods at once."""
    if not leaders or not _enough_rows(rival):
        return [False] * len(leaders)
    pairs = _Pairs([rival, *leaders], [(0, place + 1) for place in range(len(leaders))])
    return (pairs.lower(ALPHA / 2 / np.array(among)) > 0).tolist()


def _ratio(error: float, least: float) -> float:
    return error / least if least else math.inf if error else 1.0


def _enough_rows(errors: Errors) -> bool:
    return errors.rows * len(errors.loss) >= FEWEST_ROWS and errors.has_interval


class _Pairs:
    """Confidence limits for the log of a rival's error over a leader's, for many pairs at once."""

    def __init__(self, methods: Sequence[Errors], pairs: Sequence[tuple[int, int]]) -> None:
        self._methods = methods
        self.rivals, self.leaders = rivals, leaders = np.transpose(pairs)
        loss = np.stack([one.loss for one in methods])
        self._replicates = loss.shape[1]
        self._unavoidable = methods[0].unavoidable
        avoidable = np.stack([one.avoidable for one in methods])
        self._avoidable = avoidable.mean(axis=(1, 2))
        totals = np.maximum(loss.mean(axis=(1, 2)), np.finfo(float).tiny)
        self._gap = np.log(totals[rivals]) - np.log(totals[leaders])

        effects = _jackknife(loss, methods[0].independent)
        error, freedom = error_along(effects[rivals] - effects[leaders], methods[0])
        if methods[0].independent:  # a few sequences may hold most of the error (Kish)
            shares = loss / totals[:, None, None] / loss[0].size
            squares = np.sum((shares[rivals] + shares[leaders]) ** 2, axis=(1, 2)) / 4
            freedom = freedom / np.maximum(freedom * squares, 1)
        self._along = error, freedom
        lapses = [lapse_allowance(loss[leader], loss[rival]) for rival, leader in pairs]
        self._lapses = np.log1p(lapses / totals[leaders])

        means, avoided = (_units(one, methods[0]) for one in (loss, avoidable))
        ahead, behind = avoided[leaders], avoided[rivals]
        if self._replicates > 1:
            base = self._unavoidable + ROUNDING**2 * totals[rivals, None]
            fits = np.log((base + behind) / (base + ahead))
            self._across = fits.mean(axis=1), *error_across(fits)
        if methods[0].distance is not None:
            behind = np.minimum(behind, means[rivals] - means[leaders])
        self._units = behind.shape[1]
        self._rivals_best = np.maximum(behind.min(axis=1), 0)
        self._leaders_worst = ahead.max(axis=1) + NEGLIGIBLE * self._unavoidable

    def lower(self, levels: Array) -> Array:
        """Each pair's one-sided limit, at its own level."""
        shift, margin = self._with_luck(levels, side=-1)
        low = self._gap + shift - margin
        if self._replicates > 1:  # the rows speak only of these fits; the gap must also recur
            mean, error, freedom = self._across
            low = np.minimum(low, mean - student(freedom, levels) * error)
        low = np.minimum(np.maximum(low, self._dominance(levels / 2)), self._gap) - self._lapses
        return np.where(self._gap > ROUNDING, low, np.minimum(low, 0))

    def upper(self) -> Array:
        shift, margin = self._with_luck(np.full(len(self._gap), ALPHA / 2), side=1)
        high = self._gap + shift + margin
        if self._replicates > 1:
            mean, error, freedom = self._across
            high = np.maximum(high, mean + student(freedom) * error)
        return high

    def replicates_needed(self, levels: Array, power: float) -> list[int | None]:
        """The first round number at which an interval would clear 0 or 1%, if the gap stayed."""
        gap, error = self._gap, self._with_luck(np.full(len(levels), ONE_SIGMA), side=1)[1]
        if self._replicates > 1:
            gap, error = np.minimum(gap, self._across[0]), np.maximum(error, self._across[1])
        counts = ROUND_COUNTS[self._replicates < ROUND_COUNTS, None]
        errors = error * np.sqrt(self._replicates / counts)
        worse = gap > student(counts - 1, levels) * errors
        equivalent = power * (self._gap + student(counts - 1) * errors) <= math.log1p(EQUIVALENT)
        return [int(counts[one][0, 0]) if one.any() else None for one in (worse | equivalent).T]

    def _with_luck(self, levels: Array, side: int) -> tuple[Array, Array]:
        """The shift to a typical seed's gap, and its margin on one side.

        The margins of the rows and of each network's seed add in squares (Banerjee).
        """
        error, freedom = self._along
        shift, squares = np.zeros(len(levels)), (student(freedom, levels) * error) ** 2
        for places, sign in ((self.rivals, 1), (self.leaders, -1)):
            typical, limit = (
                self._effect(places, factor) for factor in self._luck(places, levels, sign * side)
            )
            shift, squares = shift + sign * typical, squares + (limit - typical) ** 2
        return shift, np.sqrt(squares)

    def _luck(self, places: Array, levels: Array, side: int) -> tuple[Array, Array]:
        """A typical seed's avoidable error over the reported one, and that factor's limit."""
        shifts, margins = np.zeros((2, len(places)))
        for place, method in enumerate(self._methods):
            if method.luck and (own := places == place).any():
                shifts[own], margins[own] = method.luck.shift, method.luck.margin(levels[own])
        return np.exp(shifts.clip(-100, 100)), np.exp((shifts + side * margins).clip(-100, 100))

    def _effect(self, places: Array, factor: Array) -> Array:
        """On the log of the whole error, of multiplying its avoidable part."""
        avoidable = self._avoidable[places]
        share = avoidable / np.maximum(self._unavoidable + avoidable, np.finfo(float).tiny)
        return np.log(1 - share + share * factor)

    def _dominance(self, levels: Array) -> Array:
        """The limit that follows from the rival's best replicate and the leader's worst.

        It catches a method that is always far behind, but by amounts too varied for a t test.
        """
        behind = self._rivals_best * self._luck(self.rivals, levels, -1)[1]
        ahead = self._leaders_worst * self._luck(self.leaders, levels, 1)[1]
        behind = behind / _chance_ratio(self._units, levels)
        with np.errstate(divide="ignore", invalid="ignore"):
            limit = np.log(self._unavoidable + behind) - np.log(self._unavoidable + ahead)
        return np.where(behind > ahead, limit, -np.inf)


def _step_down(pairs: _Pairs, weights: Array) -> tuple[Array, Array]:
    """The lower limit of each method after the first, and the level of each pair.

    Any ordered pair could have come out on top, so all pairs share the 5%. Every label has the
    same weight, divided among its settings, so that a large grid does not blunt the other
    comparisons. A method that is shown to be worse gives up its share (Holm, with weights).
    """
    worse = np.zeros(len(weights), dtype=bool)
    while True:
        left = weights[~worse]
        shared = max(left.sum() ** 2 - left @ left, ROUNDING**2)
        shares = weights[pairs.rivals] * weights[pairs.leaders] / shared
        levels = ALPHA * np.minimum(shares, 1 / 2)
        limits, lows = pairs.lower(levels), np.full(len(weights), -np.inf)
        np.maximum.at(lows, pairs.rivals, limits)
        if not np.any((lows > 0) & ~worse):  # a tie's limit is that against the first
            return np.where(lows[1:] > 0, lows[1:], limits[: len(lows) - 1]), levels
        worse |= lows > 0


def _jackknife(loss: Array, independent: bool) -> Array:
    """What each stretch of rows adds to the log of a method's error, found by leaving it out.

    This is rightly less sure than a linearisation when a few stretches hold the error.
    """
    blocks = loss.shape[-1]
    if not independent and blocks > STRETCHES:
        loss = np.add.reduceat(loss, np.arange(STRETCHES) * blocks // STRETCHES, axis=-1)
    totals = loss.sum(axis=(1, 2), keepdims=True)
    return -loss[0].size * np.log1p(-np.minimum(loss / np.where(totals > 0, totals, 1), 0.999))


def _units(blocks: Array, like: Errors) -> Array:
    """Each method's mean in each replicate, or in up to four long parts of a lone series."""
    if blocks.shape[1] > 1:
        return blocks.mean(axis=2)
    most = like.spans if like.independent else like.spans // SPANS_PER_COSINE
    quarters = np.array_split(blocks[:, 0], min(4, blocks.shape[2], most), axis=1)
    return np.stack([part.mean(axis=1) for part in quarters], axis=1)


def _chance_ratio(units: int, levels: ArrayLike) -> Array:
    """How many times one's best may be the other's worst by chance, for two equal methods."""
    log_p_values, log_ratios = _dominance_table(units)
    return np.exp(np.interp(np.log(levels), log_p_values, log_ratios))


@cache
def _dominance_table(units: int) -> tuple[Array, Array]:
    """Log p-values of log ratios, for distances that are chi-squared with one degree of freedom.

    That is as if each fit hung on a single number; with more numbers they vary less.
    """
    log_ratios, levels = np.linspace(30, 0, 121), (np.arange(200) + 0.5) / 200
    least = special.erfcinv(levels ** (1 / units))  # quantiles of the least, as |z| / sqrt(2)
    p_values = np.mean(special.erf(np.outer(np.exp(-log_ratios / 2), least)) ** units, axis=1)
    return np.log(np.maximum(p_values, np.finfo(float).tiny)), log_ratios
