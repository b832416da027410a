"""Which likelihood `fit` maximises: the one named, or the best that the model affords."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from signalbench.errors import InputError, MachineError
from signalbench.filters.choice import Candidate, candidates, choose, objection
from signalbench.models.problem import Problem
from signalbench.parameters.grid_learner import FIRST_POINTS, coarsest_run, grid_learner
from signalbench.parameters.kalman_score import has_plain_sensor
from signalbench.parameters.learners import FilterLearner
from signalbench.parameters.likelihood import at_parameters
from signalbench.parameters.maximum_likelihood import (
    Maximum,
    Search,
    is_certain,
)
from signalbench.parameters.particle_learner import (
    ParticleLearner,
    best_guided,
    has_one_path,
    improves_on,
)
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

GRID_WORK = 2**25  # rows x points squared; past it, particles are much quicker
MOST_POINTS = 1024

Found = tuple[Maximum, Candidate | None]


def by_name(problems: Sequence[Problem], search: Search, choice: Choice, diffuse: bool) -> Found:
    method = {"grid": "grid_filter", "particles": "bootstrap"}.get(choice, choice)
    if reason := objection(method, problems[0]):
        raise InputError(reason)
    if choice == "particles":
        return ParticleLearner(problems).maximise(search), None
    if choice == "grid" and problems[0].symbolic.finite_states is None:
        return _by_grid(problems, search, MOST_POINTS)
    exact = choice in ("kalman", "grid")
    return _by(Candidate(method, "exact" if exact else "approximate"), problems, search, diffuse)


def by_the_best(problems: Sequence[Problem], search: Search, diffuse: bool) -> Found:
    """An exact filter, a grid or particles, and where none of those serves, an approximation."""
    first, rivals = problems[0], candidates(problems[0])
    methods = {rival.method for rival in rivals}
    if rivals and rivals[0].kind == "exact":
        return _by(rivals[0], problems, search, diffuse)
    if has_one_path(first) and "bootstrap" in methods:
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
    if is_certain(first, "transition") and not first.symbolic.linear_dynamics:
        return False
    if guide and not guide.unreliable and has_plain_sensor(first.symbolic):
        return improves_on(guide, problems, search.seed)
    return True


def _by(
    used: Candidate, problems: Sequence[Problem], search: Search, diffuse: bool = False
) -> Found:
    return FilterLearner(problems, used.run, diffuse, used.random).maximise(search), used


def _by_grid(problems: Sequence[Problem], search: Search, most_points: int) -> Found:
    maximum = grid_learner(problems, most_points).maximise(search)
    fitted = at_parameters(problems, maximum.parameters)
    points = _points_needed(fitted, most_points)
    used = Candidate("grid_filter", "converging", {"points": 2 * points})  # finer than it needed
    value = sum(run.log_likelihood for run in used.runs(fitted))
    return replace(maximum, log_likelihood=value), used


def _points_needed(problems: Sequence[Problem], most_points: int) -> int:
    return max(getattr(coarsest_run(most_points, one), "points", 0) for one in problems)


def _by_affordable_grid(problems: Sequence[Problem], search: Search) -> Found | None:
    """Nothing, unless a grid holds the model at its maximum with points to spare."""
    rows = sum(problem.steps for problem in problems)
    most = min(2 ** int(np.log2(GRID_WORK / rows) / 2), MOST_POINTS)
    if most < 4 * FIRST_POINTS:
        return None
    if search.guide:  # on its way, a search would try values that need the finest grids
        needed = FIRST_POINTS
        with suppress(InputError):
            needed = _points_needed(at_parameters(problems, search.guide.parameters), most // 2)
        most = min(most, 4 * needed)
    try:
        maximum, used = _by_grid(problems, search, most)
        assert used is not None
        runs = used.runs(at_parameters(problems, maximum.parameters))
    except MachineError:
        raise
    except InputError:
        return None
    sound = used.settings["points"] <= most and not any(run.unreliable for run in runs)
    return (maximum, used) if sound and not maximum.unreliable else None
