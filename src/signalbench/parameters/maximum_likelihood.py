"""Fit a model's unknown parameters by maximising a Gaussian filter's likelihood."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.gaussian.kalman import run_filter
from signalbench.models.base import Model
from signalbench.models.domains import Domain, domains
from signalbench.models.formulas import jacobian, to_python
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, SymbolicModel

WIDTH = 1e6  # of a diffuse start's variance, over the data's
CLIMBS = 3  # how many of the best starting points are optimised


@dataclass(frozen=True)
class Fit:
    parameters: Array  # the model's whole parameter vector
    converged: bool


def maximise_likelihood(
    model: Model, problem: Problem, names: Sequence[str], unscented: bool, diffuse: bool
) -> Fit:
    """Fit the named parameters from starting points that depend on the data alone.

    From a `diffuse` start the first observed rows, one per state, only locate the state: the
    likelihood is conditional on them.
    """
    symbolic, parts = problem.symbolic, domains(model, names)
    observed = np.flatnonzero(~np.isnan(problem.y).all(axis=1))
    spent = len(symbolic.state) if diffuse else 0
    if len(observed) <= spent:
        raise InputError(f"fitting needs at least {spent + 1} observed training rows")
    edges = np.cumsum([part.size for part in parts])[:-1]

    def parameters(free: Array) -> Array:
        values = problem.parameters.copy()
        for name, part, own in zip(names, parts, np.split(free, edges), strict=True):
            values[symbolic.slots[name]] = part.value(own)
        return values

    def cost(free: Array) -> float:
        trial = replace(problem, parameters=parameters(free))
        if symbolic.fault(trial.parameters):
            return math.inf
        try:
            run = run_filter(trial, unscented, wide_start(trial) if diffuse else None)
        except InputError:
            return math.inf
        return -run.log_densities[observed[spent] :].sum()

    with np.errstate(all="ignore"):
        starts = sorted(_starting_points(parts, problem.y), key=cost)[:CLIMBS]
        climbs = [_climb(cost, start) for start in starts if cost(start) < math.inf]
    if not climbs:
        raise InputError(f"no starting value of {', '.join(names)} gives a finite likelihood")
    _, free, converged = min(climbs, key=lambda climb: climb[0])
    return Fit(parameters(free), converged)


def wide_start(problem: Problem) -> Array:
    """An x_0 that says nearly nothing, centred on the state that explains the data's mean."""
    symbolic = problem.symbolic
    states, size = len(symbolic.state), symbolic.observation.size
    terms = _sensor(symbolic)(problem.parameters, np.zeros(states), problem.inputs[0], 1, 1.0)
    offset, slope = np.array(terms[:size], float), np.array(terms[size:], float).reshape(size, -1)
    level, spread, _ = _scales(problem.y)
    inverse = np.linalg.pinv(slope)
    variance = inverse**2 @ spread
    variance[variance == 0] = variance.max() or spread.max()
    return np.append(inverse @ (level - offset), np.diag(WIDTH * variance))


@cache
def _sensor(symbolic: SymbolicModel) -> Callable[..., list[float]]:
    """The observation's mean, followed by its Jacobian."""
    terms = [*symbolic.observation.mean, *jacobian(symbolic.observation.mean, symbolic.state)]
    return to_python([symbolic.parameters, symbolic.state, symbolic.inputs, INDEX, DT], terms)


def _scales(y: Array) -> Array:
    """Each column's mean, variance, and mean square change. A variance is never zero."""
    scales = []
    for column in y.T:
        seen = column[~np.isnan(column)]
        level = seen.mean() if len(seen) else 0.0
        if len(seen) > 1 and np.ptp(seen):
            scales.append((level, seen.var(), np.mean(np.diff(seen) ** 2)))
        else:
            scales.append((level, level**2 or 1.0, level**2 or 1.0))
    return np.array(scales).T


def _starting_points(parts: Sequence[Domain], y: Array) -> list[Array]:
    """A positive parameter may be a variance, a standard deviation or a pure number, and any
    other a coefficient or a level."""
    level, _, change = _scales(y).mean(axis=1)
    sizes = (change / 3, change / 30, math.sqrt(change / 3), 0.3)
    guesses = [
        [part.guess(size, number) for size in sizes for number in (-0.5, 0.5, 0.9, 1.0, level)]
        for part in parts
    ]
    distinct = [np.unique(own, axis=0) for own in guesses]
    few = math.prod(map(len, distinct)) <= 500
    points = itertools.product(*distinct) if few else zip(*guesses, strict=True)
    return [np.concatenate(point) for point in points]


def _climb(cost: Callable[[Array], float], free: Array) -> tuple[float, Array, bool]:
    """Alternate quasi-Newton steps, which are quick, with a simplex, which needs no scale."""
    from scipy.optimize import minimize

    best = cost(free)
    for _ in range(10):
        before = best
        quick = minimize(cost, free, method="BFGS", options={"maxiter": 100, "gtol": 1e-3})
        if quick.fun < best:
            free = quick.x
        simplex = free + np.vstack([np.zeros(len(free)), 0.05 * np.eye(len(free))])
        options = {"initial_simplex": simplex, "xatol": math.inf, "fatol": 1e-7}
        sure = minimize(cost, free, method="Nelder-Mead", options=options)
        best, free = sure.fun, sure.x
        if before - best < 1e-3:
            return best, free, True
    return best, free, False
