"""Learning parameters from a grid filter's likelihood."""

from collections.abc import Sequence

from signalbench.filters.finite.chain import ChainRun
from signalbench.filters.grid.filter import GridLikelihood, is_finite_chain
from signalbench.models.problem import Problem
from signalbench.parameters.learners import FilterLearner


def grid_learner(problems: Sequence[Problem], points: int) -> FilterLearner:
    """Parameters that need more than so many points in a usual row are ruled out."""
    if is_finite_chain(problems[0].symbolic):
        return FilterLearner(problems, lambda problem, seed, start: ChainRun(problem))
    return FilterLearner(problems, lambda problem, seed, start: GridLikelihood(problem, points))
