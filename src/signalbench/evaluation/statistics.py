"""Intervals and verdicts from paired errors. docs/ranking.md gives the reasoning.

Everything here is a function of arrays shaped (series, blocks). The series are independent
replicates, and a block is the sum over a run of consecutive rows, the same for every method.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import fft, special

from signalbench.core.arrays import Array

ALPHA = 0.05
FEWEST_ROWS = 30  # with fewer scored rows, no method is called worse
FEWEST_BLOCKS = 4  # with fewer in a series, there is no interval
ROUNDING = 1e-6  # a smaller relative difference in MSE is no difference
CHALLENGERS = 4  # a method is compared with this many of the first settings, and of the labels
STRETCHES = 16  # two methods are compared on this many runs of rows in each series
NEGLIGIBLE = 0.001  # the least distance from the floor that is credited to a leader


@dataclass(frozen=True)
class Errors:
    """One method's errors on the rows that its rivals were scored on too."""

    squared: Array
    rows: int  # scored rows in one series
    floor: Array | None = None  # squared errors of the floor or reference
    # Squared distance from the estimate of an exact floor. Its expectation is that of
    # squared - floor, but it is nearly free of the noise in the test series.
    distance: Array | None = None

    @cached_property
    def total(self) -> float:
        return float(self.squared.mean())

    @cached_property
    def unavoidable(self) -> float:
        """The part of the error that no method can shed, as far as that is known."""
        return 0.0 if self.distance is None or self.floor is None else float(self.floor.mean())

    @property
    def avoidable(self) -> Array:
        return self.squared if self.distance is None else self.distance


def excess_interval(errors: Errors) -> tuple[float, float] | None:
    """A 95% interval for mean MSE / mean floor MSE - 1, if there is a floor and enough rows."""
    if errors.floor is None or not errors.floor.any() or errors.squared.shape[1] < FEWEST_BLOCKS:
        return None
    scale = errors.floor.mean()
    excess = float(errors.total / scale - 1)
    margin = _margin((errors.squared - (1 + excess) * errors.floor) / scale)
    # However skewed they are, n independent errors all exceed k times their mean with a chance of
    # at most k**-n (Markov). This holds the lower end up when one replicate dwarfs the rest.
    least = errors.avoidable.mean(axis=1).min() / scale * (ALPHA / 2) ** (1 / len(errors.squared))
    lowest = min(excess, float(least - (errors.distance is None)))
    if errors.distance is None or not errors.distance.any() or not margin:
        return max(excess - margin, lowest), excess + margin
    # The excess is the distance from the floor, which is positive and skewed to the right, plus
    # symmetric noise. A cube root makes such a distance nearly Gaussian (Wilson and Hilferty).
    distance = float(errors.distance.mean() / scale)
    spread = _margin(errors.distance / scale)
    owed = min(1, spread / margin)  # how much of the margin is due to the distance
    skew = owed * spread / distance
    below = margin * (1 - skew / 3 + skew**2 / 27 if skew < 3 else 1 / skew)
    above = max(margin, spread) * (1 + skew / 3 + skew**2 / 27)
    luck = owed**2 * max(distance - excess, 0)  # test series that happened to favour the method
    # Nothing beats an exact floor in expectation.
    return max(excess - below, lowest), max(excess + luck + above, 0)


def gap_interval(rival: Errors, leader: Errors) -> tuple[float, float] | None:
    """A 95% interval for the rival's MSE / the leader's - 1, symmetric in the log of the ratio."""
    if not rival.total or not leader.total or rival.squared.shape[1] < FEWEST_BLOCKS:
        return None
    factor = float(np.exp(_margin(_log_ratio_residuals(rival, leader))))
    ratio = rival.total / leader.total
    return ratio / factor - 1, ratio * factor - 1


def worse(league: Sequence[Errors], labels: Sequence[Hashable]) -> list[bool]:
    """Which methods of a league, given in order of MSE, are shown to be worse than another.

    Any ordered pair could have come out on top, so all pairs share the 5%. Every label has the
    same weight, divided among its settings, so that a large grid does not blunt the other
    comparisons. A method that is out gives up its share (Holm's step-down, with weights).
    """
    settings = Counter(labels)
    weights = np.array([1 / settings[label] for label in labels])
    firsts = [labels.index(label) for label in list(settings)[:CHALLENGERS]]
    challengers = {*range(CHALLENGERS), *firsts}
    chances = np.full(len(league), np.inf)  # for each unit of a pair's weight
    for rival, leader in product(range(len(league)), challengers):
        if leader < rival:
            chance = _chance(league[rival], league[leader]) / (weights[rival] * weights[leader])
            chances[rival] = min(chances[rival], chance)
    out = np.zeros(len(league), dtype=bool)
    while len(left := weights[~out]) > 1:
        beaten = chances * (left.sum() ** 2 - left @ left) <= ALPHA
        if (beaten == out).all():
            break
        out = beaten
    return out.tolist()


def beats(leader: Errors, rival: Errors, among: int = 1) -> bool:
    """Whether a method, picked as the best `among` so many, is shown to beat one named rival."""
    return _chance(rival, leader) <= ALPHA / (2 * among)


def _chance(rival: Errors, leader: Errors) -> float:
    """The one-sided p-value of the rival's deficit, were the two equally good."""
    if rival.rows * len(rival.squared) < FEWEST_ROWS or rival.rows < FEWEST_BLOCKS:
        return 1.0
    if rival.total <= leader.total * (1 + ROUNDING):
        return 1.0
    chance = 0.0
    if leader.total:
        gap = np.log(rival.total / leader.total)
        chance = _tail(gap, *_along_series(_log_ratio_residuals(rival, leader)))
    if len(rival.squared) > 1:
        # The rows speak only of these fits. The deficit must also recur from one to the next.
        base = leader.unavoidable + ROUNDING**2 * rival.total
        fits = np.log(
            (base + rival.avoidable.mean(axis=1)) / (base + leader.avoidable.mean(axis=1))
        )
        chance = max(chance, _tail(fits.mean(), *_across_series(fits)))
    return min(chance, 2 * _chance_of_gulf(rival, leader))


def _chance_of_gulf(rival: Errors, leader: Errors) -> float:
    """The chance that the rival's best replicate is this many times the leader's worst.

    It is taken for distances that are chi-squared with one degree of freedom, as if the fit hung
    on a single number; with more numbers they vary less. A lone series is cut into quarters.
    """

    def units(blocks: Array) -> Array:
        if len(blocks) > 1:
            return blocks.mean(axis=1)
        return np.array([part.mean() for part in np.array_split(blocks[0], 4)])

    behind = units(rival.avoidable)
    if rival.distance is not None:
        behind = np.minimum(behind, units(rival.squared - leader.squared))
    ahead = units(leader.avoidable).max() + NEGLIGIBLE * leader.unavoidable
    if behind.min() <= ahead:
        return 1.0
    n, levels = len(behind), (np.arange(200) + 0.5) / 200
    least = special.erfcinv(levels ** (1 / n))  # quantiles of the least of n, as |z| / sqrt(2)
    return float(np.mean(special.erf(least * np.sqrt(ahead / behind.min())) ** n))


def _log_ratio_residuals(rival: Errors, leader: Errors) -> Array:
    """What each stretch of rows adds to the log of the ratio of MSEs, found by leaving it out.

    This jackknife is rightly less sure than a linearisation when a few stretches hold the error.
    """
    return _effects(rival) - _effects(leader)


def _effects(errors: Errors) -> Array:
    blocks = errors.squared.shape[1]
    starts = np.linspace(0, blocks, min(STRETCHES, blocks), endpoint=False).astype(int)
    sums = np.add.reduceat(errors.squared, starts, axis=1)
    return -sums.size * np.log1p(-np.minimum(sums / sums.sum(), 0.999))


def _margin(blocks: Array) -> float:
    """Half the width of Student's 95% interval for the mean."""
    across = len(blocks) > 1
    error, freedom = _across_series(blocks.mean(axis=1)) if across else _along_series(blocks)
    return float(special.stdtrit(freedom, 1 - ALPHA / 2) * error)


def _across_series(values: Array) -> tuple[float, int]:
    """The standard error of the mean of independent values, and its degrees of freedom."""
    return float(values.std(ddof=1) / np.sqrt(len(values))), len(values) - 1


def _along_series(blocks: Array) -> tuple[float, int]:
    """The standard error of the mean of autocorrelated blocks, and its degrees of freedom.

    The slowest cosines of a series vary as its mean does, and are nearly independent (the
    equal-weighted cosine estimator). Fewer are used the more persistent the series is: as many as
    keep the bias near 5% for an AR(1). The series' own means add their degrees of freedom.
    """
    series, length = blocks.shape
    centred = blocks - blocks.mean()
    power = np.sum(centred**2)
    if power == 0:
        return 0.0, blocks.size - 1
    persistence = np.clip(np.sum(centred[:, 1:] * centred[:, :-1]) / power, 0.05, 1)
    flat = int(0.125 * length * (1 - persistence) / np.sqrt(persistence))
    cosines = min(max(flat, 4 // series), length - 1)
    freedom = series * (cosines + 1) - 1
    slowest = fft.dct(centred, norm="ortho")[:, : cosines + 1]
    return float(np.sqrt(np.sum(slowest**2) / freedom / blocks.size)), freedom


def _tail(mean: float, error: float, freedom: int) -> float:
    return float(special.stdtr(freedom, -mean / error)) if error > 0 else float(mean <= 0)
