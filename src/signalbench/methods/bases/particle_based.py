"""What the particle methods share."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from signalbench import limits
from signalbench.filters.particles.likelihood import objection, proposal_objection
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace
from signalbench.parameters.particle_learner import ParticleLearner

Particles = Annotated[int, Field(ge=1, le=limits.PARTICLES)]
ProposalChoice = Literal["auto", "twisted", "guided", "bootstrap"]


def particle_objection(model: Model, proposal: ProposalChoice = "auto") -> str:
    symbolic = trace(model)
    return proposal_objection(symbolic, proposal) or objection(symbolic, symbolic.values(model))


def particle_learner(
    problems: Sequence[Problem], proposal: ProposalChoice = "auto", particles: int | None = None
) -> ParticleLearner:
    return ParticleLearner(problems, particles, None if proposal == "auto" else proposal)
