from typing import Annotated

from pydantic import Field

from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.filters.grid.filter import FEWEST_POINTS, grid_objection, run_grid
from signalbench.filters.grid.kernel import MOST_POINTS
from signalbench.methods.base import Estimator
from signalbench.methods.model_based import ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace


class GridFilter(ModelBased):
    """Forward-backward recursions on a grid that follows a one-dimensional state."""

    family = "grid"

    points: Annotated[int, Field(ge=FEWEST_POINTS, le=MOST_POINTS)] = 256
    """Points in each row's grid. The time taken grows with their square."""

    def model_objection(self, model: Model) -> str:
        symbolic = trace(model)
        return grid_objection(symbolic, symbolic.values(model))

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        assert fitted.context.model is not None
        return answer(run_grid(problem_of(fitted.context.model, series), self.points), task)
