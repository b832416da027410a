"""Try a filter on the model's own simulations, where the states are known.

The readings may not show that a filter fails: one that cannot tell a state's sign still predicts
its square. Each simulation votes on each state, until one side leads by enough.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache

import numpy as np

from signalbench.backends.simulation import simulated
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.result import FilterResult
from signalbench.filters.stepping import Kernel
from signalbench.models.calculus import is_affine
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

ROWS = 100
MOST_SERIES = 15
LEAD = 3  # votes
OVERCONFIDENT = 3  # squared errors over the variances that it claims
COMPARED_ROWS, MOST_STATES = 300, 10  # so that a second opinion costs little
MOST_KEPT = 1024

Run = Callable[[Problem, Kernel], FilterResult]

_verdicts: dict[Hashable, str] = {}  # since a study's sequences all ask the same


def trial(problem: Problem, kernel: Kernel, run: Run) -> str:
    """How the filter fails on series like the problem's first rows, or nothing."""
    if problem.symbolic.linear_gaussian:
        return ""
    first = replace(problem, y=problem.y[:ROWS], inputs=problem.inputs[:ROWS], dt=problem.dt[:ROWS])
    arrays = first.parameters, kernel.settings, np.isnan(first.y), first.inputs, first.dt
    key = problem.symbolic, kernel.header, *(array.tobytes() for array in arrays)
    if (verdict := _verdicts.get(key)) is None:
        if len(_verdicts) > MOST_KEPT:
            _verdicts.clear()
        verdict = _verdicts[key] = _verdict(first, kernel, run)
    return verdict


def second_opinion(own: FilterResult, better: Callable[[Problem], FilterResult]) -> str:
    """How a `better` filter disagrees on the first scored rows of a curved sensor, or nothing."""
    problem, symbolic = own.problem, own.problem.symbolic
    if symbolic.linear_gaussian or symbolic.state_size > MOST_STATES or not _curved(symbolic):
        return ""
    end = problem.first_scored + COMPARED_ROWS
    first = replace(problem, y=problem.y[:end], inputs=problem.inputs[:end], dt=problem.dt[:end])
    try:
        other, rows = better(first), slice(problem.first_scored, end)
    except InputError:
        return ""
    apart = wrapped(own.mean[rows] - other.mean[rows], symbolic.state_periods) ** 2
    squares, least = (
        apart.sum(axis=0),
        (other.variance[rows] + (1e-10 * other.mean[rows]) ** 2).sum(axis=0),
    )
    claimed = (own.variance[rows] + (1e-10 * own.mean[rows]) ** 2).sum(axis=0)
    if ((squares > least) | (squares + least > OVERCONFIDENT * claimed)).any():
        return (
            "the sensor is too curved for this filter: the iterated Kalman filter finds other "
            "states, or is far less sure of them; use that, a grid or particles"
        )
    return ""


@cache
def _curved(symbolic: SymbolicModel) -> bool:
    return not is_affine(symbolic.observation.mean, symbolic.state) or any(
        one.discrete for one in symbolic.observation_support
    )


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
