"""Which likelihood `fit` maximises: the one named, or the best that the model affords."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from signalbench.errors import InputError, MachineError
from signalbench.filters.choice import Candidate, candidates, choose, objection, resolved
from signalbench.filters.grid.filter import FIRST_POINTS
from signalbench.models.problem import Problem
from signalbench.parameters.grid_learner import grid_learner
from signalbench.parameters.kalman_score import has_plain_sensor
from signalbench.parameters.learners import FilterLearner, guided
from signalbench.parameters.likelihood import at_parameters
from signalbench.parameters.maximum_likelihood import Maximum, Search
from signalbench.parameters.particle_learner import ParticleLearner, best_guided, improves_on
from signalbench.parameters.predictive import CHOOSING_SERIES

Choice = Literal[
    "auto",
    "kalman",
    "grid",
    "particles",
    "extended_kalman",
    "unscented_kalman",
    "iterated_kalman",
    "switching_kalman",
    "ensemble_kalman",
]

GRID_WORK = 2**29  # rows x points squared; past it, particles are quicker
USUAL_POINTS = 512  # the most in a usual row; twice that where a grid is asked for

Found = tuple[Maximum, Candidate | None]


def by_name(problems: Sequence[Problem], search: Search, choice: Choice, diffuse: bool) -> Found:
    method = {"grid": "grid_filter", "particles": "bootstrap"}.get(choice, choice)
    if reason := objection(method, problems[0]):
        raise InputError(reason)
    if choice == "particles":
        return ParticleLearner(problems).maximise(search), None
    if choice == "grid" and problems[0].symbolic.finite_states is None:
        return _by_grid(problems, search, 2 * USUAL_POINTS)
    exact = choice in ("kalman", "grid")
    return _by(Candidate(method, "exact" if exact else "approximate"), problems, search, diffuse)


def by_the_best(problems: Sequence[Problem], search: Search, diffuse: bool) -> Found:
    """An exact filter, a grid or particles, and where none of those serves, an approximation."""
    first, rivals = problems[0], candidates(problems[0])
    methods = {rival.method for rival in rivals}
    if rivals and rivals[0].kind == "exact":
        return _by(rivals[0], problems, search, diffuse)
    if first.is_certain("initial", "transition") and "bootstrap" in methods:
        return ParticleLearner(problems).maximise(search), None
    search = best_guided(search, problems)
    approximations = [rival for rival in rivals if rival.kind == "approximate"]
    approximations = [rival for rival in approximations if not rival.random] or approximations
    try:
        if "grid_filter" in methods and (found := _by_affordable_grid(problems, search)):
            return found
        if not approximations or ("bootstrap" in methods and _wants_particles(problems, search)):
            return ParticleLearner(problems).maximise(search), None
    except InputError as error:
        if isinstance(error, MachineError) or not approximations:
            raise
    near = search.guide.point if search.guide else search.points[0]
    trial = at_parameters(problems, search.space.parameters(near))
    return _by(choose(trial[:CHOOSING_SERIES], search.seed, approximations), problems, search)


def _wants_particles(problems: Sequence[Problem], search: Search) -> bool:
    """Not where they would merge for lack of noise, or cost much and show no gain."""
    first, guide = problems[0], search.guide
    if first.is_certain("transition") and not first.symbolic.linear_dynamics:
        return False
    if guide and not guide.unreliable and has_plain_sensor(first.symbolic):
        return improves_on(guide, problems, search.seed)
    return True


def _by(
    used: Candidate, problems: Sequence[Problem], search: Search, diffuse: bool = False
) -> Found:
    if used.kind == "exact" and (guide := guided(search, problems, diffuse).guide):
        return guide, used  # whose likelihood is this one, with its gradient
    return FilterLearner(problems, used.run, diffuse, used.random).maximise(search), used


def _by_grid(problems: Sequence[Problem], search: Search, usual: int) -> tuple[Maximum, Candidate]:
    maximum = grid_learner(problems, usual).maximise(search)
    first = Candidate("grid_filter", "converging", {"points": 2 * FIRST_POINTS})
    used, runs = resolved(first, at_parameters(problems, maximum.parameters), search.seed)
    value, faults = sum(run.log_likelihood for run in runs), (run.unreliable for run in runs)
    return replace(maximum, log_likelihood=value, fault=next(filter(None, faults), "")), used


def _by_affordable_grid(problems: Sequence[Problem], search: Search) -> Found | None:
    """Nothing, unless a grid holds the model at its maximum."""
    usual = min(math.isqrt(GRID_WORK // sum(one.steps for one in problems)), USUAL_POINTS)
    try:
        found = _by_grid(problems, search, usual) if usual >= FIRST_POINTS else None
    except MachineError:
        raise
    except InputError:
        return None
    return None if found is None or found[0].unreliable else found
