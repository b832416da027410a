"""The one search for the top of a log-likelihood, whatever the scales of its arguments.

Each round measures the likelihood's curvature, and takes quasi-Newton (BFGS) steps in coordinates
where that is the identity. So every length here is in standard errors, and every gain in nats.
The search ends when a whole round gains nothing, having looked along flat axes and down saddles.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array

Objective = Callable[[Array], float | Array]
Gradient = Callable[[Array], tuple[float, Array]]

MOST_ROUNDS = 12
MOST_TOPS, RIVALRY = 4, 30.0  # each local maximum so near the highest earns more searches
RIDGE = 20  # a standard error, over that with all else held fixed
MOST_BLOCKED, ALONG_A_WALL = 8, 0.02
ROUGH = 1e-2  # from this tolerance on, slopes are taken over long steps only
STILL_RISING = "the likelihood was still rising when the search for its maximum stopped"
AT_A_WALL = "the likelihood rises up to values that the model rules out, so it has no maximum"


class Top(NamedTuple):
    point: Array
    value: float  # minus infinity if no start had a finite value
    root: Array  # of the covariance
    scales: Array  # along each axis alone, about the distance over which the value curves by 1
    unreliable: str  # why this is not the top, or nothing
    rivals: tuple["Top", ...] = ()  # the lower local maxima that the search met

    @property
    def covariance(self) -> Array:
        """The inverse of the curvature. Along a ridge it is very large."""
        return self.root @ self.root.T

    @property
    def is_sharp(self) -> bool:
        """Whether it is a peak, and neither a ridge nor a plateau."""
        return bool(np.abs(self.root / self.scales[:, None]).max() < RIDGE)


def maximise(
    objective: Objective,
    starts: Iterable[Array],
    gradient: Gradient | None = None,
    searches: int = 3,
    tolerance: float = 1e-4,
    guess: Array | None = None,
) -> Top:
    """The highest of the local maxima that are reached from the best starts.

    Args:
        objective: A log-likelihood, or its terms row by row, which tell the curvature sooner.
            Minus infinity or NaN rules a point out.
        starts: Points of unconstrained numbers.
        gradient: The objective's value and slopes, where they can be had.
        searches: How many starts to follow, for each maximum that turns up.
        tolerance: A gain that does not matter. For a rough objective, the size of its jumps.
        guess: A start that is always followed, and wins a tie.

    >>> top = maximise(lambda x: -((x[0] - 3e6) ** 2) / 2e8 - (x[1] - 1) ** 2, [np.zeros(2)])
    >>> round(top.point[0], -3).item(), round(top.covariance[0, 0] ** 0.5), top.unreliable
    (3000000.0, 10000, '')
    """
    with np.errstate(all="ignore"):
        climbs = [Climb(objective, start, gradient, tolerance) for start in starts]
        left = _most_promising(climbs)
        if guess is not None:
            left.insert(0, Climb(objective, guess, gradient, tolerance))
            searches += searches == 1
        tops: list[Top] = []
        done, rivals = 0.0, 1
        for climb in (climb for climb in left if climb.value > -math.inf):
            top = climb.to_top(tops, max(other.value for other in left))
            if all(abs(top.value - other.value) > 10 * tolerance for other in tops):
                tops.append(top)
            least = max(other.value for other in tops) - RIVALRY
            rivals = sum(other.value > least for other in tops)
            # On a ridge, part of the model may merely be switched off.
            done += 1 if top.is_sharp or top.value < least or searches == 1 else 0.4
            if done >= searches * min(rivals, MOST_TOPS):
                break
    best, *others = sorted(tops, key=lambda top: -top.value) or [left[0].top(STILL_RISING)]
    return best._replace(rivals=tuple(others))


def _most_promising(climbs: list["Climb"]) -> list["Climb"]:
    """First those that are high, and far from any higher one, since they are the likeliest to lie
    below a top of their own (nearest-better clustering; Preuss 2010). Distances are in ranks."""
    climbs = sorted(climbs, key=lambda climb: -climb.value)
    if len(climbs) < 3:
        return climbs
    axes = np.transpose([climb.point for climb in climbs])
    ranks = np.transpose([np.sort(axis).searchsorted(axis) for axis in axes]).astype(float)
    lengths = np.sum(ranks**2, axis=1)
    squares = lengths[:, None] + lengths - 2 * ranks @ ranks.T
    nearest = squares.min(axis=1, where=np.tri(len(climbs), k=-1, dtype=bool), initial=math.inf)
    promise = nearest / np.sqrt(1 + np.arange(len(climbs)))
    return [climbs[i] for i in np.argsort(-promise, kind="stable")]


class Climb:
    """A local search. Its `point` is the highest that any of its steps has tried."""

    def __init__(
        self,
        objective: Objective,
        start: Array,
        gradient: Gradient | None = None,
        tolerance: float = 1e-4,
    ) -> None:
        self._objective, self._gradient, self._tolerance = objective, gradient, tolerance
        self.point, self.value = np.array(start, float), -math.inf
        self._terms: float | Array = 0.0  # of the last point that was tried
        self._blocked = 0  # how many points the last ascent met that are ruled out
        self._scales: Array | None = None
        self._root: Array | None = None
        self._at(self.point)

    def top(self, unreliable: str = "") -> Top:
        scales = np.ones(len(self.point)) if self._scales is None else self._scales
        root = np.diag(scales) if self._root is None else self._root
        return Top(self.point, self.value, root, scales, unreliable)

    def to_top(self, known: Sequence[Top] = (), highest: float = -math.inf) -> Top:
        """It stops early on coming within a standard error of a top that is `known`.

        A ridge or a plateau does not count, since a higher top may lie just beside it. It gives up
        where it creeps along far below the `highest` value that is known.
        """
        sharp = [top for top in known if top.is_sharp]
        nearby = [(top, np.linalg.inv(top.root / top.scales[:, None])) for top in sharp]

        def reached() -> Top | None:
            for top, whitening in nearby:
                if top.value - 1 < self.value <= top.value:
                    white = whitening @ ((self.point - top.point) / top.scales)
                    if white @ white < 1:
                        return top
            return None

        for number in range(MOST_ROUNDS):
            before = self.value
            scales, correlations = self.measure_axes()
            self._root = self._whitening(
                scales, self._curvature(scales) if number else correlations
            )
            if number and not self._gradient and self._tolerance < ROUGH:
                self._root = self._remeasured(self._root)
            level = self.ascend(self._root, number > 0, self._tolerance / 50, reached)
            if top := reached():
                return top
            if self.value + 10 * (self.value - before) < highest - RIVALRY:
                break
            walled = self._blocked > 0 and not level  # sliding along a wall gains ever less
            least = max(self._tolerance, ALONG_A_WALL if walled else 0)
            if not number or self.value - before >= least:
                continue
            if self._gradient and not (level or walled):
                self._gradient = None  # rounding has spoilt it, as after an extremely wide start
                continue
            if not level:
                self._simplex(scales)
            if self.value - before < 10 * least:
                return self.top(AT_A_WALL if walled and self._tolerance < ROUGH else "")
        return self.top(STILL_RISING)

    def measure_axes(self) -> tuple[Array, Array | None]:
        """The scales, and the correlations of the rows' slopes if the objective has rows.

        Where a variance is far too small to matter, the likelihood is flat in its logarithm and an
        ascent stalls. Measuring that axis looks far along it, and so finds the way on.
        """
        point, here, size = self.point, self.value, len(self.point)
        least = max(0.05, 4 * self._tolerance)
        scales, rises = np.full(size, 0.1) if self._scales is None else self._scales.copy(), []
        for axis in range(size):
            step, short, long, shift = scales[axis], 0.0, math.inf, np.zeros(size)
            for _ in range(30):
                shift[axis] = step
                above, rise = self._at(point + shift), self._terms
                below = self._at(point - shift)
                # Beside a wall, the open side alone sets the scale.
                bend = abs(above + below - 2 * here)
                bend = bend if bend < math.inf else abs(max(above, below) - here)
                if least < bend < 100 * least:
                    scales[axis] = step / max(math.sqrt(bend), 0.5)
                    break
                short, long = (step, long) if bend <= least else (short, step)
                if long < 1.2 * short:
                    scales[axis] = short
                    break
                step = (
                    math.sqrt(short * long) if short and long < math.inf else 8 * short or long / 8
                )
            else:
                scales[axis] = 1.0  # the objective ignores this axis, or is walled in
            if np.size(rise) == np.size(self._terms) > 2 * size:
                rises.append(np.ravel(rise - self._terms))
        self._scales = scales
        if len(rises) < max(size, 2) or not np.isfinite(scores := np.array(rises)).all():
            return scales, None
        scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
        return scales, scores @ scores.T + 0.01 * np.eye(size)

    def ascend(
        self, root: Array, precise: bool, least: float, stop: Callable[[], object] = lambda: None
    ) -> bool:
        """Take BFGS steps from the covariance root root'. Says whether the slope is now level.

        It goes on while a step promises the `least` gain, and `stop` gives nothing.
        """
        point, size, radius = self.point, root.shape[1], 3.0
        value, slope = self._slope(point, root, precise)
        inverse, self._blocked = np.eye(size), 0
        for _ in range(30 + 2 * min(size, 50)):
            step = inverse @ slope
            if not (promise := float(slope @ step)) > least:
                return math.isfinite(promise)
            length = math.sqrt(step @ step)
            share, direction = min(1, radius / length), root @ step
            for _ in range(12):
                trial = point + share * direction
                found = self._slope(trial, root, precise) if self._gradient else None
                gain = (found[0] if found else self._at(trial)) - value
                if gain > 1e-4 * share * promise:
                    break
                self._blocked += gain == -math.inf
                share *= max(0.1, 0.5 / (1 - gain / (share * promise)))
            else:
                return promise < 10 * self._tolerance
            value, later = found or self._slope(trial, root, precise, value + gain)
            step, change = share * step, slope - later
            point, slope, radius = trial, later, max(3 * share * length, 1.0)
            if (bend := float(step @ change)) > 1e-3 * share * promise:
                image = inverse @ change
                half = np.outer(
                    step, (1 + change @ image / bend) / (2 * bend) * step - image / bend
                )
                inverse += half + half.T
            else:  # the surface is flat or convex this way, so the next step can be longer
                inverse += np.outer(step, step) * (2 / (share**2 * promise))
            if stop() or self._blocked > MOST_BLOCKED:
                break
        return False

    def _at(self, point: Array) -> float:
        self._terms = terms = self._objective(point)
        return self._noted(point, terms if isinstance(terms, float) else float(np.sum(terms)))

    def _noted(self, point: Array, value: float) -> float:
        if not math.isfinite(value):
            return -math.inf
        if value > self.value:
            self.point, self.value = point, value
        return value

    def _slope(
        self, point: Array, root: Array, precise: bool, value: float | None = None
    ) -> tuple[float, Array]:
        """The value, and the slope along each column of the root."""
        if self._gradient:
            value, slopes = self._gradient(point)
            return self._noted(point, value), slopes @ root
        value = self._at(point) if value is None else value
        central = precise or self._tolerance >= ROUGH
        step = math.sqrt(self._tolerance) if central else 1e-4
        rises = np.array([self._at(point + shift) for shift in step * root.T]) - value
        if central:
            falls = value - np.array([self._at(point - shift) for shift in step * root.T])
            both = (rises + falls) / 2
            rises = np.where(np.isfinite(both), both, np.where(np.isfinite(rises), rises, falls))
        return value, np.where(np.isfinite(rises), rises / step, 0)

    def _curvature(self, scales: Array) -> Array:
        """The negative Hessian, in units of the scales. Where it has no value, the identity."""
        point, here, size = self.point, self.value, len(scales)
        if self._gradient:
            slope = self._gradient(point)[1]
            rows = [slope - self._gradient(point + shift)[1] for shift in np.diag(1e-4 * scales)]
            found = np.array(rows) * scales / 1e-4
            found = (found + found.T) / 2
        else:
            step = max(0.1, 2 * math.sqrt(self._tolerance))
            shifts, found = np.diag(step * scales), np.empty((size, size))

            def bend(shift: Array) -> float:
                return (2 * here - self._at(point + shift) - self._at(point - shift)) / step**2

            alone = [bend(shift) for shift in shifts]
            np.fill_diagonal(found, alone)
            for i, j in zip(*np.tril_indices(size, -1), strict=True):
                found[i, j] = found[j, i] = (bend(shifts[i] + shifts[j]) - alone[i] - alone[j]) / 2
        return np.where(np.isfinite(found), found, np.eye(size))

    def _whitening(self, scales: Array, curvature: Array | None) -> Array:
        """A root of the inverse curvature. It steps off a saddle, where no slope shows the way."""
        if curvature is None:
            return np.diag(scales)
        bends, axes = np.linalg.eigh(curvature)
        flattest = 1e-10 if self._gradient else 0.05 if self._tolerance >= ROUGH else 1e-7
        root = scales[:, None] * axes / np.sqrt(np.maximum(np.abs(bends), flattest))
        if bends[0] < -flattest:
            point = self.point
            for length in (1, -1, 0.1, -0.1):
                self._at(point + length * root[:, 0])
        return root

    def _remeasured(self, root: Array) -> Array:
        """Differences along the axes leave the flattest directions to a small remainder."""
        point, here = self.point, self.value
        sums = np.array([self._at(point + step) + self._at(point - step) for step in root.T / 4])
        bends = 16 * (2 * here - sums)
        return root / np.sqrt(np.where((bends > 0.1) & (bends < 10), bends, 1))

    def _simplex(self, scales: Array) -> None:
        """For a kink or a wall, which slopes cannot get past."""
        from scipy.optimize import minimize

        origin, size = self.point, len(scales)
        side = max(0.3, 2 * math.sqrt(self._tolerance))
        options = {
            "initial_simplex": np.vstack([np.zeros(size), side * np.eye(size)]),
            **{"xatol": math.inf, "fatol": self._tolerance / 2, "maxfev": 40 * min(size, 25)},
        }
        minimize(
            lambda step: -self._at(origin + scales * step),
            np.zeros(size),
            method="Nelder-Mead",
            options=options,
        )
