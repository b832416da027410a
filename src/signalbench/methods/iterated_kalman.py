from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.gaussian.iterated import LAG, MOST_LAG, iterated_kernel, run_iterated
from signalbench.filters.gaussian.run import GaussianStepper, KalmanRun
from signalbench.filters.inflation import MOST_INFLATION
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem


class IteratedKalman(ModelBased):
    """The unscented filter, with the last rows linearised again about their smoothed beliefs."""

    family = "kalman"
    wide_start = True

    lag: int = Field(LAG, ge=1, le=MOST_LAG)
    """How many of the last rows are linearised again after each reading."""
    inflation: float | None = Field(None, ge=1, le=MOST_INFLATION)
    """Multiplies the standard deviations at each row. Left out, it adapts if there is chaos."""
    robust: bool | None = None
    """Whether to give outlying readings little weight. Left out, only if the noise is Student t."""

    def model_objection(self, model: Model) -> str:
        return kalman_objection(model, self.robust)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return run_iterated(problem, self.lag, start, self.inflation, self.robust)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> GaussianStepper:
        kernel = iterated_kernel(problem, self.lag, start, self.inflation, self.robust)
        return GaussianStepper(kernel, problem.symbolic)
