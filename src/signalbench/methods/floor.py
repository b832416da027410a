"""The best possible estimate of a simulated scenario, which every method is measured against."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.filters.gaussian import kalman
from signalbench.filters.grid import filter as grid
from signalbench.filters.particles import filter as particles
from signalbench.methods.assumed import problem_of
from signalbench.methods.base import Estimator, Method, Needs
from signalbench.methods.model_based import answer
from signalbench.models.base import Model
from signalbench.models.problem import Problem

# A floor's squared distance from the exact posterior mean, as a share of the posterior variance,
# is the share by which its MSE is too high. These are the most that is allowed.
GRID_TOLERANCE = 1e-4
PARTICLE_TOLERANCE = 2.5e-3

POINTS = (64, 128, 256, 512, 1024, 2048)
PARTICLES = (1024, 8192, 32768)
# What one run may cost: up to a minute for a grid, and a few seconds for particles.
POINT_PAIRS = 3e10
PARTICLE_STEPS = 1e8


class Floor(Method):
    """The posterior mean under the true model, or failing that the nearest affordable to it.

    Each estimate's diagnostics say whether it is a `floor`, and `how` it was computed.
    """

    @property
    def needs(self) -> Needs:
        return Needs(model=True, parameters=True)

    def supports(self, task: Task) -> bool:
        return True

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        return truth

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        assert fitted.context.model is not None
        problem = problem_of(fitted.context.model, series)
        if problem.symbolic.linear_gaussian:
            return _labelled(answer(kalman.run_filter(problem), task), True, "Kalman filter")
        return _by_grid(problem, task) or _by_particles(problem, task, fitted.context.seed)


def _by_grid(problem: Problem, task: Task) -> Estimate | None:
    """Double the points until that changes nothing."""
    coarser = None
    with suppress(InputError):  # no grid holds this model or this series
        for points in POINTS:
            if problem.steps * points**2 > POINT_PAIRS:
                break
            finer = answer(grid.run_grid(problem, points), task)
            if coarser and not finer.unreliable and _gap(coarser, finer) <= GRID_TOLERANCE:
                return _labelled(finer, True, f"grid filter with {points} points")
            coarser = finer
    return None


def _by_particles(problem: Problem, task: Task, seed: int) -> Estimate:
    """Add particles until two runs agree. If they never do, the unscented filter may be nearer."""
    if particles.objection(problem.symbolic, problem.parameters):
        return _unscented(problem, task)
    for count in [n for n in PARTICLES if n * problem.steps <= PARTICLE_STEPS] or PARTICLES[:1]:
        run, twin = (
            answer(particles.ParticleFilter(problem, count, seed + k), task) for k in (0, 1)
        )
        error, how = _gap(twin, run) / 2, f"particle filter with {count:,} particles"
        if error <= PARTICLE_TOLERANCE and not run.unreliable:
            return _labelled(run, True, how)
    with suppress(InputError):  # it diverges, or the noise has no variance
        # This gap is the sum of both errors, and the particles have a bias besides `error`.
        if _gap(unscented := _unscented(problem, task), run) <= 2.5 * error:
            return unscented
    return _labelled(run, False, how)


def _unscented(problem: Problem, task: Task) -> Estimate:
    estimate = answer(kalman.run_filter(problem, unscented=True), task)
    return _labelled(estimate, False, "unscented Kalman filter")


def _gap(one: Estimate, other: Estimate) -> float:
    """The mean square distance between two estimates, over the variance that `other` claims."""
    gaps = []
    for first, second in ((one.state, other.state), (one.observation, other.observation)):
        if first and second and second.variance is not None:
            distance = np.mean((first.mean - second.mean) ** 2)
            gaps.append(distance / max(second.variance.mean(), np.finfo(float).tiny))
    return float(np.nan_to_num(np.max(gaps), nan=np.inf))


def _labelled(estimate: Estimate, floor: bool, how: str) -> Estimate:
    return replace(estimate, diagnostics={"floor": floor, "how": how})
