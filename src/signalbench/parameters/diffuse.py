"""A start for a linear model that says nearly nothing about the state, and what it costs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.filters.gaussian.run import run_unchecked
from signalbench.models.linear import cholesky
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel
from signalbench.parameters.starts import column_scales

WIDTH = 1e6  # of the start's variance, over the data's
VAGUE = 1e4  # a model's own x_0 is as good as diffuse where the data narrow its variance so much


class DiffuseStart:
    """A very wide x_0, centred on the state that explains the mean of some sequences."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._first = problems[0]
        self._level, self._spread, _ = column_scales(np.vstack([one.y for one in problems]))
        self._used = self._first.symbolic.used_by("observation", mean_only=True)
        self._last = b"none", np.empty(0)

    def __call__(self, parameters: Array) -> Array:
        """The mean, followed by the covariance row by row."""
        key, (last, start) = parameters[self._used].tobytes(), self._last
        if key == last:
            return start
        sensor = batch.functions(self._first.symbolic).observation
        at = np.zeros((1, self._first.symbolic.state_size)), batch.row(self._first, 0, parameters)
        inverse = np.linalg.pinv(np.nan_to_num(sensor.jacobian(*at)[0]))
        variance = inverse**2 @ self._spread
        variance[variance == 0] = variance.max() or self._spread.max()
        start = np.append(inverse @ (self._level - sensor.mean(*at)[0]), np.diag(WIDTH * variance))
        self._last = key, start
        return start


def observed_rows(problem: Problem) -> np.ndarray:
    return np.flatnonzero(~np.isnan(problem.y).all(axis=1))


def first_scored(problem: Problem, diffuse: bool) -> int:
    """From a diffuse start the first observed rows, one for each state, only locate it."""
    locating = observed_rows(problem)[: problem.symbolic.state_size] if diffuse else ()
    return int(max(locating, default=-1)) + 1


def sets_start(symbolic: SymbolicModel, names: Iterable[str]) -> bool:
    """Whether x_0 depends on any of these fields."""
    used = symbolic.used_by("initial")
    slots = [symbolic.slots[name] for name in names if name in symbolic.slots]
    return any(((slot.start <= used) & (used < slot.stop)).any() for slot in slots)


def start_allowance(problems: Sequence[Problem], start: DiffuseStart | None) -> float:
    """What to add to a fit's log-likelihood so that its AIC does not depend on how wide x_0 is.

    In a direction whose variance the data narrow by a factor of 1 + r, a wide x_0 costs
    log(1 + r) / 2, which grows without limit with its width. That is given back, and 1 is charged
    as for any fitted number. Rows that a diffuse start leaves out are counted again. So this is the
    AIC of the likelihood of all rows, with x_0 among its parameters (Verbyla 2019).
    """
    total = 0.0
    for problem in problems if problems[0].symbolic.linear_gaussian else ():
        mean, covariance = _moments(problem, start)
        run = run_unchecked(problem, np.append(mean, covariance))
        total += run.log_densities[: first_scored(problem, start is not None)].sum()
        if not start and (covariance.diagonal() < VAGUE * run.variance.min(axis=0) / 100).all():
            continue
        axes, ratios = _narrowing(problem, mean, covariance)
        kept = axes[:, ratios <= (math.e**2 - 1 if start else VAGUE)]
        if fitted := axes.shape[1] - kept.shape[1]:
            total += _narrower_by(problem, mean, covariance, kept @ kept.T) - fitted
    return float(total)


def _moments(problem: Problem, start: DiffuseStart | None) -> tuple[Array, Array]:
    size = problem.symbolic.state_size
    if start:
        mean, covariance = np.split(start(problem.parameters), [size])
        return mean, covariance.reshape(size, size)
    initial, at = batch.functions(problem.symbolic).initial, batch.row(problem, 0)
    return initial.mean(np.zeros((1, size)), at)[0], initial.covariance(np.zeros((1, size)), at)[0]


def _narrowing(problem: Problem, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """A root of x_0's covariance, and the factor r by which the data narrow each of its columns.

    From a known x_0 the residuals are linear in it, and their slopes tell how much they say of it.
    """
    root = cholesky(covariance)
    root = root[:, root.any(axis=0)]
    starts = (np.append(mean + shift, 0 * covariance) for shift in (0, *root.T))
    residuals = np.array([run_unchecked(problem, one).residuals.ravel() for one in starts])
    slopes = np.nan_to_num(residuals[1:] - residuals[0], posinf=0, neginf=0)
    ratios, axes = np.linalg.eigh(slopes @ slopes.T)
    return root @ axes, ratios


def _narrower_by(problem: Problem, mean: Array, wide: Array, narrow: Array) -> float:
    """What the narrow x_0 gains in log-likelihood, on rows that surprise neither."""
    blank = replace(problem, y=np.full(problem.y.shape, np.nan))
    expected = run_unchecked(blank, np.append(mean, narrow)).predict(1).observation.mean
    calm = replace(problem, y=expected + 0 * problem.y)
    runs = [run_unchecked(calm, np.append(mean, one)) for one in (narrow, wide)]
    return runs[0].log_likelihood - runs[1].log_likelihood
