"""Learning parameters from a grid filter's likelihood."""

from collections.abc import Sequence
from functools import partial

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.finite.chain import ChainRun
from signalbench.filters.grid.filter import GridRun, run_grid
from signalbench.models.problem import Problem
from signalbench.parameters.learners import FilterLearner

FIRST_POINTS = 64


def grid_learner(problems: Sequence[Problem], most_points: int) -> FilterLearner:
    return FilterLearner(problems, partial(coarsest_run, most_points))


def coarsest_run(
    most_points: int, problem: Problem, seed: int = 0, start: Array | None = None
) -> GridRun | ChainRun:
    """On the fewest points that resolve every row. Fewer could overstate the likelihood."""
    points = min(FIRST_POINTS, most_points)
    while (run := run_grid(problem, points)).coarse:
        if points == most_points:
            raise InputError(f"{points} points are too few to resolve the state")
        points = min(2 * points, most_points)
    return run
