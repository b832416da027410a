"""Find why a model gave no finite value, by running it in Python with its arguments checked."""

import numpy as np

from signalbench.backends.draws import InterpretedDraws
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.interpreter import diagnosing
from signalbench.models.problem import Problem

MOST_ROWS = 2000  # that are drawn in search of an impossible argument


def why_impossible(problem: Problem) -> str:
    """An argument that one of the model's distributions cannot take, if trial runs meet one."""
    if found := _search(problem, range(min(problem.steps, MOST_ROWS))):
        return f"in {problem.symbolic.name}, {found[0]} at row {found[1] + 1}"
    return ""


def why_impossible_at(problem: Problem, t: int, before: Array) -> str:
    """The same for row `t` alone, counted from 0, given the state before it."""
    found = _search(problem, range(t, t + 1), before.tolist() if t else None)
    return found[0] if found else ""


def _search(
    problem: Problem, rows: range, start: list[float] | None = None
) -> tuple[str, int] | None:
    """Draw the rows again and again. Returns the first complaint, and its row."""
    if problem.symbolic.has_matrices:
        return None
    random = np.random.default_rng(0)
    draw = InterpretedDraws(problem, diagnosing(random), random)
    for _ in range(-(-MOST_ROWS // len(rows))):
        t = rows[0]
        try:
            x = start or draw("initial", t, [])
            for t in rows:
                x = draw("transition", t, x)
                if not np.isfinite(x).all():
                    break
                draw("observation", t, x)
        except InputError as error:
            return str(error), t
    return None
