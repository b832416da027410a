"""Build grid.c for one model, and lay out the grid of x_0."""

import ctypes
from functools import cache

import numpy as np
from sympy import Expr

from signalbench.kernels import build, scalar
from signalbench.models.distributions import Distribution, LogNormal
from signalbench.models.formulas import Program, symbols, to_python
from signalbench.models.tracing import Array, Form

MOST_POINTS = 4096
POINTS_MULTIPLE = 8  # the widest vector
HEADING = 4  # the numbers before a grid's weights: count, low, step, logarithmic
# x_0 is spread only once, so it can afford the points that a very wide start needs.
INITIAL_POINTS = 16384


@cache
def library(form: Form) -> ctypes.CDLL:
    sensor = form.observation
    value, seen = symbols("y", sensor.size), symbols("seen", sensor.size)
    functions = {
        "transition": Program([], _gaussian(form.transition)),
        "observation": Program([], [*sensor.mean, *sensor.variance]),
        "log_density": sensor.log_density(value, seen),
    }
    header = scalar.header(form, functions, value + seen)
    logarithmic = isinstance(form.transition, LogNormal)
    return build.load("grid.c", f"#define LOGARITHMIC {logarithmic:d}\n{header}")


def initial_grid(form: Form, parameters: Array) -> Array:
    mean, variance = to_python([form.parameters], _gaussian(form.initial))(parameters)
    z, step = np.linspace(-8, 8, INITIAL_POINTS, retstep=True) if variance else (np.zeros(1), 0)
    weights, sd = np.exp(-(z**2) / 2), np.sqrt(variance)
    heading = [len(z), mean + sd * z[0], sd * step, isinstance(form.initial, LogNormal)]
    return np.append(heading, weights / weights.sum())


def _gaussian(law: Distribution) -> list[Expr]:
    """The mean and variance, in the coordinate in which the law is Gaussian."""
    if isinstance(law, LogNormal):
        return [*law.mean_of_log, *law.variance_of_log]
    return [*law.mean, *law.variance]
