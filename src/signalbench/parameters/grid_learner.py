"""Learning parameters from a grid filter's likelihood."""

from collections.abc import Sequence

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.finite.chain import ChainRun
from signalbench.filters.grid.filter import GridRun, run_grid
from signalbench.models.problem import Problem
from signalbench.parameters.learners import FilterLearner

FIRST_POINTS = 64


def grid_learner(problems: Sequence[Problem], most_points: int) -> FilterLearner:
    def log_densities(problem: Problem, seed: int, start: Array | None) -> Array:
        return coarsest_run(problem, most_points).log_densities

    return FilterLearner(problems, log_densities)


def coarsest_run(problem: Problem, most_points: int) -> GridRun | ChainRun:
    """On the fewest points that resolve every row. Fewer could overstate the likelihood."""
    points = min(FIRST_POINTS, most_points)
    while (run := run_grid(problem, points)).coarse:
        if points == most_points:
            raise InputError(f"{points} points are too few to resolve the state")
        points = min(2 * points, most_points)
    return run
