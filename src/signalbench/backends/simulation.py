"""Draw series from a model. A seed gives the same series with or without a compiler."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench.backends.c import build, scalar
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.models.base import Model
from signalbench.models.formulas import Program, is_random, symbols, to_python
from signalbench.models.interpreter import diagnosing, python_function
from signalbench.models.linear import cholesky
from signalbench.models.problem import Problem, check_count, check_request, prepare, schedule
from signalbench.models.tracing import DT, INDEX, PARTS, SymbolicModel, trace

BLOCK = 32_768  # normal numbers drawn at a time, which stay in the CPU's cache
STREAM_WORDS = 32
DIAGNOSED_ROWS = 2000  # how many rows are interpreted in search of an impossible argument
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
    y = np.empty((steps, symbolic.observation_size))
    problem = Problem(symbolic, symbolic.values(model), y, inputs, dt)
    # x_0 comes first.
    states = np.empty((steps + 1, symbolic.state_size))
    draw = _by_matrices if symbolic.has_matrices else _by_formulas
    if row := draw(problem, seed, states):
        cause = _diagnose(problem, row - 1, states[row - 1]) or (
            "its state diverges, or a formula has no value there. Check the parameters"
        )
        raise InputError(f"simulating {symbolic.name} gave no finite value at row {row}: {cause}")
    return Simulation(y, states[1:], inputs)


def check_simulation(model: Model) -> None:
    """Refuse a model whose first row cannot be drawn, without compiling anything."""
    symbolic = trace(model)
    if symbolic.has_matrices or not _uses_samplers(symbolic):
        simulate(model, 1)
        return
    inputs = None if symbolic.known_inputs else np.zeros((1, symbolic.input_size))
    problem = prepare(model, np.full((1, symbolic.observation_size), np.nan), inputs)
    if cause := _diagnose(problem, 0, np.empty(0), tries=1):
        raise InputError(f"simulating {symbolic.name} gave no finite value at row 1: {cause}")


def why_impossible(problem: Problem) -> str:
    """An argument that one of the model's distributions cannot take, if trial runs meet one."""
    if problem.symbolic.has_matrices:
        return ""
    formulas = _diagnosing(problem.symbolic, random := np.random.default_rng(0))
    for _ in range(-(-DIAGNOSED_ROWS // problem.steps)):
        t = 0
        try:
            x = _draw(formulas, "initial", problem, 0, [], random)
            for t in range(min(problem.steps, DIAGNOSED_ROWS)):
                x = _draw(formulas, "transition", problem, t, x, random)
                if not np.isfinite(x).all():
                    break
                _draw(formulas, "observation", problem, t, x, random)
        except InputError as error:
            return f"in {problem.symbolic.name}, {error} at row {t + 1}"
    return ""


def _generator(seed: int, purpose: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))))


def _by_formulas(problem: Problem, seed: int, states: Array) -> int:
    """Fill the states and `problem.y`. Returns 0, or the first row without a finite value."""
    symbolic = problem.symbolic
    if _uses_samplers(symbolic):
        return _compiled(problem, seed, states)
    if problem.steps > 1:  # one row does not repay a build
        try:
            return _compiled(problem, seed, states)
        except MachineError:
            pass
    return _interpreted(problem, seed, states)


def _compiled(problem: Problem, seed: int, states: Array) -> int:
    symbolic, random = problem.symbolic, _generator(seed, NORMALS)
    function, stream = _library(symbolic).simulate, np.empty(STREAM_WORDS, np.uint64)
    if _uses_samplers(symbolic):
        stream = _generator(seed, SAMPLERS).bit_generator.random_raw(STREAM_WORDS)
    start, *each_row = (getattr(symbolic, part).noise_count for part in PARTS)
    rows = max(1, BLOCK // max(1, sum(each_row)))
    for first in range(0, problem.steps, rows):
        last = min(first + rows, problem.steps)
        noise = random.standard_normal((0 if first else start) + (last - first) * sum(each_row))
        if row := call(
            function, problem, first, last, noise, stream, states, states[1:], problem.y
        ):
            return row
    return 0


def _interpreted(problem: Problem, seed: int, states: Array) -> int:
    formulas, random = _python_formulas(problem.symbolic), _generator(seed, NORMALS)
    states[0] = x = _draw(formulas, "initial", problem, 0, [], random)
    for t in range(problem.steps):
        states[t + 1] = x = _draw(formulas, "transition", problem, t, x, random)
        problem.y[t] = y = _draw(formulas, "observation", problem, t, x, random)
        if sum(0 * value for value in x + y) != 0:
            return t + 1
    return 0


def _by_matrices(problem: Problem, seed: int, states: Array) -> int:
    system, random = problem.symbolic.system(problem.parameters), _generator(seed, NORMALS)
    size, u = len(system.initial_mean), problem.inputs
    start = cholesky(system.initial_covariance) @ random.standard_normal(size)
    noise = random.standard_normal((problem.steps, size + problem.y.shape[1]))
    states[0] = system.initial_mean + start
    np.matmul(noise[:, :size], cholesky(system.process_covariance).T, out=states[1:])
    np.matmul(noise[:, size:], cholesky(system.noise_covariance).T, out=problem.y)
    with np.errstate(all="ignore"):
        if u.size:
            states[1:] += u @ system.input_matrix.T
            problem.y[:] += u @ system.feedthrough_matrix.T
        _accumulate(system.transition_matrix, states)
        problem.y[:] += states[1:] @ system.observation_matrix.T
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
            sizes = map(ctypes.c_long, states.shape)
            library.accumulate(*sizes, columns.ctypes, states.ctypes)
            return
    for t in range(1, len(states)):
        states[t] += matrix @ states[t - 1]


Formulas = dict[str, Callable[..., list[float]]]


def _draw(
    formulas: Formulas,
    part: str,
    problem: Problem,
    t: int,
    x: list[float],
    random: np.random.Generator,
) -> list[float]:
    noise = random.standard_normal(getattr(problem.symbolic, part).noise_count).tolist()
    known = problem.inputs[t].tolist(), t + 1.0, float(problem.dt[t])
    return formulas[part](problem.parameters.tolist(), x, *known, noise)


def _diagnose(problem: Problem, t: int, before: Array, tries: int = DIAGNOSED_ROWS) -> str:
    """Draw row t again and again from the state before it, until an argument is impossible."""
    if problem.symbolic.has_matrices:
        return ""
    formulas = _diagnosing(problem.symbolic, random := np.random.default_rng(0))
    try:
        for _ in range(tries):
            x = before.tolist() if t else _draw(formulas, "initial", problem, t, [], random)
            x = _draw(formulas, "transition", problem, t, x, random)
            if not np.isfinite(x).all():
                break
            _draw(formulas, "observation", problem, t, x, random)
    except InputError as error:
        return str(error)
    return ""


@cache
def _draws(symbolic: SymbolicModel) -> tuple[dict[str, Program], tuple[Any, ...]]:
    """Each distribution's draw, and the symbols of the normals that it takes."""
    distributions = {part: getattr(symbolic, part) for part in PARTS}
    noise = symbols("noise", max(one.noise_count for one in distributions.values()))
    return {part: one.draw(noise[: one.noise_count]) for part, one in distributions.items()}, noise


@cache
def _uses_samplers(symbolic: SymbolicModel) -> bool:
    return any(map(is_random, _draws(symbolic)[0].values()))


def _arguments(symbolic: SymbolicModel) -> list[Any]:
    return [symbolic.parameters, symbolic.state, symbolic.inputs, INDEX, DT, _draws(symbolic)[1]]


@cache
def _python_formulas(symbolic: SymbolicModel) -> Formulas:
    programs = _draws(symbolic)[0]
    return {part: to_python(_arguments(symbolic), programs[part]) for part in PARTS}


def _diagnosing(symbolic: SymbolicModel, random: np.random.Generator) -> Formulas:
    programs, functions = _draws(symbolic)[0], diagnosing(random)
    return {
        part: python_function(_arguments(symbolic), programs[part].results, functions)
        for part in PARTS
    }


@cache
def _library(symbolic: SymbolicModel) -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("simulation.c"), header(symbolic), portable=True)


def header(symbolic: SymbolicModel) -> str:
    programs, noise = _draws(symbolic)
    lines = [f"#define {p.upper()}_NOISES {getattr(symbolic, p).noise_count}" for p in PARTS]
    if _uses_samplers(symbolic):
        lines.append('#include "samplers.h"')
    functions = {f"draw_{part}": program for part, program in programs.items()}
    return "\n".join([*lines, scalar.header(symbolic, functions, noise, sampling=True)])
