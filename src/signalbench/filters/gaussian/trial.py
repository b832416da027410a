"""Try a filter on the model's own simulations, where the states are known.

The readings may not show that a filter fails: one that cannot tell a state's sign still predicts
its square. Each simulation votes on each state, until one side leads by enough.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from signalbench.backends.simulation import simulated
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.filters.stepping import Kernel
from signalbench.models.problem import Problem

ROWS = 100
MOST_SERIES = 15
LEAD = 3  # votes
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
    symbolic, settled = problem.symbolic, slice(problem.steps // 10, None)
    votes = np.zeros(symbolic.state_size, int)
    for seed in range(MOST_SERIES):
        try:
            series = simulated(problem, seed)
            y = np.where(np.isnan(problem.y), np.nan, series.observations)
            result = run(replace(problem, y=y), kernel)
        except InputError:  # such a failure shows itself
            continue
        errors = wrapped(result.mean - series.states, symbolic.state_periods)
        with np.errstate(all="ignore"):
            ratios = errors**2 / (result.variance + (1e-10 * series.states) ** 2 + 1e-300)
        against = ratios[settled].mean(axis=0) > OVERCONFIDENT
        votes += np.where(against, 1, -1) * (votes > -LEAD)
        if votes.max() == -LEAD:
            break
        if votes.max() == LEAD:
            names = symbolic.state_names or [f"state {i}" for i in range(len(votes))]
            return (
                "the filter is lost on this model: in the model's own simulations its errors in "
                f"{names[votes.argmax()]} are mostly far larger than it claims; use a "
                "grid, particles or another Kalman filter"
            )
    return ""
