"""Pair the Kalman recursions of recursions.h with a way of linearising a model."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import build, scalar
from signalbench.core.arrays import Array
from signalbench.models.formulas import Program, depends, jacobian
from signalbench.models.problem import Problem
from signalbench.models.tracing import INDEX, SymbolicModel

PADDING = 8  # mirrored in linear.c


@dataclass(frozen=True)
class Kernel:
    """A C file that includes recursions.h and defines `linearise`, with what it is to be given."""

    name: str  # of the filter that it makes
    source: Path
    header: str  # its "generated.h", which holds `definitions`
    parameters: Array  # its `row.p`

    def library(self, filtering: bool) -> ctypes.CDLL:
        """The filter, or else the passes that follow it."""
        return _library(self.source, self.header, filtering)


def model_kernel(problem: Problem, unscented: bool = False) -> Kernel:
    """For the model's own tangent, or its regression line on sigma points."""
    symbolic = problem.symbolic
    kind = "unscented " if unscented else "" if symbolic.linear_gaussian else "extended "
    if symbolic.has_matrices:
        source, header, parameters = _MATRICES, _matrix_header(symbolic), _matrices(problem)
    else:
        source, header, parameters = _FORMULAS, _formulas(symbolic, unscented), problem.parameters
    return Kernel(f"{kind}Kalman filter", source, header, parameters)


def definitions(symbolic: SymbolicModel, invariant: bool = False) -> str:
    """What recursions.h needs to know of a model, besides its sizes."""
    state_periods = (0.0,) if symbolic.has_matrices else symbolic.transition.periods
    return (
        f"#define STATE_PERIODS {_listed(state_periods)}\n"
        f"#define OBSERVED_PERIODS {_listed(symbolic.periods)}\n"
        f"#define INVARIANT {invariant:d}\n"
    )


_FORMULAS = Path(__file__).with_name("gaussian.c")
_MATRICES = Path(__file__).with_name("linear.c")


@cache
def _library(source: Path, header: str, filtering: bool) -> ctypes.CDLL:
    return build.load(source, f"#define FILTERING {filtering:d}\n{header}")


def _listed(values: Sequence[float]) -> str:
    return ", ".join(repr(float(value)) for value in values)


@cache
def _formulas(symbolic: SymbolicModel, unscented: bool) -> str:
    """Each distribution printed as its mean, covariance and Jacobian."""
    functions = {"initial": Program([], [*symbolic.initial.mean, *symbolic.initial.covariance])}
    varying, invariant = {*symbolic.state, *symbolic.inputs, INDEX}, not unscented
    for name in ("transition", "observation"):
        distribution = getattr(symbolic, name)
        slope = () if unscented else jacobian(distribution.mean, symbolic.state)
        matrices = [*distribution.covariance, *slope]
        functions[name] = Program([], [*distribution.mean, *matrices])
        invariant = invariant and not any(entry.free_symbols & varying for entry in matrices)
    noises = [*symbolic.transition.covariance, *symbolic.observation.covariance]
    additive = unscented and not depends(noises, symbolic.state)
    if invariant or additive:
        functions["transition_mean"] = Program([], list(symbolic.transition.mean))
        functions["observation_mean"] = Program([], list(symbolic.observation.mean))
    return (
        f"#define UNSCENTED {unscented:d}\n#define ADDITIVE {additive:d}\n"
        f"{definitions(symbolic, invariant)}{scalar.header(symbolic, functions)}"
    )


@cache
def _matrix_header(symbolic: SymbolicModel) -> str:
    return (
        f"#define STATES {symbolic.state_size}\n#define OBSERVED {symbolic.observation_size}\n"
        f"#define INPUTS {symbolic.input_size}\n{definitions(symbolic, invariant=True)}"
    )


def _matrices(problem: Problem) -> Array:
    """Laid out for linear.c."""
    system = problem.symbolic.system(problem.parameters)
    blocks = (
        *(system.transition_matrix.T, system.input_matrix.T, system.process_covariance),
        *(system.observation_matrix.T, system.feedthrough_matrix.T, system.noise_covariance),
        *(system.initial_mean[None], system.initial_covariance),
    )
    width, row = max(system.observation_matrix.shape), 0
    table = np.zeros((sum(map(len, blocks)), width + -width % PADDING))
    for block in blocks:
        table[row : (row := row + len(block)), : block.shape[1]] = block
    return table
