from typing import Annotated

from pydantic import Field

from signalbench.inference.grid import FEWEST_POINTS, grid_objection, run_grid
from signalbench.kernels.grid import MOST_POINTS
from signalbench.methods.base import Estimate, Estimator, Series, Task
from signalbench.methods.model_based import GRID_SOURCES, ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace


class GridFilter(ModelBased):
    """Forward-backward recursions on a grid that follows a one-dimensional state."""

    sources = GRID_SOURCES
    libraries = ("sympy",)

    points: Annotated[int, Field(ge=FEWEST_POINTS, le=MOST_POINTS)] = 256
    """Points in each row's grid. The time taken grows with their square."""

    def model_objection(self, model: Model) -> str:
        form = trace(model)
        return grid_objection(form, form.values(model))

    def seconds(self, train_steps: int, test_steps: int) -> float:
        return 1 + 6e-9 * test_steps * self.points**2

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        return 1.7e-5 * test_steps * self.points

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        assert fitted.context.model is not None
        return answer(run_grid(problem_of(fitted.context.model, series), self.points), task)
