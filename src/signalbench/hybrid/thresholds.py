"""Find the planes across which a law changes, as at an impact, a reset or a relay.

    target = smooth terms + (slopes . variables > level) * lines

Given a plane, both sums are a regression. Given the sums, each row gains more or less by lying
beyond the plane, and a logistic regression that weighs the rows by that gives a better plane. The
two steps alternate, much as in Bemporad (2023, IEEE Trans. Automatic Control 68, 3194).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import expit

from signalbench.core.arrays import Array
from signalbench.hybrid.sparse import RESOLVED
from signalbench.hybrid.terms import Factor, Library, Term, design, near, rounded

MOST_SWITCHED = 6  # lines, the constant among them, that a threshold may switch
MOST_THRESHOLDS, STARTS, ROUNDS = 4, 4, 8
EVENTS = 0.03  # the share of the rows, with the most extreme residuals, that a start sets apart
NEARBY = 0.3  # the share that can move a plane; farther rows may belong to another


def with_thresholds(library: Library, variables: Array, targets: Array) -> Library:
    """With each line times a switch, for each plane where the `targets` (count, rows) break."""
    lines = [term for term in library.groups[0] if not term or term[0].kind == "line"]
    if not 1 < len(lines) <= MOST_SWITCHED:
        return library
    smooth = [*library.groups[0], *(term for term in library.terms if len(term) == 2)]
    places = [term[0].variable for term in lines[1:]]

    def switched(factors: Sequence[Factor]) -> list[Term]:
        return [(*line, factor) for factor in factors for line in lines]

    def beside(factors: Sequence[Factor]) -> _Planes:
        return _Planes(variables, places, design(smooth + switched(factors), variables), targets)

    found: list[Factor] = []
    while len(found) < MOST_THRESHOLDS and (factor := beside(found).best()):
        found.append(factor)
        for i in range(len(found) - 1):  # the new one's rows may have pulled an earlier one
            found[i] = beside(found[:i] + found[i + 1 :]).adjusted(found[i])
    return library.including(switched(found))


class _Split(NamedTuple):
    gain: float  # in twice the log-likelihood, less the price of its numbers
    slopes: Array  # of the standardised variables
    distances: Array  # of the rows, beyond the plane
    gains: Array  # of each row from lying beyond it


class _Planes:
    """Among the variables at those `places`, beside the terms of a `table` (terms, rows)."""

    def __init__(self, variables: Array, places: list[int], table: Array, targets: Array) -> None:
        self._variables, self._places, own = variables, places, variables[places]
        self._spreads, self._rows = own.std(axis=1), own.shape[1]
        self._points = (own - own.mean(axis=1, keepdims=True)) / self._spreads[:, None]
        self._lines = np.vstack([np.ones(self._rows), self._points])
        self._basis = orth((table / (np.linalg.norm(table, axis=1)[:, None] + 1e-300)).T)
        self._rounding = RESOLVED * np.mean(targets**2, axis=1) + 1e-300
        self._residuals = self._left(targets)

    def best(self) -> Factor | None:
        """Unless none is worth its price."""
        starts = sorted(self._starts(), key=lambda one: -one.gain)[:STARTS]
        found = max(map(self._refined, starts), key=lambda one: one.gain)
        return self._factor(self._simplified(found)) if found.gain > 0 else None

    def adjusted(self, factor: Factor) -> Factor:
        slopes = np.take(factor.slopes, self._places) * self._spreads
        start = self._split(slopes, np.array(factor.slopes) @ self._variables - factor.centre)
        return self._factor(self._simplified(self._refined(start)))

    def _starts(self) -> Iterator[_Split]:
        """Across each variable, and in front of the rows whose residuals are extreme."""
        for residuals in self._residuals:
            for signed in (residuals, -residuals):
                extreme = signed > np.quantile(signed, 1 - EVENTS)
                yield self._cut(_separating(self._lines, 2.0 * extreme - 1)[1:], extreme - EVENTS)
            for axis in np.eye(len(self._points)):
                yield self._cut(axis, residuals)

    def _cut(self, slopes: Array, values: Array) -> _Split:
        """Where the means of the centred `values` differ most, with the fewer rows beyond."""
        heights, below = slopes @ self._points, np.arange(1, self._rows)
        order = np.argsort(heights)
        sizes = np.cumsum(values[order])[:-1] ** 2 / (below * below[::-1])
        place = np.argmax(sizes * (np.diff(heights[order]) > 0))
        sign = 1 if 2 * place > self._rows else -1
        return self._split(sign * slopes, sign * (heights - heights[order[place:][:2]].mean()))

    def _refined(self, split: _Split, used: np.ndarray | None = None) -> _Split:
        """With slopes in the variables that are `used`; left out, in all."""
        used = np.full(len(split.slopes), True) if used is None else used
        best = split if not split.slopes[~used].any() else split._replace(gain=-np.inf)
        for _ in range(ROUNDS):
            rows = np.argsort(np.abs(best.distances))[: int(NEARBY * self._rows) + 1]
            slopes, lines = np.zeros(len(used)), self._lines[np.append(True, used)][:, rows]
            slopes[used] = _separating(lines, best.gains[rows])[1:]
            heights = slopes @ self._points
            trial = self._split(slopes, heights - _level(heights, best.gains))
            before, best = best, max(best, trial, key=lambda one: one.gain)
            if best.gain < before.gain + 1:
                break
        return best

    def _simplified(self, split: _Split) -> _Split:
        for place in np.argsort(np.abs(split.slopes))[:-1]:
            if split.slopes[place]:
                used = (split.slopes != 0) & (np.arange(len(split.slopes)) != place)
                split = max(self._refined(split, used), split, key=lambda one: one.gain)
        return split

    def _split(self, slopes: Array, distances: Array) -> _Split:
        beyond = distances > 0
        switched = self._left(self._lines * beyond)
        weights = np.linalg.lstsq(switched @ switched.T, switched @ self._residuals.T, 1e-10)[0].T
        errors, change = self._residuals - weights @ switched, weights @ self._lines
        before, after = (np.mean(e**2, axis=1) + self._rounding for e in (self._residuals, errors))
        gains = (change * (2 * (errors + change * beyond) - change)).T @ (1 / after)
        numbers = len(self._lines) + 2 * np.count_nonzero(slopes)
        gain = self._rows * np.log(before / after).sum() - numbers * np.log(self._rows)
        # A few rows can be fitted exactly, whatever they are.
        enough = len(self._lines) < min(beyond.sum(), self._rows - beyond.sum())
        return _Split(float(gain) if enough else -np.inf, slopes, distances, gains)

    def _left(self, values: Array) -> Array:
        return values - (values @ self._basis) @ self._basis.T

    def _factor(self, split: _Split) -> Factor:
        """In the variables' own units, with a slope of one in the chief of them."""
        slopes, chief = np.zeros(len(self._variables)), int(np.abs(split.slopes).argmax())
        slopes[self._places] = split.slopes / self._spreads
        slopes = np.array([rounded(one, 5) for one in slopes / abs(slopes[self._places[chief]])])
        heights = slopes @ self._variables
        level = near(_level(heights, split.gains), heights.std() / 1000)
        return Factor("above", self._places[chief], level, slopes=tuple(slopes.tolist()))


def _level(heights: Array, gains: Array) -> float:
    """Midway between two of the heights, with the greatest sum of `gains` above it."""
    order = np.argsort(heights)
    below = np.where(np.diff(heights[order]) > 0, np.cumsum(gains[order])[:-1], np.inf)
    return float(heights[order[below.argmin() :][:2]].mean())


def _separating(lines: Array, gains: Array) -> Array:
    """A logistic regression of the signs of the `gains`, weighted by their sizes."""
    shares, weights = np.abs(gains) / (np.abs(gains).sum() + 1e-300), np.zeros(len(lines))
    for _ in range(25):
        chances = expit(weights @ lines)
        curvature = (lines * (shares * chances * (1 - chances))) @ lines.T
        slope = lines @ (shares * ((gains > 0) - chances))
        weights += (step := np.linalg.solve(curvature + 1e-12 * np.eye(len(lines)), slope))
        if step @ slope < 1e-9:
            break
    return weights
