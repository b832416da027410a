"""The best possible estimate of a simulated scenario, which every method is measured against."""

from dataclasses import replace

from signalbench.inference.kalman import run_filter
from signalbench.methods.base import Estimate, Estimator, Series, Task
from signalbench.methods.gaussian import KALMAN_SOURCES
from signalbench.methods.model_based import ModelBased, answer, problem_of


class Floor(ModelBased):
    """The posterior mean under the true model."""

    sources = KALMAN_SOURCES

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        assert fitted.context.model is not None
        problem = problem_of(fitted.context.model, series)
        exact = problem.form.linear_gaussian
        how = "Kalman filter" if exact else "unscented Kalman filter"
        estimate = answer(run_filter(problem, unscented=not exact), task)
        return replace(estimate, diagnostics={"floor": exact, "how": how})
