"""The belief about each reading, given weights on a set of states; see readings.c."""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import sympy
from scipy.special import ndtri

from signalbench.backends.c import build, vectorised
from signalbench.backends.c.series import STREAM_WORDS, call, chunks
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, levels_for
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.particles.header import defined
from signalbench.filters.particles.summary import Summary
from signalbench.models.formulas import symbols
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

DRAWS = 4096
MOST_POINTS = 2**20  # in the rows of one call

# For some rows: the states, as (rows or 1, states, count), and their weights, as (rows, count).
# A grid, which names its `axis`, adds the widths of its cells after the states.
Points = Callable[[slice], tuple[Array, Array]]


def reading_belief(
    problem: Problem, moments: Belief, points: Points, axis: int = -1, before: int = 0
) -> Belief:
    """The exact `moments`, with quantiles. The problem's rows come after so many `before`."""
    symbolic, sensor = problem.symbolic, problem.symbolic.observation
    if not sensor.can_draw:
        if reason := symbolic.lacks("observation", "moments"):
            raise InputError(f"{reason}, and no `sample` method, so it cannot be predicted")
        return moments
    library, noise, seed = _prepared(symbolic)
    (steps, size), count = problem.y.shape, points(slice(1))[1].shape[1]
    out = Summary(steps, size, levels_for(steps, size))
    room = np.zeros(count + 17), np.empty((4 + 3 * sensor.size, DRAWS)), ctypes.addressof(out)
    for begin, end in chunks(problem.steps, most=max(MOST_POINTS // count, 1)):
        x, weights = map(np.ascontiguousarray, points(slice(begin, end)))
        given = before, count, axis, x, x[0].size * (len(x) > 1), weights, noise, seed
        call(library.summarise_readings, problem, *given, *room, begin, end)
    drawn = out.belief()
    if not sensor.has_moments:
        return drawn
    assert drawn.quantiles is not None
    apart = drawn.mean - moments.mean
    turns = apart - wrapped(apart, symbolic.periods)
    return Belief.of_quantiles(moments.mean, moments.variance, drawn.quantiles - turns[..., None])


def moment_formulas(symbolic: SymbolicModel) -> Iterable[sympy.Expr]:
    """The observation's means and variances. One that has none claims nothing."""
    sensor = symbolic.observation
    if sensor.has_moments:
        return [*sensor.mean, *sensor.variance]
    return [sympy.S.Zero] * sensor.size + [sympy.oo] * sensor.size


def header(symbolic: SymbolicModel) -> str:
    sensor = symbolic.observation
    z = symbols("z", max(sensor.noise_count, 1))
    constants = defined({"DRAWS": DRAWS, "NOISES": len(z), "OBSERVED_PERIODS": sensor.periods})
    formulas = {"describe_observation": sensor.description(z)}
    return constants + vectorised.source(symbolic, formulas, {}, z, ())


@cache
def _prepared(symbolic: SymbolicModel) -> tuple[ctypes.CDLL, Array, np.ndarray]:
    """The library, its lattice of normals, and its seed."""
    noises = max(symbolic.observation.noise_count, 1)
    # Multiples of the golden ratio, and of the roots of primes, fill the unit cube evenly.
    strides = [(1 + 5**0.5) / 2, *(p**0.5 for p in sympy.primerange(10**4) if p != 5)][:noises]
    ranks = (np.outer(strides, np.arange(DRAWS) + 0.5) % 1).argsort().argsort()
    seed = np.random.default_rng(0).bit_generator.random_raw(STREAM_WORDS)
    library = build.load(Path(__file__).with_name("readings.c"), header(symbolic))
    return library, ndtri((ranks + 0.5) / DRAWS), seed
