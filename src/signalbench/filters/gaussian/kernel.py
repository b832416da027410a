"""Print a model for the steps of the Gaussian filters; see model.h."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, Symbol

from signalbench.backends.c import scalar
from signalbench.backends.c.series import aligned
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.gaussian.noise import Sensor, burst
from signalbench.filters.inflation import check_inflation
from signalbench.filters.stepping import Kernel
from signalbench.models.calculus import is_affine
from signalbench.models.formulas import depends, jacobian
from signalbench.models.problem import Problem
from signalbench.models.tracing import INDEX, Part, SymbolicModel

FOLDER = Path(__file__).parent
SOURCE = FOLDER / "kalman.c"
PADDING = 8  # mirrored in matrices.h


class Moments(NamedTuple):
    """Of one part of a model, given the state."""

    mean: Sequence[Expr]
    covariance: sympy.Matrix


def kalman_kernel(
    problem: Problem,
    unscented: bool = False,
    start: Array | None = None,
    inflation: float | None = None,
    robust: bool | None = None,
) -> Kernel:
    """For the model's own tangent, or its regression line on sigma points."""
    symbolic, given = problem.symbolic, settings(start, inflation, robust)
    kind = "unscented " if unscented else "" if is_linear(symbolic) else "extended "
    if symbolic.has_matrices:
        header = _matrix_header(symbolic, bool(robust))
        parameters = laid_out(symbolic, problem.parameters)
    else:
        header, parameters = formula_header(symbolic, unscented, robust), problem.parameters
    name = f"{kind}Kalman filter"
    return Kernel(name, SOURCE, header, parameters, given, burst(symbolic, robust))


@cache
def is_linear(symbolic: SymbolicModel) -> bool:
    """Whether it is linear-Gaussian, but for the shape of its sensor's noise."""
    if symbolic.linear_gaussian or not symbolic.linear_dynamics:
        return symbolic.linear_gaussian
    sensor, state = symbolic.observation, symbolic.state
    return (
        sensor.has_moments
        and is_affine(sensor.mean, state)
        and not depends(sensor.covariance, state)
    )


def settings(start: Array | None, inflation: float | None, robust: bool | None) -> Array:
    """For `begin_at`, once they are checked."""
    if inflation is not None:
        check_inflation(inflation)
    if not (robust is None or isinstance(robust, bool | np.bool_)):
        raise InputError(f"robust must be True or False, not {robust!r}")
    if start is None:
        return np.array([inflation or 0, 0], float)
    return np.concatenate([[inflation or 0, 1], np.ravel(start)], dtype=float)


@cache
def formula_header(symbolic: SymbolicModel, unscented: bool, robust: bool | None) -> str:
    sensor = Sensor.of(symbolic.observation, robust)
    moments: dict[Part, Moments] = {
        "initial": Moments(symbolic.initial.mean, symbolic.initial.covariance),
        "transition": Moments(symbolic.transition.mean, symbolic.transition.covariance),
        "observation": Moments(sensor.mean, sensor.covariance),
    }
    others = {} if sensor.is_gaussian else {"tails": sensor.tails}
    return printed(symbolic, moments, unscented, others)


def printed(
    symbolic: SymbolicModel,
    moments: Mapping[Part, Moments],
    unscented: bool,
    others: Mapping[str, Sequence[Expr]],
    value: Sequence[Symbol] = (),
) -> str:
    """Each part as its mean, its covariance and, unless `unscented`, its Jacobian."""
    functions, matrices = dict(others), []
    for part, (mean, covariance) in moments.items():
        slope = () if unscented or part == "initial" else jacobian(mean, symbolic.state)
        functions[part] = [*mean, *covariance, *slope]
        if part != "initial":
            matrices += [*covariance, *slope]
    invariant = not unscented and not depends(matrices, {*symbolic.state, *symbolic.inputs, INDEX})
    additive = unscented and not depends(matrices, symbolic.state)
    if invariant or additive:
        functions |= {f"{part}_mean": moments[part].mean for part in ("transition", "observation")}
    return _definitions(
        symbolic,
        MATRICES=False,
        UNSCENTED=unscented,
        ADDITIVE=additive,
        INVARIANT=invariant,
        CURVED=not invariant and not is_affine(moments["transition"].mean, symbolic.state),
        ROBUST="tails" in others,
    ) + scalar.header(symbolic, functions, value)


def defined(**numbers: int) -> str:
    return "".join(f"#define {name} {number:d}\n" for name, number in numbers.items())


def _definitions(symbolic: SymbolicModel, **numbers: int) -> str:
    periods = {"STATE_PERIODS": symbolic.state_periods, "OBSERVED_PERIODS": symbolic.periods}
    lines = (f"#define {name} {repr([*map(float, own)])[1:-1]}\n" for name, own in periods.items())
    return defined(INPUTS=symbolic.input_size, **numbers) + "".join(lines)


@cache
def _matrix_header(symbolic: SymbolicModel, robust: bool) -> str:
    return _definitions(
        symbolic,
        STATES=symbolic.state_size,
        OBSERVED=symbolic.observation_size,
        MATRICES=True,
        UNSCENTED=False,
        INVARIANT=True,
        CURVED=False,
        ROBUST=robust,
    )


def laid_out(symbolic: SymbolicModel, parameters: Array) -> Array:
    """The matrices in each parameter vector, as the table of matrices.h."""
    size, places, sources = _table_places(symbolic)
    table = aligned(*parameters.shape[:-1], size)
    table[..., places] = parameters[..., sources]
    return table


@cache
def _table_places(symbolic: SymbolicModel) -> tuple[int, np.ndarray, np.ndarray]:
    """The table's size, where in it the parameters go, and which goes to each place."""
    system = symbolic.system(np.arange(symbolic.parameter_count, dtype=float))
    blocks = (
        *(system.transition_matrix.T, system.input_matrix.T, system.process_covariance),
        *(system.observation_matrix.T, system.feedthrough_matrix.T, system.noise_covariance),
        *(system.initial_mean[None], system.initial_covariance),
    )
    width, row = max(system.observation_matrix.shape), 0
    table = np.full((sum(map(len, blocks)), width + -width % PADDING), -1)
    for block in blocks:
        table[row : (row := row + len(block)), : block.shape[1]] = block
    return table.size, np.flatnonzero(table >= 0), table[table >= 0]
