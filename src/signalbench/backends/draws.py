"""The formulas that draw a model's first state, its next state and an observation."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr, Symbol

from signalbench.models.formulas import is_random, symbols
from signalbench.models.interpreter import python_function
from signalbench.models.problem import Problem
from signalbench.models.tracing import DT, INDEX, PARTS, Part, SymbolicModel


class Draws(NamedTuple):
    programs: dict[Part, list[Expr]]
    noise: tuple[Symbol, ...]  # the standard normals that they take
    uses_samplers: bool  # whether they draw anything else


@cache
def draws_of(symbolic: SymbolicModel) -> Draws:
    parts = {part: getattr(symbolic, part) for part in PARTS}
    noise = symbols("noise", max(one.noise_count for one in parts.values()))
    programs = {part: one.draw(noise[: one.noise_count]) for part, one in parts.items()}
    return Draws(programs, noise, any(map(is_random, programs.values())))


class InterpretedDraws:
    """Draws in Python, with one of the interpreter's sets of `functions`."""

    def __init__(
        self, problem: Problem, functions: dict[str, Any], random: np.random.Generator
    ) -> None:
        self._problem, self._random, symbolic = problem, random, problem.symbolic
        self._parameters, (programs, noise, _) = problem.parameters.tolist(), draws_of(symbolic)
        arguments = [symbolic.parameters, symbolic.state, symbolic.inputs, INDEX, DT, noise]
        self._formulas = {
            part: python_function(arguments, program, functions, symbolic.name)
            for part, program in programs.items()
        }

    def __call__(self, part: Part, t: int, x: list[float]) -> list[float]:
        """At row `t`, counted from 0, given the state `x`."""
        problem = self._problem
        noise = self._random.standard_normal(getattr(problem.symbolic, part).noise_count).tolist()
        known = problem.inputs[t].tolist(), t + 1.0, float(problem.dt[t])
        return self._formulas[part](self._parameters, x, *known, noise)
