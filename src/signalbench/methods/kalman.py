from signalbench.core.arrays import Array
from signalbench.filters.gaussian.kalman import KalmanRun, linear_objection, run_filter
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace


class Kalman(ModelBased):
    """The Kalman filter and smoother: exact for a linear model with Gaussian noise."""

    family = "kalman"
    wide_start = True

    def model_objection(self, model: Model) -> str:
        return linear_objection(trace(model)) or kalman_objection(model)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return run_filter(problem, start=start)
