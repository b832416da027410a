from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.gaussian.histories import MOST_NODES
from signalbench.filters.gaussian.switching import (
    GAUSSIANS,
    SwitchingRun,
    SwitchingStepper,
    run_switching,
    switching_objection,
)
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace


class SwitchingKalman(ModelBased):
    """A Kalman filter for each recent history of the regimes that lie beside continuous states."""

    family = "kalman"

    gaussians: int = Field(GAUSSIANS, ge=1, le=MOST_NODES)
    """The most that it carries. More of them keep longer histories apart."""
    robust: bool | None = None
    """Whether to give outlying readings little weight. Left out, only if the noise is Student t."""

    def model_objection(self, model: Model) -> str:
        return switching_objection(trace(model), self.gaussians)

    def run(self, problem: Problem, seed: int, start: Array | None) -> SwitchingRun:
        return run_switching(problem, self.gaussians, self.robust)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> SwitchingStepper:
        return SwitchingStepper(problem, self.gaussians, self.robust)
