"""Draw series from a model. A seed gives the same series with or without a compiler."""

import ctypes
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench.backends.c import build, scalar
from signalbench.backends.c.series import STREAM_WORDS, call, chunks, invoke
from signalbench.backends.diagnosis import why_impossible_at
from signalbench.backends.draws import InterpretedDraws, draws_of
from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.models.base import Model
from signalbench.models.interpreter import on_floats
from signalbench.models.linear import cholesky
from signalbench.models.problem import Problem, check_count, check_request, schedule
from signalbench.models.tracing import PARTS, SymbolicModel, trace

BLOCK = 32_768  # normal numbers drawn at a time, which stay in the CPU's cache
# The independent streams that one seed gives.
NORMALS, INPUTS, SAMPLERS = range(3)


@dataclass(frozen=True)
class Simulation:
    """Rows 1 to `steps`. Every array is (steps, dim)."""

    observations: Array
    states: Array
    inputs: Array


def simulate(
    model: Model,
    steps: int,
    seed: int = 0,
    *,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: Any = None,
) -> Simulation:
    """Draw states and observations. With the same seed, a longer series extends a shorter one.

    Parameters
    ----------
    model : an `sb.Model`
    steps : the number of rows
    seed : a whole number, zero or more
    inputs : (steps, count); standard normal white noise if neither given nor declared by the model
    times : each row's time, for a model that uses `step.dt`
    start_time : the time of x_0; by default the first step is as long as the second

    >>> import signalbench as sb
    >>> sb.simulate(sb.Lorenz(), steps=100, seed=1).states.shape
    (100, 3)
    """
    check_request(model, steps)
    check_count("seed", seed, 0)
    if inputs is None and model.input_count and not trace(model).known_inputs:
        inputs = _generator(seed, INPUTS).standard_normal((steps, model.input_count))
    symbolic, inputs, dt = schedule(model, steps, inputs, times, start_time)
    return simulated(Problem(symbolic, symbolic.values(model), np.empty(0), inputs, dt), seed)


def simulated(problem: Problem, seed: int) -> Simulation:
    """A new series with the problem's parameters, inputs and time steps."""
    symbolic, steps = problem.symbolic, len(problem.dt)
    problem = replace(problem, y=np.empty((steps, symbolic.observation_size)))
    states = np.empty((steps + 1, symbolic.state_size))  # x_0 comes first
    draw = _by_matrices if symbolic.has_matrices else _by_formulas
    if row := draw(problem, seed, states):
        cause = why_impossible_at(problem, row - 1, states[row - 1]) or (
            "its state diverges, or a formula has no value there. Check the parameters"
        )
        raise InputError(f"simulating {symbolic.name} gave no finite value at row {row}: {cause}")
    return Simulation(problem.y, states[1:], problem.inputs)


def _generator(seed: int, purpose: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))))


def _by_formulas(problem: Problem, seed: int, states: Array) -> int:
    """Fill the states and `problem.y`. Returns 0, or the first row without a finite value."""
    symbolic = problem.symbolic
    if draws_of(symbolic).uses_samplers:
        return _compiled(problem, seed, states)
    if problem.steps > 1:  # one row does not repay a build
        try:
            return _compiled(problem, seed, states)
        except MachineError:
            pass
    return _interpreted(problem, seed, states)


def _compiled(problem: Problem, seed: int, states: Array) -> int:
    symbolic, random = problem.symbolic, _generator(seed, NORMALS)
    function = _library(symbolic).simulate
    stream = None
    if draws_of(symbolic).uses_samplers:
        stream = _generator(seed, SAMPLERS).bit_generator.random_raw(STREAM_WORDS)
    start, *each_row = (getattr(symbolic, part).noise_count for part in PARTS)
    most = max(1, BLOCK // max(1, sum(each_row)))
    for first, last in chunks(problem.steps, most=most, function=function):
        noise = random.standard_normal((0 if first else start) + (last - first) * sum(each_row))
        if row := call(
            function, problem, first, last, noise, stream, states, states[1:], problem.y
        ):
            return row
    return 0


def _interpreted(problem: Problem, seed: int, states: Array) -> int:
    draw = InterpretedDraws(problem, on_floats(), _generator(seed, NORMALS))
    states[0] = x = draw("initial", 0, [])
    for t in range(problem.steps):
        states[t + 1] = x = draw("transition", t, x)
        problem.y[t] = y = draw("observation", t, x)
        if sum(0 * value for value in x + y) != 0:
            return t + 1
    return 0


def _by_matrices(problem: Problem, seed: int, states: Array) -> int:
    system, random = problem.symbolic.system(problem.parameters), _generator(seed, NORMALS)
    size, u = len(system.initial_mean), problem.inputs
    start = cholesky(system.initial_covariance) @ random.standard_normal(size)
    noise = random.standard_normal((problem.steps, size + problem.y.shape[1]))
    states[0] = system.initial_mean + start
    roots = np.zeros((noise.shape[1],) * 2)
    roots[:size, :size] = cholesky(system.process_covariance)
    roots[size:, size:] = cholesky(system.noise_covariance)
    noise.dot(roots[:size].T, out=states[1:])
    noise.dot(roots[size:].T, out=problem.y)
    with np.errstate(all="ignore"):
        if u.size:
            states[1:] += u @ system.input_matrix.T
            problem.y[:] += u @ system.feedthrough_matrix.T
        _accumulate(system.transition_matrix, states)
        problem.y[:] += states[1:].dot(system.observation_matrix.T)
    if np.isfinite(states).all() and np.isfinite(problem.y).all():
        return 0
    return int(np.isfinite(np.hstack([states[1:], problem.y])).all(axis=1).argmin()) + 1


def _accumulate(matrix: Array, states: Array) -> None:
    """Add to each row the matrix times the row before it, in order."""
    if len(states) > 2:
        try:
            library = build.load(Path(__file__).with_name("recurrence.c"), portable=True)
        except MachineError:
            pass
        else:
            columns = np.ascontiguousarray(matrix.T)
            for first, last in chunks(len(states) - 1):
                invoke(library.accumulate, 1 + last - first, len(matrix), columns, states[first:])
            return
    for t in range(1, len(states)):
        states[t] += matrix @ states[t - 1]


@cache
def _library(symbolic: SymbolicModel) -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("simulation.c"), header(symbolic), portable=True)


def header(symbolic: SymbolicModel) -> str:
    programs, noise, _ = draws_of(symbolic)
    lines = [f"#define {p.upper()}_NOISES {getattr(symbolic, p).noise_count}" for p in PARTS]
    if draws_of(symbolic).uses_samplers:
        lines.append('#include "samplers.h"')
    functions = {f"draw_{part}": program for part, program in programs.items()}
    return "\n".join([*lines, scalar.header(symbolic, functions, noise, sampling=True)])
