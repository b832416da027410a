"""Choosing the estimator of a file's true states, from its errors on held-out training rows.

The given filter stays unless another is shown to do better. But errors far beyond its bands show
that its settings are wrong, and another form of the same model then only needs the lower error.

Where every recording is tested on in turn, all are training rows of the stored winner. A method
that the given filter then beats, over those folds, cannot replace it.

Each state counts by its squared error relative to that filter's, so units play no part, and a large
loss in one outweighs gains in others.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.evaluation.ranking import RankedMethod, Ranking
from signalbench.evaluation.scoring import Score

CONFIDENCE = 0.95
DRAWS = 4000
REFUTED = 2  # the factor on the given filter's bands beyond which its settings are wrong
PLAUSIBLE = 3  # standard deviations: a start that the given model allows for


@dataclass(frozen=True)
class Candidate:
    """A method against the reference: the given filter, or else the best of the methods."""

    method: RankedMethod
    ratio: float  # of the squared errors, averaged over the states
    chance: float  # that it would do better on further recordings
    late_ratio: float  # like `ratio`, on recordings entered half way; NaN if none can be
    lost_in_folds: bool  # to the given filter


@dataclass(frozen=True)
class Selection:
    candidates: list[Candidate]  # the lowest ratio first
    given: RankedMethod | None  # the study's first filter that takes its model as it stands
    widening: float  # that its bands needed, as the geometric mean over the states

    @property
    def winner(self) -> RankedMethod:
        better = (one.method for one in self.challengers if not one.lost_in_folds)
        return next(better, self.given or self.candidates[0].method)

    @property
    def challengers(self) -> list[Candidate]:
        """Those that would replace the given filter, by the held-out training rows."""
        return [one for one in self.candidates if self._replaces_given(one)]

    @property
    def refuted(self) -> bool:
        return self.widening > REFUTED

    def _replaces_given(self, one: Candidate) -> bool:
        needed = 0.5 if self.refuted and one.method.contender.method.needs.model else CONFIDENCE
        return one.chance >= needed and one.ratio < 1 and not one.late_ratio > 1


@lru_cache(maxsize=16)
def select(ranking: Ranking, fold: int | None = None) -> Selection | None:
    """By one fold's training rows, or by every fold's.

    None where no method has such errors, or where a pooled one cannot have them.
    """
    entered = (one for one in ranking.ranked if one.contender.can_win)
    errors = {one: found for one in entered if (found := _HeldOut.of(one, fold))}
    if not errors or any(one.contender.pooled for one in ranking.ranked):
        return None
    fixed = [one for one in errors if _is_given(one)]
    given = min(fixed, key=lambda one: one.contender.place, default=None)
    reference = errors[given or min(errors, key=lambda one: errors[one].log_size)]
    data = ranking.scenario.data
    to_beat = given.loss if given and data and data.folds[1:] and fold is None else np.inf
    candidates = [
        Candidate(one, *own.against(reference, late=given is not None), one.loss > to_beat)
        for one, own in errors.items()
    ]
    candidates.sort(key=lambda one: (one.ratio, one.method.name))
    return Selection(candidates, given, reference.widening if given else 1)


def winners_by_fold(ranking: Ranking) -> list[RankedMethod]:
    """The choice that each of several folds makes without its own test recordings.

    Their test errors are those of choosing in this way. The winner's own may flatter it, since a
    fold's test recordings are training recordings of the others (Varma and Simon, 2006).
    """
    data = ranking.scenario.data
    if not (data and data.folds[1:] and select(ranking)):
        return []
    return [one.winner for fold in range(len(data.folds)) if (one := select(ranking, fold))]


def _is_given(one: RankedMethod) -> bool:
    method = one.contender.method
    return method.needs.model and not (method.learns or one.contender.search)


@dataclass(frozen=True)
class _HeldOut:
    """A method's `HeldOutErrors`, over the folds."""

    recordings: NDArray[np.intp]  # (parts,): a number for each
    squares: Array
    late_squares: Array
    late_misses: Array
    widening: float

    @classmethod
    def of(cls, method: RankedMethod, fold: int | None) -> "_HeldOut | None":
        # A later rolling origin trains on the test rows of the first.
        scores = method.scores if _trained_on(method.scores[0]) else method.scores[:1]
        parts: dict[tuple[str, int], list[Array]] = defaultdict(lambda: [np.zeros(())] * 3)
        factors = []
        for score in scores if fold is None else [scores[fold]]:
            if (errors := score.held_out) is None or np.isnan(errors.squares).any():
                return None
            factors.append(np.nan_to_num(errors.factors, nan=1))
            for index, sequence in enumerate(errors.sequences):
                name = (_trained_on(score) or [""])[int(sequence)]
                key = name, int(np.sum(errors.sequences[:index] == sequence))
                squares, late, miss = parts[key]
                parts[key] = [
                    squares + errors.squares[index],
                    late + errors.late_squares[index],
                    np.maximum(miss, errors.late_misses[index]),
                ]
        recordings = np.unique([name for name, _ in parts], return_inverse=True)[1]
        squares, late, miss = map(np.array, zip(*parts.values(), strict=True))
        return cls(recordings, squares, late, miss, float(np.exp(np.log(factors).mean() / 2)))

    @property
    def log_size(self) -> float:
        return float(np.log(self.squares.sum(axis=(0, 1)) + np.finfo(float).tiny).sum())

    def against(self, other: "_HeldOut", late: bool) -> tuple[float, float, float]:
        """The ratio, chance and late ratio of a `Candidate`.

        The chance is by Rubin's Bayesian bootstrap, over the recordings and the stretches of each.
        Unlike a t test, it credits a method that is no worse anywhere and much better at times.
        """
        totals = other.squares.sum(axis=(0, 1))
        gains = _relative(other.squares - self.squares, totals)
        random = np.random.default_rng(0)
        between = random.exponential(size=(DRAWS, len(gains)))[:, self.recordings]
        within = np.stack([random.exponential(size=(DRAWS, len(g))) @ g for g in gains], axis=1)
        chance = np.mean(np.sum(between * within, axis=1) > 0)
        late_ratio = np.nan
        if late and (starts := other.late_misses < PLAUSIBLE).any():
            ours, theirs = (one.late_squares[starts].sum(axis=0) for one in (self, other))
            late_ratio = 1 + float(np.nan_to_num(_relative(ours - theirs, theirs), nan=np.inf))
        return 1 - float(gains.sum()), float(chance), float(late_ratio)


def _relative(squares: Array, totals: Array) -> Array:
    """The mean over the states. One that the reference has exactly says nothing of the others."""
    return (squares[..., totals > 0] / totals[totals > 0]).sum(axis=-1) / max(np.sum(totals > 0), 1)


def _trained_on(score: Score) -> tuple[str, ...]:
    split = score.cell.replicate.read
    return split.trained_on if split else ()
