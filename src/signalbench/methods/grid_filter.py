from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.finite.chain import ChainRun, PointsStepper
from signalbench.filters.grid.filter import (
    FEWEST_POINTS,
    GridRun,
    grid_objection,
    grid_stepper,
    run_grid,
)
from signalbench.filters.grid.kernel import MOST_POINTS
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace
from signalbench.parameters.grid_learner import grid_learner
from signalbench.parameters.learners import Learner


class GridFilter(ModelBased):
    """Forward-backward recursions on regimes, or on a grid that follows one continuous state."""

    family = "grid"

    points: Annotated[int, Field(ge=FEWEST_POINTS, le=MOST_POINTS)] = 256
    """Points in each row's grid. The time taken grows with their square."""
    keep_grid: bool = True
    """Keep a grid for as long as it holds the state, which is quicker than laying each afresh."""
    exact_bands: bool = True
    """Give a predicted observation its own quantiles, rather than those of a Gaussian."""

    def model_objection(self, model: Model) -> str:
        symbolic = trace(model)
        return grid_objection(symbolic, symbolic.values(model))

    def run(self, problem: Problem, seed: int, start: Array | None) -> GridRun | ChainRun:
        return run_grid(problem, self.points, self.keep_grid, self.exact_bands)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> PointsStepper:
        return grid_stepper(problem, self.points, self.keep_grid, self.exact_bands)

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> Learner:
        return grid_learner(problems, self.points)
