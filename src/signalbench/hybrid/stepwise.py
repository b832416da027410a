"""Free a model's parameters one at a time, for as long as the evidence demands it.

One small step along a direction gives every row's score. The scores' outer product is the
curvature (Berndt et al. 1974), so they tell what each doubt would gain beside those already freed.
The most promising are scanned in growing strides, and the best of those are climbed in full.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.hybrid.evidence import Evidence, Free
from signalbench.hybrid.modifications import Amended, Direction
from signalbench.parameters.search import Climb

Doubt = tuple[Direction, ...]

FALSE_ALARMS = 0.03  # the most that a right model should be changed, over all doubts
SCANNED, CLIMBED = 6, 2  # doubts in a round; any that tie with the best are climbed too
MOST_PROBED = 16
TIE = 2.0  # in log-likelihood
TOLERANCE = 0.5  # of a climb, which ends when it foresees a tenth of that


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
        scores = self.scores(self.free)
        lengths = np.linalg.norm(scores, axis=1) + 1e-100
        values, vectors = np.linalg.eigh((scores @ scores.T) / np.outer(lengths, lengths))
        return vectors / np.sqrt(np.maximum(values, 1e-6)) / lengths[:, None]

    def settled(self) -> Amended:
        """The model at those steps, with an interval for each value that they move."""
        amended, point = self.evidence.amended, np.array([*self.free.values()])

        def entries(point: Array) -> dict[str, Array]:
            return amended.moved(dict(zip(self.free, point.tolist(), strict=True)))

        settled, intervals = amended.settled(self.free), {}
        if self.free and self.rows is not None:
            here, nudged = entries(point), [entries(point + 1e-4 * axis) for axis in self.root.T]
            for name, values in here.items():
                for place, slope in enumerate(np.transpose([one[name] - values for one in nudged])):
                    if slope.any():  # the way in which that value changes most
                        shift = Z95 * self.root @ slope / np.linalg.norm(slope)
                        low, high = (entries(point + s)[name][place] for s in (-shift, shift))
                        intervals[name, place] = float(low), float(high)
        return replace(settled, intervals=settled.intervals | intervals)

    def climbed(self, tolerance: float = TOLERANCE) -> Hypothesis:
        if not self.free or self.rows is None:
            return self

        def at(point: Array) -> Hypothesis:
            return self.moved(dict(zip(self.free, point.tolist(), strict=True)))

        # A direction that no row feels would be given an endless step.
        root = self.root * self.scores(self.free).any(axis=1, keepdims=True)
        start = np.array([*self.free.values()])
        with np.errstate(all="ignore"):
            climb = Climb(
                lambda point: at(point).log_likelihood, start, None, self.evidence.roughness
            )
            climb.ascend(root, precise=False, least=tolerance / 10)
        return at(climb.point)

    def _score(self, direction: Direction) -> Array:
        """From a step that the rows just feel, which on a plateau is a long one."""
        assert self.rows is not None
        step, short, long = self.evidence.steps.get(direction, 0.03), 0.0, np.inf
        change = np.zeros(len(self.rows))
        for _ in range(10):
            rows = self.along(direction, step).rows
            felt = np.inf if rows is None else float(np.sum((rows - self.rows) ** 2))
            if rows is not None:
                change, self.evidence.steps[direction] = rows - self.rows, step
            if 0.003 < felt < 1 or (felt == 0 and step > 1e3):
                break
            short, long = (step, long) if felt < 1 else (short, step)
            aimed = step * np.clip(0.3 / np.sqrt(felt + 1e-30), 0.03, 30)
            step = aimed if short * 1.2 < aimed < long / 1.2 else (short + min(long, 9 * step)) / 2
        return (change + change**2 / 2 * (change @ change < 1)) / self.evidence.steps.get(
            direction, 1
        )

    @cached_property
    def _scores(self) -> dict[Direction, Array]:
        return {}


class Stepwise:
    """It remembers every hypothesis that it climbed."""

    def __init__(self, rows: int, doubts: int, most: int) -> None:
        """For so many rows and doubts, of which at `most` so many may be freed."""
        bonferroni = NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(doubts, 1)) ** 2
        self.penalty = max(np.log(max(rows, 2)), bonferroni) / 2  # of one free direction
        self.most = most
        self._climbed: dict[tuple[object, ...], Hypothesis] = {}

    def score(self, hypothesis: Hypothesis) -> float:
        """Of two that are equally likely, one that moves the model's own parameters is better."""
        cost = sum(self.penalty + 0.1 * direction.repair for direction in hypothesis.free)
        return hypothesis.log_likelihood - hypothesis.complexity - cost

    def tried(self) -> list[Hypothesis]:
        """Those that were weighed by the filter that their evidence now has."""
        return [one for key, one in self._climbed.items() if key[1] == repr(one.evidence.filter)]

    def improved(self, current: Hypothesis, doubts: Sequence[Doubt]) -> Hypothesis:
        for _ in range(2 * self.most):
            if current.evidence.budget.left < 0:
                break
            options = self.extensions(current, doubts) if len(current.free) < self.most else []
            if self.score(better := max(options, key=self.score, default=current)) > self.score(
                current
            ):
                current = self.pruned(better, newest=set(better.free) - set(current.free))
            elif current.evidence.direct or not current.evidence.choose_filter(current.free):
                break
            else:
                current = self.pruned(self.climb(current.moved(current.free)))
        return current

    def pruned(self, current: Hypothesis, newest: Iterable[Direction] = ()) -> Hypothesis:
        """With any direction restored that the others have made needless."""
        while current.free and current.rows is not None:
            errors = np.linalg.norm(current.root, axis=1)
            weak = [
                self.without(current, direction)
                for (direction, step), error in zip(current.free.items(), errors, strict=True)
                if direction not in newest
                and direction.name not in _ESSENTIAL
                and self._could_be_nothing(current, direction, step, error)
            ]
            best = max(weak, key=self.score, default=current)
            if best is current or self.score(best) < self.score(current):
                break
            current = best
        return current

    def without(self, current: Hypothesis, direction: Direction) -> Hypothesis:
        return self.climb(current.moved({d: s for d, s in current.free.items() if d != direction}))

    def extensions(self, current: Hypothesis, doubts: Sequence[Doubt]) -> list[Hypothesis]:
        """The likeliest hypotheses that have one more doubt."""
        if current.rows is None:
            return []
        news = dict.fromkeys(tuple(d for d in doubt if d not in current.free) for doubt in doubts)
        promises = {doubt: self._promise(current, doubt) for doubt in news if doubt}
        worthy = [doubt for doubt, (gain, _) in promises.items() if gain > -self.penalty / 2]
        ranked = sorted(worthy, key=lambda doubt: -promises[doubt][0])
        scanned = [self._scanned(current, one, promises[one][1]) for one in ranked[:SCANNED]]
        if not current.free:  # far from the truth, a slope tells little of the height beyond it
            own = [doubt for doubt in promises if not doubt[0].repair][:MOST_PROBED]
            own += [doubt for doubt in promises if doubt[0].name == "process_noise"][:1]
            scanned += filter(None, (self._probed(current, doubt) for doubt in own))
        best = sorted(scanned, key=lambda one: -self.score(one))
        ties = [one for one in best[:SCANNED] if self.score(one) > self.score(best[0]) - TIE]
        gain = best[0].log_likelihood - current.log_likelihood if best else 0
        kept = dict.fromkeys([*best[:CLIMBED], *ties, *scanned[:1]])
        return [self.climb(one, max(TOLERANCE, gain / 100)) for one in kept]

    def climb(self, start: Hypothesis, tolerance: float = TOLERANCE) -> Hypothesis:
        key = start.evidence, repr(start.evidence.filter), frozenset(start.free)
        known = self._climbed.get(key)
        if known is None or start.log_likelihood > known.log_likelihood + TOLERANCE:
            self._climbed[key] = start.climbed(tolerance)
        return self._climbed[key]

    def _could_be_nothing(
        self, current: Hypothesis, direction: Direction, step: float, error: float
    ) -> bool:
        if current.evidence.amended.is_on_bound(direction):
            step = 1  # a logarithm's error is about the relative one
        return bool(min(abs(step), 1 if error > 0.3 else np.inf) ** 2 < 8 * self.penalty * error**2)

    def _promise(self, current: Hypothesis, doubt: Doubt) -> tuple[float, Array]:
        """The gain in score that the rows' slopes foresee, and the doubt's own Newton step."""
        scores = own = current.scores(doubt)
        if current.free:
            white = current.root.T @ current.scores(current.free)
            scores = own - (own @ white.T) @ white
        ridge = np.diag(1e-4 * np.sum(own**2, axis=1) + 1e-200)
        slope = scores.sum(axis=1)
        gain = slope @ np.linalg.solve(scores @ scores.T + ridge, slope) / 2
        step = np.linalg.solve(own @ own.T + ridge, slope)
        if current.evidence.amended.is_on_bound(doubt[0]):
            gain, step = gain * (step[0] > 0), np.array([current.evidence.steps.get(doubt[0], 1)])
        return gain - self.penalty * len(doubt), step

    def _probed(self, current: Hypothesis, doubt: Doubt) -> Hypothesis | None:
        """Scanned from a long stride to either side, if one gains."""
        axes, place = current.evidence.amended.axes(doubt[0]), doubt[0].places[0]
        stride = 0.7 if axes.maps.bounded[place] else abs(axes.origin[place]) / 8 or 0.1
        for step in (12.0, 18.0) if axes.on_bound[place] else (stride, -stride):
            if current.along(doubt[0], step).log_likelihood > current.log_likelihood + TIE:
                return self._scanned(current, doubt, np.array([step]))
        return None

    def _scanned(self, current: Hypothesis, doubt: Doubt, step: Array) -> Hypothesis:
        """The highest point on the line through that step."""
        amended, first = current.evidence.amended, doubt[0]
        bounded = amended.axes(first).maps.bounded[first.places[0]]
        longest = 2 / np.abs(step).max() if bounded else np.inf  # on a logarithmic scale
        share = 1 if amended.is_on_bound(first) else min(1, longest)

        def at(share: float) -> Hypothesis:
            return current.moved(current.free | dict(zip(doubt, share * step, strict=True)))

        best = at(share)
        for _ in range(14):
            further = at(share := share + min(2 * share, longest))
            if not further.log_likelihood > best.log_likelihood:
                break
            best = further
        return best if best.rows is not None else at(0)


# These are what their form is for.
_ESSENTIAL = ("sensor_degrees", "process_degrees", "sensor_dispersion", "sensor_memory")
