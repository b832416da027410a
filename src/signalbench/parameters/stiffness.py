"""Keep a search away from rates so fast that `step.integrate` would take minutes over a series."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.formulas import to_python
from signalbench.models.integration import MOST_PASSES
from signalbench.models.nodes import DT, INDEX, Loop, free_symbols, substituted, walk
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.models.tracing import SymbolicModel

MOST_SUBSTEPS = 1000  # in a row; or three times what the model's own values need, if that is more
CHOSEN_SUBSTEPS = 100  # about what particles take, of which a whole vector waits for its slowest


class Stiffness:
    """How many sub-steps a usual row would take, judged by the first one from x_0's mean."""

    def __init__(self, problem: Problem, *given: Array) -> None:
        self._symbolic, self._inputs = problem.symbolic, problem.inputs[0].tolist()
        self._dt = float(np.median(problem.dt))
        self._most = max(MOST_SUBSTEPS, *(3 * self.substeps(one) for one in given))

    def substeps(self, parameters: Array) -> float:
        formula = _first_substeps(self._symbolic)
        assert formula is not None
        vector = np.atleast_2d(parameters)[0].tolist()
        left, trial = np.reshape(formula(vector, self._inputs, 1.0, self._dt), (-1, 2)).T
        share = np.where(left < 1, 1 - left, trial).min()  # a sub-step that failed is tried shorter
        return 1 / share if share > 0 else 1.0 if math.isnan(share) else math.inf

    def allows(self, parameters: Array) -> bool:
        return self.substeps(parameters) <= self._most


def particle_substeps(symbolic: SymbolicModel) -> int:
    """Roughly how many passes of its loops a particle takes in a row; 1 if there are none."""
    passes = (loop.passes for loop in _loops(symbolic))
    return sum(CHOSEN_SUBSTEPS if one == MOST_PASSES else one for one in passes) or 1


def stiffness_of(likelihood: object, space: ParameterSpace) -> Stiffness | None:
    """Where the likelihood is of some `problems`, whose model picks its own sub-steps."""
    problems = getattr(likelihood, "problems", None)
    if not (problems and _first_substeps(problems[0].symbolic)):
        return None
    given = space.symbolic.values(space.given), space.parameters(np.zeros(space.size))
    return Stiffness(problems[0], *given)


@cache
def _first_substeps(symbolic: SymbolicModel) -> Callable[..., list[float]] | None:
    """For each loop that picks its own sub-steps: the share of the row that the first one leaves,
    and the share that the second tries. Those are the last two values that it carries."""
    loops = [loop for loop in _loops(symbolic) if loop.passes == MOST_PASSES]
    if not (loops and symbolic.initial.has_moments):
        return None
    arguments = [symbolic.parameters, symbolic.inputs, INDEX, DT]
    known, found = {*symbolic.parameters, *symbolic.inputs, INDEX, DT}, []
    for loop in loops:
        first = substituted(loop.body[-2:], dict(zip(loop.carried, loop.start, strict=True)))
        first = substituted(first, dict(zip(symbolic.state, symbolic.initial.mean, strict=True)))
        found += first if free_symbols(first) <= known else []
    return to_python(arguments, found) if found else None


def _loops(symbolic: SymbolicModel) -> list[Loop]:
    entries = (entry for need in symbolic.requirements for entry in need.entries)
    return [part for part in walk(entries) if isinstance(part, Loop)]
