from signalbench.core.arrays import Array
from signalbench.filters.gaussian.kalman import KalmanRun, run_filter
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem


class UnscentedKalman(ModelBased):
    """The Kalman filter and smoother with moments carried through the model by sigma points."""

    family = "kalman"
    wide_start = True

    def model_objection(self, model: Model) -> str:
        return kalman_objection(model)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return run_filter(problem, unscented=True, start=start)
