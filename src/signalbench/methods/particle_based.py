"""What the particle methods share."""

from typing import Annotated, ClassVar

from pydantic import Field

from signalbench import limits
from signalbench.inference.particles import ParticleFilter, objection
from signalbench.methods.base import Estimate, Estimator, Rule, Series, Task
from signalbench.methods.model_based import ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace

Particles = Annotated[int, Field(ge=1, le=limits.PARTICLES)]

PARTICLE_SOURCES = (
    "inference/moments.py",
    "inference/particles.py",
    "inference/pooling.py",
    *(f"kernels/{name}.py" for name in ("build", "particles", "printing", "scalar", "series")),
    *(f"kernels/{name}.h" for name in ("cloud", "lanes", "paths", "random", "row", "summary")),
    *(f"kernels/{name}" for name in ("particles.c", "matrix.h", "twist.h", "vector.h")),
)


class ParticleMethod(ModelBased):
    """A method that weights particles by the density of the observations."""

    rule: ClassVar[Rule] = "particle_filter"
    sources: ClassVar[tuple[str, ...]] = PARTICLE_SOURCES
    libraries: ClassVar[tuple[str, ...]] = ("sympy",)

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
