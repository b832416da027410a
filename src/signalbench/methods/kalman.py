from signalbench.core.arrays import Array
from signalbench.filters.gaussian.kernel import kalman_kernel
from signalbench.filters.gaussian.objections import linear_objection
from signalbench.filters.gaussian.run import GaussianStepper, KalmanRun
from signalbench.filters.stepping import Kernel
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace


class Kalman(ModelBased):
    """The Kalman filter and smoother: exact for a linear model with Gaussian noise."""

    family = "kalman"
    wide_start = True

    robust: bool | None = None
    """Whether to give outlying readings little weight. Left out, only if the noise is Student t."""

    def model_objection(self, model: Model) -> str:
        return linear_objection(trace(model), self.robust) or kalman_objection(model, self.robust)

    def run(self, problem: Problem, seed: int, start: Array | None) -> KalmanRun:
        return KalmanRun(problem, self._kernel(problem, start))

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> GaussianStepper:
        return GaussianStepper(self._kernel(problem, start), problem.symbolic)

    def _kernel(self, problem: Problem, start: Array | None) -> Kernel:
        return kalman_kernel(problem, start=start, robust=self.robust)
