"""The particle filter by which approximate filters are checked; see filters/reference.py."""

from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.likelihood import objection
from signalbench.models.problem import Problem

PARTICLES, MOST_STATES = 1024, 4


def particle_reference(problem: Problem) -> ParticleFilter | None:
    symbolic = problem.symbolic
    if symbolic.state_size > MOST_STATES or objection(symbolic, problem.parameters):
        return None
    # Only a gross error is sought, which a run with some Monte Carlo error still shows.
    return ParticleFilter(problem, PARTICLES, 0, checked=False)
