from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.filters.ensemble.filter import (
    MOST_MEMBERS,
    EnsembleRun,
    ensemble_objection,
    run_ensemble,
)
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
    """Left out, 100; or two for each state, if that is more and there is no localisation."""
    inflation: float | None = Field(None, ge=1, le=MOST_INFLATION)
    """Multiplies the members' distances from their mean after each update. Left out, it adapts."""
    localisation: Annotated[float, Field(gt=0)] | tuple[tuple[float, ...], ...] | None = None
    """A radius, counted in states along a ring; or a matrix of weights between the states."""
    lag: int | None = Field(None, ge=0)
    """Later rows that smoothing uses. Left out, a pilot run finds the number of least error."""

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        model = super().given_model(truth, models)
        if model is not None and self.localisation is not None:
            between_states(self.localisation, trace(model).state_size)  # refuses a wrong matrix
        return model

    def model_objection(self, model: Model) -> str:
        symbolic = trace(model)
        return ensemble_objection(symbolic, symbolic.values(model))

    def run(self, problem: Problem, seed: int, start: Array | None) -> EnsembleRun:
        return run_ensemble(
            problem, self.members, self.inflation, seed, self.localisation, self.lag
        )
