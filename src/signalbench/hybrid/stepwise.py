"""Free a model's parameters one at a time, for as long as the evidence demands it.

One small step along a direction gives every row's score. The scores' outer product is the
curvature (Berndt et al. 1974), so they give a score test of each modification beside those already
made. The most promising are scanned in growing strides, and the best of those are climbed in full.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.filters.result import FilterResult
from signalbench.hybrid.evidence import Evidence, Free, attempt
from signalbench.hybrid.modifications import Amended, Direction, Modification, is_noise
from signalbench.parameters.search import Climb

FALSE_ALARMS = 0.03  # the most that a right model should be changed, over all modifications
SCANNED, CLIMBED = 6, 2  # in a round; any that tie with the best are climbed too
MOST_PROBED = 16
ALIKE = 0.6  # the squared correlation of two directions' scores, for one to stand in for the other
TIE = 2.0  # in log-likelihood
# An offset moves every estimate by as much, yet a slow signal's chance mean can pass for one.
OFFSET_PENALTY = 2.0
TOLERANCE = 0.5  # of a climb, which ends when it foresees a tenth of that
_OF_THE_FORM = ("weights", "degrees", "dispersion", "memory", "limit", "jump_chance", "jump_scale")


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Some directions of an amended model are free, and these are their likeliest steps."""

    evidence: Evidence
    free: Free
    rows: Array | None  # the log densities
    complexity: float = 0.0  # the cost of its form, in log-likelihood

    @classmethod
    def at(cls, evidence: Evidence, free: Free, complexity: float = 0.0) -> Hypothesis:
        return cls(evidence, free, evidence.log_densities(free), complexity)

    @cached_property
    def log_likelihood(self) -> float:
        return -np.inf if self.rows is None else float(self.rows.sum())

    @cached_property
    def runs(self) -> list[FilterResult] | None:
        """Its filter's, on the observations alone, unless that fails."""
        return attempt(lambda: self.evidence.runs(self.free))

    @cached_property
    def innovations(self) -> Array:
        """(rows, readings): their errors, in standard deviations."""
        return self.evidence.errors(self.free, "observation")

    @property
    def is_patchwork(self) -> bool:
        """Whether it has so many kinds of repair that they may stand in for a fault of form."""
        return len({one.name for one in _repairs(self) if one.repair}) > 2

    def moved(self, free: Free) -> Hypothesis:
        return Hypothesis.at(self.evidence, free, self.complexity)

    def along(self, direction: Direction, step: float) -> Hypothesis:
        return self.moved(self.free | {direction: self.free.get(direction, 0) + step})

    def scores(self, directions: Iterable[Direction]) -> Array:
        """(directions, rows): the slope of each row's log density."""
        for direction in (directions := list(directions)):
            if direction not in self._scores:
                self._scores[direction] = self._score(direction)
        return np.array([self._scores[direction] for direction in directions])

    @cached_property
    def root(self) -> Array:
        """Of the covariance of the free steps."""
        return _covariance_root(self.scores(self.free), 1e-6)

    def settled(self) -> Amended:
        """The model at those steps, with an interval for each value that they move."""
        amended, point = self.evidence.amended, np.array([*self.free.values()])

        def entries(point: Array) -> dict[str, Array]:
            return amended.moved(dict(zip(self.free, point.tolist(), strict=True)))

        settled, intervals = amended.settled(self.free), {}
        reach = Z95 * np.sqrt(1 + self._chance)  # the particles' luck moves the summit too
        if self.free and self.rows is not None:
            here, nudged = entries(point), [entries(point + 1e-4 * axis) for axis in self.root.T]
            for name, values in here.items():
                for place, slope in enumerate(np.transpose([one[name] - values for one in nudged])):
                    if slope.any():  # the way in which that value changes most
                        shift = reach * self.root @ slope / np.linalg.norm(slope)
                        low, high = (entries(point + s)[name][place] for s in (-shift, shift))
                        intervals[name, place] = float(low), float(high)
        return replace(settled, intervals=settled.intervals | intervals)

    def climbed(self, tolerance: float = TOLERANCE, among: Free | None = None) -> Hypothesis:
        """Along all its free directions, or only those `among` these."""
        moving, stop = self.free if among is None else among, self.evidence.budget.is_overdrawn
        if not moving or self.rows is None or stop():
            return self
        scores, best = self.scores(moving), self
        root = _covariance_root(scores, self.evidence.roughness / 10)
        if np.sum((scores.sum(axis=1) @ root) ** 2) < tolerance / 10:
            return self

        def log_likelihood(point: Array) -> float:
            nonlocal best
            free = self.free | dict(zip(moving, point.tolist(), strict=True))
            here = self if free == self.free else self.moved(free)
            best = max(best, here, key=lambda one: one.log_likelihood)
            return here.log_likelihood

        with np.errstate(all="ignore"):
            start = np.array([self.free[one] for one in moving])
            climb = Climb(log_likelihood, start, None, self.evidence.roughness)
            climb.ascend(root, precise=False, least=tolerance / 10, stop=stop)
        return best

    def _score(self, direction: Direction) -> Array:
        """From a step that the rows just feel, which on a plateau is a long one."""
        assert self.rows is not None
        if self._chance:
            return self._rough_score(direction)
        aim = self.evidence.roughness**0.5 / 3  # in standard errors
        step, short, long = self.evidence.steps.get(direction, aim / 20), 0.0, np.inf
        slopes = np.zeros(len(self.rows))
        for _ in range(12):
            rows = self.along(direction, step).rows
            felt = np.inf if rows is None else float(np.linalg.norm(rows - self.rows))
            if rows is not None:
                slopes, self.evidence.steps[direction] = (rows - self.rows) / step, step
            if aim / 20 < felt < 5 * aim or (felt == 0 and step > 1e3):
                break
            short, long = (step, long) if felt < aim else (short, step)
            step = min(step * max(aim / (felt + 1e-300), 1e-3), 2 * step + 6)
            step = step if short * 1.05 < step < long / 1.05 else (short + long) / 2
        return slopes

    def _rough_score(self, direction: Direction) -> Array:
        """Between steps to either side, so long that the particles' luck matters little."""
        assert self.rows is not None
        step, slopes = self.evidence.steps.get(direction, 0.05), np.zeros(len(self.rows))
        for _ in range(6):
            above, below = (self.along(direction, one).rows for one in (step, -step))
            felt = np.inf
            if above is not None and below is not None:
                slopes, self.evidence.steps[direction] = (above - below) / (2 * step), step
                felt = np.linalg.norm(above - below) / self._chance
            if 2.5 < felt < 10:
                break
            step *= np.clip(5 / (felt + 1e-300), 0.2, 5)
        return slopes

    @cached_property
    def _chance(self) -> float:
        """How far its rows are from those of other particles; zero if it draws none."""
        chosen, data = self.evidence.filter, self.evidence.data
        if self.evidence.direct or not (chosen and chosen.random) or self.rows is None:
            return 0.0
        again = self.evidence.on(replace(data, seed=data.seed + 1)).log_densities(self.free)
        return 0.0 if again is None else float(np.linalg.norm(again - self.rows))

    @cached_property
    def _scores(self) -> dict[Direction, Array]:
        return {}


def _covariance_root(scores: Array, least: float) -> Array:
    """Their correlation's eigenvalues are raised to the `least`.

    A direction that no row feels is given no spread, or its steps would be endless.
    """
    lengths = np.linalg.norm(scores, axis=1) + 1e-100
    values, vectors = np.linalg.eigh((scores @ scores.T) / np.outer(lengths, lengths))
    return vectors / np.sqrt(np.maximum(values, least)) * (scores.any(axis=1) / lengths)[:, None]


def unexplained(scores: Array, others: Array) -> Array:
    """What a regression on the `others` leaves. Both are (directions, rows)."""
    if not len(others):
        return scores
    others = others / (np.linalg.norm(others, axis=1, keepdims=True) + 1e-100)
    ridge = 1e-6 * np.eye(len(others))
    return scores - np.linalg.solve(others @ others.T + ridge, others @ scores.T).T @ others


class Stepwise:
    """Forward selection, with backward steps and exchanges. It remembers all that it climbed."""

    def __init__(
        self,
        modifications: Callable[[Amended], Sequence[Modification]],
        count: int,
        rows: int,
        most: int,
    ) -> None:
        """There are about `count` modifications, of which at `most` so many may be made."""
        bonferroni = NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(count, 1)) ** 2
        self.penalty = max(np.log(max(rows, 2)), bonferroni) / 2  # of one free direction
        self._modifications, self._most = modifications, most
        self.unfinished: set[Hypothesis] = set()  # that it could not afford to go on from
        self._climbed: dict[tuple[Evidence, frozenset[Direction]], Hypothesis] = {}

    def score(self, hypothesis: Hypothesis) -> float:
        """Of two that are equally likely, one that moves the model's own parameters is better."""
        cost = sum(self.penalty + 0.1 * direction.repair for direction in hypothesis.free)
        cost += OFFSET_PENALTY * sum(one.name == "sensor_offset" for one in hypothesis.free)
        return hypothesis.log_likelihood - hypothesis.complexity - cost

    def rivals(self, best: Hypothesis) -> list[Hypothesis]:
        """The others that were climbed on the same rows, and are about as good."""
        return [
            one
            for key, one in self._climbed.items()
            if one.evidence.data is best.evidence.data
            and self.score(one) > self.score(best) - TIE
            and key != (best.evidence, frozenset(best.free))
        ]

    def improved(self, current: Hypothesis) -> Hypothesis:
        modifications = self._modifications(current.evidence.amended)
        while current.evidence.budget.left > 0 and len(_repairs(current)) < self._most:
            better = max([current, *self._extensions(current, modifications)], key=self.score)
            if better is current:
                self.unfinished.discard(current)
                return current
            current = self.pruned(better, newest=set(better.free) - set(current.free))
        self.unfinished.add(current)
        return current

    def exchanged(self, current: Hypothesis) -> Hypothesis:
        while (better := max([current, *self._exchanges(current)], key=self.score)) is not current:
            current = self.improved(self.pruned(better))
        return current

    def refitted(self, start: Hypothesis) -> Hypothesis:
        return self.pruned(self._climb(start))

    def from_above(self, found: Hypothesis) -> Hypothesis:
        """Backwards, from all of the model's own numbers: faults can hide each other."""
        amended = found.evidence.amended
        singles = (one[0] for one in self._modifications(amended) if len(one) == 1)
        own = [one for one in singles if not one.repair or one.name.endswith("numbers")]
        noise = {one: step for one, step in found.free.items() if is_noise(amended, one)}
        start = found.moved(dict.fromkeys(own[:MOST_PROBED], 0.0) | noise)
        return self.improved(self.refitted(start))

    def pruned(self, current: Hypothesis, newest: set[Direction] | None = None) -> Hypothesis:
        """With any repair undone that the others have made needless, the weakest first."""
        lenient = 8 * self.penalty  # twice the standard errors that a repair needs
        while _repairs(current) and current.rows is not None:
            tests = {one: _wald(current, one) for one in _repairs(current) if {one} != newest}
            weak = [one for one in sorted(tests, key=tests.__getitem__) if tests[one] < lenient]
            fewer = (self.without(current, one) for one in weak)
            better = next((one for one in fewer if self.score(one) >= self.score(current)), None)
            if better is None:
                break
            current = better
        return current

    def without(self, current: Hypothesis, direction: Direction) -> Hypothesis:
        return self._climb(current.moved({d: s for d, s in current.free.items() if d != direction}))

    def _climb(self, start: Hypothesis, tolerance: float = TOLERANCE) -> Hypothesis:
        known = self._climbed.get(key := (start.evidence, frozenset(start.free)))
        if known is None or start.log_likelihood > known.log_likelihood + TOLERANCE:
            self._climbed[key] = start.climbed(tolerance)
        return self._climbed[key]

    def _exchanges(self, current: Hypothesis) -> Iterator[Hypothesis]:
        """With a free direction replaced by a modification whose scores are much like its own."""
        modifications = self._modifications(current.evidence.amended)
        news = [one for one in modifications if not current.free.keys() & set(one)]
        for old in _repairs(current) if current.rows is not None else ():
            rest = [one for one in current.free if one != old]
            own = unexplained(current.scores([old]), current.scores(rest))
            for new in news:
                if current.evidence.budget.left < 0:
                    return
                left = unexplained(own, current.scores([*rest, *new]))
                alike = np.sum(left**2) < (1 - ALIKE) * np.sum(own**2)
                if alike and (fewer := self.without(current, old)).rows is not None:
                    yield self._climb(_scanned(fewer, new, self._score_test(fewer, new)[1]))

    def _extensions(
        self, current: Hypothesis, modifications: Sequence[Modification]
    ) -> list[Hypothesis]:
        """The likeliest hypotheses that have one more modification."""
        if current.rows is None:
            return []
        news = (tuple(d for d in one if d not in current.free) for one in modifications)
        tests = {new: self._score_test(current, new) for new in dict.fromkeys(news) if new}
        promising = [new for new, (gain, _) in tests.items() if gain > -self.penalty / 2]
        ranked = sorted(promising, key=lambda new: -tests[new][0])
        scanned = [_scanned(current, new, tests[new][1]) for new in ranked[:SCANNED]]
        if not current.free and current.evidence.budget.left > 0:
            # Far from the truth, a slope tells little of the height beyond it.
            own = [new for new in tests if not new[0].repair][:MOST_PROBED]
            own += [new for new in tests if new[0].name == "process_noise"][:1]
            scanned += filter(None, (_probed(current, new) for new in own))
        best = sorted(scanned, key=lambda one: -self.score(one))
        ties = [one for one in best[:SCANNED] if self.score(one) > self.score(best[0]) - TIE]
        gain = best[0].log_likelihood - current.log_likelihood if best else 0
        kept = dict.fromkeys([*best[:CLIMBED], *ties, *scanned[:1]])
        return [self._climb(one, max(TOLERANCE, gain / 100)) for one in kept]

    def _score_test(self, current: Hypothesis, new: Modification) -> tuple[float, Array]:
        """The gain in score that the rows' slopes foresee, and the modification's Newton step."""
        own, scores = (
            current.scores(new),
            unexplained(current.scores(new), current.scores(current.free)),
        )
        ridge = np.diag(1e-4 * np.sum(own**2, axis=1) + 1e-200)
        slope = scores.sum(axis=1)
        gain = slope @ np.linalg.solve(scores @ scores.T + ridge, slope) / 2
        step = np.linalg.solve(own @ own.T + ridge, slope)
        if current.evidence.amended.is_on_bound(new[0]):
            gain, step = gain * (step[0] > 0), np.array([current.evidence.steps.get(new[0], 1)])
        return gain - self.penalty * len(new), step


def _repairs(one: Hypothesis) -> list[Direction]:
    """Its free directions, but for those that are what its form is for."""
    return [direction for direction in one.free if not direction.name.endswith(_OF_THE_FORM)]


def _wald(one: Hypothesis, direction: Direction) -> float:
    """Its step in standard errors, squared. A logarithm's error is about the relative one."""
    error = np.linalg.norm(one.root[list(one.free).index(direction)])
    relative = error > 0.3 or one.evidence.amended.is_on_bound(direction)
    return (
        float(min(abs(one.free[direction]), 1 if relative else np.inf) / error) ** 2
        if error
        else 0.0
    )


def _probed(current: Hypothesis, new: Modification) -> Hypothesis | None:
    """Scanned from a long stride to either side, if one gains."""
    axes, place = current.evidence.amended.axes(new[0]), new[0].places[0]
    stride = 0.7 if axes.maps.bounded[place] else abs(axes.origin[place]) / 8 or 0.1
    for step in (12.0, 18.0) if axes.on_bound[place] else (stride, -stride):
        if current.along(new[0], step).log_likelihood > current.log_likelihood + TIE:
            return _scanned(current, new, np.array([step]))
    return None


def _scanned(current: Hypothesis, new: Modification, step: Array) -> Hypothesis:
    """The highest point on the line through that step."""
    amended, first = current.evidence.amended, new[0]
    bounded = amended.axes(first).maps.bounded[first.places[0]]
    longest = 2 / np.abs(step).max() if bounded else np.inf  # on a logarithmic scale
    share = 1 if amended.is_on_bound(first) else min(1, longest)

    def at(share: float) -> Hypothesis:
        return current.moved(current.free | dict(zip(new, share * step, strict=True)))

    best = at(share)
    for _ in range(14 * (not current.evidence.budget.is_overdrawn())):
        further = at(share := share + min(2 * share, longest))
        if not further.log_likelihood > best.log_likelihood:
            break
        best = further
    return best if best.rows is not None else at(0)
