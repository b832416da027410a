from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.gaussian.kalman import KalmanRun, run_filter
from signalbench.filters.inflation import MOST_INFLATION
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem


class ExtendedKalman(ModelBased):
    """The Kalman filter and smoother on the model's tangent, from symbolic Jacobians."""

    family = "kalman"
    wide_start = True

    inflation: float = Field(1.0, ge=1, le=MOST_INFLATION)
    """Multiplies the standard deviations at each row, so that a chaotic model is not lost."""

    def model_objection(self, model: Model) -> str:
        return kalman_objection(model)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return run_filter(problem, start=start, inflation=self.inflation)
