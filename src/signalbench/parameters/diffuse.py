"""A start for a linear model that says nearly nothing about the state."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.formulas import jacobian, to_python
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, SymbolicModel
from signalbench.parameters.starts import column_scales

WIDTH = 1e6  # of the start's variance, over the data's


class DiffuseStart:
    """A very wide x_0, centred on the state that explains the mean of some sequences."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._first = problems[0]
        self._level, self._spread, _ = column_scales(np.vstack([one.y for one in problems]))

    def __call__(self, parameters: Array) -> Array:
        """The mean, followed by the covariance row by row."""
        offset, slope = _observation_line(self._first, parameters)
        inverse = np.linalg.pinv(slope)
        variance = inverse**2 @ self._spread
        variance[variance == 0] = variance.max() or self._spread.max()
        return np.append(inverse @ (self._level - offset), np.diag(WIDTH * variance))


def scored_rows(problem: Problem, diffuse: bool) -> np.ndarray:
    """The observed rows. From a diffuse start the first, one for each state, only locate it."""
    observed = np.flatnonzero(~np.isnan(problem.y).all(axis=1))
    return observed[problem.symbolic.state_size :] if diffuse else observed


def sets_start(symbolic: SymbolicModel, names: Iterable[str]) -> bool:
    """Whether x_0 depends on any of these parameters."""
    if symbolic.has_matrices:
        return any(name.startswith("initial_") for name in names)
    slots = [symbolic.slots[name] for name in names if name in symbolic.slots]
    return any(symbolic.initial.free_symbols & set(symbolic.parameters[slot]) for slot in slots)


def _observation_line(problem: Problem, parameters: Array) -> tuple[Array, Array]:
    """The offset and the matrix of the first observation's mean."""
    symbolic, size = problem.symbolic, problem.y.shape[1]
    if symbolic.has_matrices:
        system = symbolic.system(parameters)
        return system.feedthrough_matrix @ problem.inputs[0], system.observation_matrix
    origin = np.zeros(symbolic.state_size)
    terms = np.array(_sensor(symbolic)(parameters, origin, problem.inputs[0], 1, 1.0), float)
    return terms[:size], terms[size:].reshape(size, -1)


@cache
def _sensor(symbolic: SymbolicModel) -> Callable[..., list[float]]:
    """The observation's mean, followed by its Jacobian."""
    terms = [*symbolic.observation.mean, *jacobian(symbolic.observation.mean, symbolic.state)]
    return to_python([symbolic.parameters, symbolic.state, symbolic.inputs, INDEX, DT], terms)
