"""The best possible estimate of a simulated scenario, which every method is measured against."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from signalbench.core.beliefs import Estimate, end_to_end
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError, MachineError
from signalbench.filters.angles import wrapped
from signalbench.filters.ensemble.filter import run_ensemble
from signalbench.filters.gaussian.kalman import run_filter
from signalbench.filters.grid import filter as grid
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.likelihood import objection as particle_objection
from signalbench.filters.result import FilterResult
from signalbench.methods.bases.assumed import problem_of
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_based import answer
from signalbench.models.base import Model
from signalbench.models.problem import Problem

# A floor's squared distance from the exact posterior mean, as a share of the posterior variance,
# is the share by which its MSE is too high. These are the most that is allowed.
GRID_TOLERANCE = 1e-4
PARTICLE_TOLERANCE = 2.5e-3
# The most particles are tried only if the error foreseen for them is within the tolerance. The
# fewest foresee it too high, by up to this factor.
FIRST_MARGIN = 10

POINTS = (64, 128, 256, 512, 1024, 2048)
PARTICLES: Sequence[int] = (1024, 8192, 32768)
INFLATIONS = (1.0, 1.01, 1.03, 1.1)
FEWEST_MEMBERS = 200
CLEAR_GAIN = 5.0  # in log-likelihood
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

    def fit(self, training: Training) -> Estimator:
        return _AllSequences(self, training.context, {})

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        model = fitted.context.model
        assert model is not None
        problems = [problem_of(model, one) for one in series.sequences()]
        question = _Question(problems, task, fitted.context.seed)
        if problems[0].symbolic.linear_gaussian:
            return question.floor(_Filter("Kalman filter", lambda one, seed: run_filter(one)))
        return _by_grid(question) or _by_particles(question)


class _AllSequences(Estimator):
    """One filter serves every sequence, so that one label is true of them all."""

    def _each(self, series: Series) -> list[tuple[Estimator, Series]]:
        return [(self, series)]


class _Filter(NamedTuple):
    how: str
    run: Callable[[Problem, int], FilterResult]  # takes a seed


@dataclass(frozen=True)
class _Question:
    problems: Sequence[Problem]
    task: Task
    seed: int

    @property
    def steps(self) -> int:
        return sum(problem.steps for problem in self.problems)

    def runs(self, one: _Filter, twin: bool = False) -> Iterator[FilterResult]:
        """A `twin` has other seeds."""
        for number, problem in enumerate(self.problems):
            yield one.run(problem, self.seed + 2 * number + twin)

    def answer(self, one: _Filter, twin: bool = False) -> Estimate:
        estimate = end_to_end([answer(run, self.task) for run in self.runs(one, twin)])
        return replace(estimate, diagnostics={"floor": False, "how": one.how})

    def floor(self, one: _Filter) -> Estimate:
        return _as_floor(self.answer(one))

    def gap(self, one: Estimate, other: Estimate) -> float:
        """The mean square distance between two estimates, over the variance that `other` claims."""
        symbolic, gaps = self.problems[0].symbolic, []
        for first, second, periods in (
            (one.state, other.state, symbolic.transition.periods),
            (one.observation, other.observation, symbolic.periods),
        ):
            if first and second and second.variance is not None:
                distance = np.mean(wrapped(first.mean - second.mean, periods) ** 2)
                gaps.append(distance / max(second.variance.mean(), np.finfo(float).tiny))
        return float(np.nan_to_num(np.max(gaps), nan=np.inf))

    def log_likelihood(self, one: _Filter) -> float:
        """Minus infinity for a filter that does not apply, or that diverges."""
        try:
            total = sum(run.log_likelihood for run in self.runs(one))
        except MachineError:
            raise
        except InputError:
            return -math.inf
        return total if math.isfinite(total) else -math.inf


def _by_grid(question: _Question) -> Estimate | None:
    """Double the points until that changes nothing."""
    first, coarser = question.problems[0], None
    if grid.grid_objection(first.symbolic, first.parameters):
        return None
    if grid.is_finite_chain(first.symbolic):
        return question.floor(_Filter("finite-state filter", lambda one, seed: grid.run_grid(one)))
    with suppress(InputError):  # no grid holds this series
        for points in POINTS:
            if question.steps * grid.pairs_per_row(first.symbolic, points) > POINT_PAIRS:
                break
            finer = question.answer(_grid(points))
            if coarser and not finer.unreliable and question.gap(coarser, finer) <= GRID_TOLERANCE:
                return _as_floor(finer)
            coarser = finer
    return None


def _by_particles(question: _Question) -> Estimate:
    """Add particles until two runs agree. If they never would, settle for a reference."""
    first = question.problems[0]
    if particle_objection(first.symbolic, first.parameters):
        return question.answer(_best_gaussian(question)[0])
    counts = [n for n in PARTICLES if n * question.steps <= PARTICLE_STEPS] or PARTICLES[:1]
    for count in counts:
        tried = _particles(count)
        estimate = question.answer(tried)
        error = question.gap(question.answer(tried, twin=True), estimate) / 2
        if error <= PARTICLE_TOLERANCE and not estimate.unreliable:
            return _as_floor(estimate)
        margin = FIRST_MARGIN if count == counts[0] else 1
        if error * count / counts[-1] > margin * PARTICLE_TOLERANCE:
            break
    # No filter foresees the observations better than the exact one, so the nearest to it has the
    # highest likelihood. But a Gaussian's density is no rival for the probability of a count.
    if not any(support.discrete for support in first.symbolic.observation.support):
        gaussian, log_likelihood = _best_gaussian(question)
        if log_likelihood > question.log_likelihood(tried):
            return question.answer(gaussian)
    # A reference is not worth the most particles, but it is worth more than the fewest.
    return question.answer(_particles(counts[1])) if count == counts[0] < counts[-1] else estimate


def _grid(points: int) -> _Filter:
    return _Filter(f"grid filter with {points} points", lambda one, _: grid.run_grid(one, points))


def _particles(count: int) -> _Filter:
    how = f"particle filter with {count:,} particles"
    return _Filter(how, lambda one, seed: ParticleFilter(one, count, seed))


def _best_gaussian(question: _Question) -> tuple[_Filter, float]:
    """The plainest that no other clearly beats, and its log-likelihood.

    Inflation keeps a filter from losing a chaotic signal that has little process noise.
    """

    def unscented(inflation: float) -> _Filter:
        suffix = f" with inflation {inflation}" if inflation > 1 else ""
        return _Filter(
            f"unscented Kalman filter{suffix}",
            lambda one, seed: run_filter(one, unscented=True, inflation=inflation),
        )

    def ensemble(problem: Problem, seed: int) -> FilterResult:
        members = max(FEWEST_MEMBERS, 2 * problem.symbolic.state_size)
        return run_ensemble(problem, members, seed=seed)

    filters = [*map(unscented, INFLATIONS), _Filter("ensemble Kalman filter", ensemble)]
    found = [(one, question.log_likelihood(one)) for one in filters]
    least = max(value for _, value in found) - CLEAR_GAIN
    return next((one, value) for one, value in found if value >= least)


def _as_floor(estimate: Estimate) -> Estimate:
    """Under the true model, an exact filter's alarm about the observations is a false one."""
    return replace(estimate, unreliable="", diagnostics={**estimate.diagnostics, "floor": True})
