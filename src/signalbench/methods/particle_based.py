"""What the particle methods share."""

from typing import Annotated

from pydantic import Field

from signalbench import limits
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.filters.particles.filter import ParticleFilter, objection
from signalbench.methods.base import Estimator
from signalbench.methods.model_based import ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace

Particles = Annotated[int, Field(ge=1, le=limits.PARTICLES)]


class ParticleMethod(ModelBased):
    """A method that weights particles by the density of the observations."""

    family = "particle"

    def model_objection(self, model: Model) -> str:
        return objection(trace(model), trace(model).values(model))

    def filtered(
        self, fitted: Estimator, series: Series, task: Task, particles: int, resample_below: float
    ) -> Estimate:
        """The bootstrap filter's answer, averaged over any parameter draws that were learned."""
        assert fitted.context.model is not None
        problem, draws = problem_of(fitted.context.model, series), fitted.learned.get("parameters")
        return answer(
            ParticleFilter(problem, particles, fitted.context.seed, resample_below, draws), task
        )
