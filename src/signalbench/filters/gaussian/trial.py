"""Try a filter on the model's own simulations, where the states are known.

The readings may not show that a filter fails: one that cannot tell a state's sign still predicts
its square.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.filters.simulated import outvoted, series_like
from signalbench.filters.stepping import Kernel
from signalbench.models.problem import Problem

ROWS = 100
OVERCONFIDENT = 3  # squared errors over the variances that it claims
MOST_KEPT = 1024

Run = Callable[[Problem, Kernel], FilterResult]

_verdicts: dict[Hashable, str] = {}  # since a study's sequences all ask the same


def trial(problem: Problem, kernel: Kernel, run: Run) -> str:
    """How the filter fails on series like the problem's first rows, or nothing."""
    if problem.symbolic.linear_gaussian:
        return ""
    first = opening(problem, ROWS)
    arrays = first.parameters, kernel.settings, np.isnan(first.y), first.inputs, first.dt
    key = problem.symbolic, kernel.header, *(array.tobytes() for array in arrays)
    if (verdict := _verdicts.get(key)) is None:
        if len(_verdicts) > MOST_KEPT:
            _verdicts.clear()
        verdict = _verdicts[key] = _verdict(first, kernel, run)
    return verdict


def opening(problem: Problem, rows: int) -> Problem:
    return replace(problem, y=problem.y[:rows], inputs=problem.inputs[:rows], dt=problem.dt[:rows])


def _verdict(problem: Problem, kernel: Kernel, run: Run) -> str:
    if (state := outvoted(_overconfidence(problem, kernel, run))) is None:
        return ""
    names = problem.symbolic.state_names
    return (
        "the filter is lost on this model: in the model's own simulations its errors in "
        f"{names[state] if names else f'state {state}'} are mostly far larger than it claims; use "
        "a grid, particles or another Kalman filter"
    )


def _overconfidence(problem: Problem, kernel: Kernel, run: Run) -> Iterator[Array]:
    for (series,), (states,) in series_like([problem]):
        try:
            result = run(series, kernel)
        except InputError:  # such a failure shows itself
            continue
        errors = wrapped(result.mean - states, problem.symbolic.state_periods)
        with np.errstate(all="ignore"):
            ratios = errors**2 / (result.variance + (1e-10 * states) ** 2 + 1e-300)
        yield ratios[problem.steps // 10 :].mean(axis=0) > OVERCONFIDENT
