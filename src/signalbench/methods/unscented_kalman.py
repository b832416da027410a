from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.gaussian.kalman import run_filter
from signalbench.filters.gaussian.kernel import kalman_kernel
from signalbench.filters.gaussian.run import GaussianStepper, KalmanRun
from signalbench.filters.inflation import MOST_INFLATION
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem


class UnscentedKalman(ModelBased):
    """The Kalman filter and smoother with moments carried through the model by sigma points."""

    family = "kalman"
    wide_start = True

    inflation: float | None = Field(None, ge=1, le=MOST_INFLATION)
    """Multiplies the standard deviations at each row. Left out, it adapts if there is chaos."""
    robust: bool | None = None
    """Whether to give outlying readings little weight. Left out, only if the noise is Student t."""

    def model_objection(self, model: Model) -> str:
        return kalman_objection(model, self.robust)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return run_filter(problem, True, start, self.inflation, self.robust)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> GaussianStepper:
        kernel = kalman_kernel(problem, True, start, self.inflation, self.robust)
        return GaussianStepper(kernel, problem.symbolic)
