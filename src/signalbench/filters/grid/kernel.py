"""Build grid.c for one model, and lay out the grid of x_0."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
from sympy import Expr

from signalbench.backends.c import build, scalar
from signalbench.core.arrays import Array
from signalbench.models.distributions import Distribution, LogNormal
from signalbench.models.formulas import Program, symbols, to_python
from signalbench.models.tracing import SymbolicModel

MOST_POINTS = 4096
POINTS_MULTIPLE = 8  # the widest vector
HEADING = 4  # the numbers before a grid's weights: count, low, step, logarithmic
# x_0 is spread only once, so it can afford the points that a very wide start needs.
INITIAL_POINTS = 16384


@cache
def library(symbolic: SymbolicModel) -> ctypes.CDLL:
    sensor = symbolic.observation
    value, seen = symbols("y", sensor.size), symbols("seen", sensor.size)
    functions = {
        "transition": Program([], _gaussian(symbolic.transition)),
        "observation": Program([], [*sensor.mean, *sensor.variance]),
        "log_density": sensor.log_density(value, seen),
    }
    header = scalar.header(symbolic, functions, value + seen)
    logarithmic = isinstance(symbolic.transition, LogNormal)
    return build.load(
        Path(__file__).with_name("grid.c"), f"#define LOGARITHMIC {logarithmic:d}\n{header}"
    )


def initial_grid(symbolic: SymbolicModel, parameters: Array) -> Array:
    mean, variance = to_python([symbolic.parameters], _gaussian(symbolic.initial))(parameters)
    z, step = np.linspace(-8, 8, INITIAL_POINTS, retstep=True) if variance else (np.zeros(1), 0)
    weights, sd = np.exp(-(z**2) / 2), np.sqrt(variance)
    heading = [len(z), mean + sd * z[0], sd * step, isinstance(symbolic.initial, LogNormal)]
    return np.append(heading, weights / weights.sum())


def _gaussian(distribution: Distribution) -> list[Expr]:
    """The mean and variance, in the coordinate in which the law is Gaussian."""
    if isinstance(distribution, LogNormal):
        return [*distribution.mean_of_log, *distribution.variance_of_log]
    return [*distribution.mean, *distribution.variance]
