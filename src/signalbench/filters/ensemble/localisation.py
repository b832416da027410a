"""Weights that stop a sensor from moving distant states by their chance correlation with it."""

import numpy as np
from numpy.typing import ArrayLike

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.problem import Problem

# With this half-width for each unit of radius, the taper falls to about exp(-1/2) at the radius.
HALF_WIDTH = np.sqrt(10 / 3)


def tapers(problem: Problem, localisation: ArrayLike | None) -> tuple[Array, Array]:
    """The weights of each sensor on each state, and on each sensor.

    A sensor stands wherever the states that it reads do.
    """
    states, observed = problem.symbolic.state_size, problem.symbolic.observation_size
    if localisation is None:
        return np.ones((observed, states)), np.ones((observed, observed))
    between, places = between_states(localisation, states), _places(problem)
    on_states = np.array([between[own].max(axis=0, initial=0) for own in places])
    return on_states, np.array([on_states[:, own].max(axis=1, initial=0) for own in places])


def gaspari_cohn(distance: Array) -> Array:
    """The correlation function of Gaspari and Cohn (1999), which is zero from 2 half-widths on."""
    far = np.clip(distance, 1, 2)
    inner = np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], distance)
    outer = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], far) - 2 / (3 * far)
    return np.select([distance <= 1, distance < 2], [inner, outer])


def between_states(localisation: ArrayLike, states: int) -> Array:
    """(states, states) weights, from a radius or from such a matrix."""
    try:
        given = np.asarray(localisation)
    except ValueError:  # its rows differ in length
        given = np.array(None)
    if given.dtype.kind in "iuf":
        if not given.ndim and given > 0:
            apart = np.abs(np.subtract.outer(range(states), range(states)))
            return gaspari_cohn(np.minimum(apart, states - apart) / (HALF_WIDTH * given))
        if given.shape == (states, states) and ((given >= 0) & (given <= 1)).all():
            return given.astype(float)
    raise InputError(
        "localisation must be a radius above zero, counted in states along a ring, or a "
        f"{states} by {states} matrix of weights from 0 to 1 between the states"
    )


def _places(problem: Problem) -> Array:
    """(observed, states): whether each sensor reads each state."""
    symbolic = problem.symbolic
    if symbolic.has_matrices:
        return symbolic.system(problem.parameters).observation_matrix != 0
    read = (mean.free_symbols for mean in symbolic.observation.mean)
    return np.array([[x in own for x in symbolic.state] for own in read])
