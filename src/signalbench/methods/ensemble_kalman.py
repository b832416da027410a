from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.ensemble.cycle import Ensemble
from signalbench.filters.ensemble.filter import (
    MOST_MEMBERS,
    EnsembleRun,
    ensemble_objection,
    make_ensemble,
)
from signalbench.filters.ensemble.live import EnsembleStepper
from signalbench.filters.ensemble.localisation import between_states
from signalbench.filters.inflation import MOST_INFLATION
from signalbench.methods.bases.model_based import ModelBased
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace


class EnsembleKalman(ModelBased):
    """The square-root ensemble Kalman filter and smoother, for large or simulated dynamics."""

    family = "kalman"
    noisy = True

    members: int | None = Field(None, ge=2, le=MOST_MEMBERS)
    """Left out, 100; or without localisation, if that is more, two for each state and one over."""
    inflation: Annotated[float, Field(ge=1, le=MOST_INFLATION)] | Literal["uniform"] | None = None
    """Multiplies the members' distances from their mean after each update. Left out, it adapts
    for each state; `uniform` adapts one factor for them all."""
    localisation: Annotated[float, Field(gt=0)] | tuple[tuple[float, ...], ...] | None = None
    """A radius, counted in states along a ring; or a matrix of weights between the states."""
    lag: int | None = Field(None, ge=0)
    """Later rows that smoothing uses. Left out, all; or with few members, as a pilot finds best."""
    balanced: bool = True
    """Draw the noise free of sampling error, where there are members enough. It takes longer."""

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        model = super().given_model(truth, models)
        if model is not None and self.localisation is not None:
            between_states(self.localisation, trace(model).state_size)  # refuses a wrong matrix
        return model

    def model_objection(self, model: Model) -> str:
        symbolic = trace(model)
        return ensemble_objection(symbolic, symbolic.values(model))

    def run(self, problem: Problem, seed: int, start: Array | None) -> EnsembleRun:
        return EnsembleRun(self._ensemble(problem, seed), self.lag)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> EnsembleStepper:
        return EnsembleStepper(self._ensemble(problem, seed))

    def _ensemble(self, problem: Problem, seed: int) -> Ensemble:
        settings = self.members, self.inflation, seed, self.localisation, self.balanced
        return make_ensemble(problem, *settings)
