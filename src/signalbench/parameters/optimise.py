"""Minimise a negative log-likelihood from several starts, whatever the scales of its arguments."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array

Cost = Callable[[Array], float]

MOST_ROUNDS = 10
SETTLED = 1e-3  # a round that gains less log-likelihood than this ends the search


class Optimum(NamedTuple):
    point: Array
    cost: float  # infinite if no start had a finite cost
    converged: bool


def minimise(cost: Cost, starts: Iterable[Array], searches: int = 3) -> Optimum:
    """The lowest of the local minima that are reached from the best few starts.

    Args:
        cost: A negative log-likelihood, summed over the rows and not averaged: steps and
            tolerances are measured by how much they change it. Infinity or NaN rules a point out.
        starts: Points of unconstrained numbers.
        searches: How many of the starts, the lowest first, are followed to a minimum.

    >>> found = minimise(lambda x: (x[0] - 3e6) ** 2 / 1e8 + (x[1] - 1) ** 2, [np.zeros(2)])
    >>> round(found.point[0], -3).item(), round(found.point[1], 2).item()
    (3000000.0, 1.0)
    """
    with np.errstate(all="ignore"):
        ranked = sorted((_Search(cost, start) for start in starts), key=lambda one: one.lowest)
        found = [search.run() for search in ranked[:searches]]
    return min(found, key=lambda optimum: optimum.cost)


def axis_scales(cost: Cost, point: Array, guesses: Array | None = None) -> Array:
    """Along each axis, about the distance over which the cost curves by 1: a standard error."""
    here = cost(point)
    steps = np.full(len(point), 0.1) if guesses is None else guesses

    def scale(axis: Array, step: float) -> float:
        short, long = 0.0, math.inf
        for _ in range(24):
            bend = abs(cost(point + step * axis) + cost(point - step * axis) - 2 * here)
            if 0.05 < bend < 5:
                return step / max(math.sqrt(bend), 0.5)
            short, long = (step, long) if bend <= 0.05 else (short, step)
            if long < 1.2 * short:
                return short
            step = math.sqrt(short * long) if short and long < math.inf else 8 * short or long / 8
        return 1.0  # the cost ignores this axis, or the point stands against a wall

    return np.array([scale(*pair) for pair in zip(np.eye(len(point)), steps, strict=True)])


class _Search:
    """A local search, which remembers the lowest point that any of its steps has tried."""

    def __init__(self, cost: Cost, start: Array) -> None:
        self._cost, self.point, self.lowest = cost, np.array(start, float), math.inf
        self.cost(self.point)

    def cost(self, point: Array) -> float:
        value = self._cost(point)
        if not math.isfinite(value):
            return math.inf
        if value < self.lowest:
            self.point, self.lowest = point.copy(), value
        return value

    def run(self) -> Optimum:
        """Measure the scales and descend, until that gains nothing.

        Where a variance is far too small to matter, the cost is flat in its logarithm and a descent
        stalls. Measuring that axis's scale looks far along it, and so finds the way on.
        """
        scales = None
        for number in range(MOST_ROUNDS if self.lowest < math.inf else 0):
            before = self.lowest
            scales = axis_scales(self.cost, self.point, scales)
            self._descend(scales, thorough=number > 0)
            if number and before - self.lowest < SETTLED:
                return Optimum(self.point, self.lowest, True)
        return Optimum(self.point, self.lowest, False)

    def _descend(self, scales: Array, thorough: bool) -> None:
        """Quasi-Newton steps are quick. Where they fail on a rough cost, a simplex goes on."""
        from scipy.optimize import minimize

        def scaled(step: Array, origin: Array) -> float:
            return self.cost(origin + scales * step)

        zero = np.zeros(len(scales))
        options = {"maxiter": 30 + 5 * len(scales), "gtol": 2e-4, "eps": 1e-5}
        quick = minimize(scaled, zero, (self.point,), method="BFGS", options=options)
        if thorough and not np.abs(quick.jac).max() < 1e-3:
            simplex = np.vstack([zero, 0.3 * np.eye(len(scales))])
            settings = {"initial_simplex": simplex, "xatol": math.inf, "fatol": 1e-7}
            minimize(scaled, zero, (self.point,), method="Nelder-Mead", options=settings)


def minimise_roughly(cost: Cost, start: Array, scales: Array, tolerance: float = 0.5) -> Optimum:
    """Get near a minimum of a cost that has no usable slope, by a simplex with sides of `scales`.

    The simplex is opened again until that gains less than `tolerance`.
    """
    from scipy.optimize import minimize

    search, size = _Search(cost, start), len(start)
    for _ in range(MOST_ROUNDS if search.lowest < math.inf else 0):
        before, simplex = search.lowest, search.point + np.vstack([0 * scales, np.diag(scales)])
        options = {"initial_simplex": simplex, "xatol": math.inf, "fatol": tolerance}
        with np.errstate(all="ignore"):
            minimize(
                search.cost,
                search.point,
                method="Nelder-Mead",
                options=options | {"maxfev": 50 * size},
            )
        if before - search.lowest < 2 * tolerance:
            return Optimum(search.point, search.lowest, True)
    return Optimum(search.point, search.lowest, False)
