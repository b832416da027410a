"""The best possible estimate of a simulated scenario, which every method is measured against."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Estimate, end_to_end
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError, MachineError
from signalbench.filters.angles import wrapped
from signalbench.filters.choice import CLEAR_GAIN, Candidate, candidates, choose
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_based import answer
from signalbench.models.base import Model
from signalbench.models.problem import Problem, problem_of

# An estimate's squared distance from the posterior mean, as a share of the posterior variance,
# is the share by which its MSE is too high. Points or particles are added until it is this small.
GRID_TOLERANCE = 1e-4
PARTICLE_TOLERANCE = 2.5e-3
FLOOR_TOLERANCE = 1e-2  # beyond this it is only a reference
# What one run may cost: up to a minute for a grid, and a few seconds for particles.
POINT_PAIRS = 3e10
PARTICLE_STEPS = 4e8  # times the states
BLOCKS = 10  # of a sequence's rows, whose scatter gives a standard error
LOSS_PER_ROW = 0.01  # of a healthy particle filter's log-likelihood, to its own variance
PRECISE = (
    0.2  # a sensor that leaves the bootstrap filter less of its particles may call for guiding
)


class Floor(Method):
    """The posterior mean under the true model, or failing that the nearest affordable to it.

    Each estimate's diagnostics say whether it is a `floor`, `how` it was computed, and its `error`:
    the share by which its MSE may be too high, where that is known.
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
        search = _Search([problem_of(model, one) for one in series.sequences()], task)
        seeds = np.random.default_rng(fitted.context.seed).integers(
            2**62, size=len(search.problems)
        )
        return _together(list(map(search.best, search.problems, seeds.tolist())))


class _AllSequences(Estimator):
    """The sequences share a budget, a choice of filters and a label."""

    def _each(self, series: Series) -> list[tuple[Estimator, Series]]:
        return [(self, series)]


class _Found(NamedTuple):
    """For one sequence."""

    estimate: Estimate
    filters: tuple[Candidate, ...]
    # For each component of its `_joint` belief, the mean square distance from the posterior mean.
    distance: Array | None = None

    @property
    def share(self) -> float:
        return np.inf if self.distance is None else _share(self.distance, self.estimate)


@dataclass(frozen=True)
class _Search:
    problems: Sequence[Problem]
    task: Task

    def best(self, problem: Problem, seed: int) -> _Found:
        if (first := self._candidates[0]).kind == "exact":
            estimate = answer(first.run(problem), self.task)
            return _Found(estimate, (first,), np.zeros(_joint(estimate).mean.shape[1]))
        return self._by_grid(problem) or self._by_particles(problem, seed)

    def _by_grid(self, problem: Problem) -> _Found | None:
        """Double the points until that changes nothing."""
        grid, coarser = next(iter(self._among("grid_filter")), None), None
        with suppress(InputError):  # no grid holds this series
            while grid and grid.work(self.problems) <= POINT_PAIRS:
                finer = answer(grid.run(problem), self.task)
                if coarser and not finer.unreliable:
                    found = _Found(
                        finer, (grid,), np.mean(self._apart(coarser, finer) ** 2, axis=0)
                    )
                    if found.share <= GRID_TOLERANCE:
                        return found
                grid, coarser = grid.finer(), finer
        return None

    def _by_particles(self, problem: Problem, seed: int) -> _Found:
        """Add particles until they, with the best Gaussian filter, leave little doubt."""
        gaussian, log_likelihood = self._gaussian(problem, seed)
        best, particles = gaussian, self._particles
        while particles:
            runs = [_unchecked(particles, problem, seed + twin) for twin in (0, 1)]
            one, other = (answer(run, self.task) for run in runs)
            # No filter foresees the observations better than the exact one.
            least = log_likelihood - CLEAR_GAIN - LOSS_PER_ROW * problem.steps
            if all(run.log_likelihood > least and not run.unreliable for run in runs):
                best = self._blend(particles, one, other, gaussian)
            elif not best or (best.estimate.unreliable and runs[0].log_likelihood > least):
                best = _Found(one, (particles,))
            if best.share <= PARTICLE_TOLERANCE or (best.distance is None and self._noiseless):
                break
            particles = particles.finer()
            particles = particles if particles and self._affords(particles) else None
        if best is None:
            raise InputError(f"no filter can run {problem.symbolic.name}")
        return best

    def _gaussian(self, problem: Problem, seed: int) -> tuple[_Found | None, float]:
        """The best of the approximate filters, and the log-likelihood that particles must reach."""
        # A sequence is too short to tell near rivals apart, so the most refined come first.
        rivals = [one for one in self._candidates[::-1] if one.kind == "approximate"]
        rivals.sort(key=lambda one: one.random)
        try:
            chosen = choose([problem], seed, rivals)
            run = chosen.run(problem, seed)
            found = _Found(answer(run, self.task), (chosen,))
        except MachineError:
            raise
        except InputError:
            return None, -np.inf
        # A Gaussian's density is no rival for the probability of a count, or of a censored value.
        sensor = problem.symbolic.observation_support
        comparable = all(one.is_unlimited or not (one.discrete or one.closed) for one in sensor)
        return found, run.log_likelihood if comparable and not run.unreliable else -np.inf

    def _blend(
        self, particles: Candidate, one: Estimate, other: Estimate, gaussian: _Found | None
    ) -> _Found:
        """Two particle runs err independently, and the Gaussian filter errs by its bias. So their
        differences measure both errors, and the mean that weighs each by its precision has less."""
        apart = self._apart(one, other)
        variance = np.mean(apart**2, axis=0) / 4
        if not gaussian or gaussian.estimate.unreliable:
            return _Found(_moved(other, apart / 2), (particles,), variance)
        gap = self._apart(gaussian.estimate, other)
        products = gap * (gap - apart)
        blocks = np.array(
            [part.mean(axis=0) for part in np.array_split(products, min(BLOCKS, len(gap)))]
        )
        error = blocks.std(axis=0) / max(len(blocks) - 1, 1) ** 0.5
        bias = np.maximum(products.mean(axis=0), 0)  # squared
        weight = np.divide(variance, bias + variance, out=np.zeros_like(bias), where=variance > 0)
        distance = weight**2 * (bias + error) + (1 - weight) ** 2 * variance
        filters = (*gaussian.filters, particles) if weight.max() > 0.1 else (particles,)
        return _Found(_moved(other, apart / 2 + weight * (gap - apart / 2)), filters, distance)

    def _apart(self, one: Estimate, other: Estimate) -> Array:
        symbolic = self.problems[0].symbolic
        periods = [*symbolic.state_periods, *(symbolic.periods if one.observation else ())]
        return wrapped(_joint(one).mean - _joint(other).mean, periods)

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return candidates(self.problems[0]) or [choose(self.problems)]  # which says why not

    def _among(self, *methods: str) -> list[Candidate]:
        return [one for one in self._candidates if one.method in methods]

    @cached_property
    def _particles(self) -> Candidate | None:
        """The filter to start from."""
        if not (rivals := self._among("bootstrap", "guided_particles")):
            return None
        plain = _unchecked(rivals[0], self.problems[0], 0)
        if np.quantile(plain.ess, 0.25) > PRECISE * plain.particles:
            return rivals[0]
        return choose(self.problems[:1], among=rivals)

    def _affords(self, particles: Candidate) -> bool:
        states = max(self.problems[0].symbolic.state_size, 4)
        return particles.work(self.problems) * states <= PARTICLE_STEPS

    @cached_property
    def _noiseless(self) -> bool:
        """Whether nothing would part the copies that resampling makes, however many there are."""
        first = self.problems[0]
        noise = first.symbolic.fixed_covariance("transition", first.parameters)
        return noise is not None and not noise.any()


def _unchecked(particles: Candidate, problem: Problem, seed: int) -> ParticleFilter:
    """The floor makes its own second run."""
    run = particles.run(problem, seed)
    assert isinstance(run, ParticleFilter)
    return replace(run, checked=False)


def _joint(estimate: Estimate) -> Belief:
    """The state's means and variances, and beside them those of any observation."""
    beliefs = [one for one in (estimate.state, estimate.observation) if one]
    parts = ([getattr(one, name) for one in beliefs] for name in ("mean", "variance"))
    return Belief(*map(np.hstack, parts))  # type: ignore[arg-type]


def _moved(estimate: Estimate, shift: Array) -> Estimate:
    """With a `shift` of its `_joint` mean."""
    assert estimate.state
    own, rest = np.hsplit(shift, [estimate.state.mean.shape[1]])
    state, seen = replace(estimate.state, mean=estimate.state.mean + own), estimate.observation
    return Estimate(state, seen and replace(seen, mean=seen.mean + rest))


def _share(distance: Array, estimate: Estimate) -> float:
    """Of the posterior variance, in the component for which it is largest."""
    joint = _joint(estimate)
    assert joint.variance is not None
    rounding = np.mean((1e-9 * joint.mean) ** 2, axis=0) + np.finfo(float).tiny
    shares = distance / (joint.variance.mean(axis=0) + rounding)
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max())


def _together(found: Sequence[_Found]) -> Estimate:
    """Only means are scored, so the quantiles are left behind."""

    def plain(belief: Belief | None) -> Belief | None:
        return belief and Belief(belief.mean, belief.variance)

    estimates = [one.estimate for one in found]
    whole = end_to_end(
        [Estimate(plain(e.state), plain(e.observation), e.unreliable) for e in estimates]
    )
    distances = [one.distance for one in found if one.distance is not None]
    if len(distances) < len(found):
        return replace(whole, diagnostics={"floor": False, "how": _how(found)})
    rows = [len(_joint(one).mean) for one in estimates]
    error = _share(np.average(distances, axis=0, weights=rows), whole)
    diagnostics = {"floor": error <= FLOOR_TOLERANCE, "how": _how(found), "error": min(error, 1.0)}
    # Under the true model, an exact filter's alarm about the observations is a false one.
    return replace(whole, unreliable="", diagnostics=diagnostics)


def _how(found: Sequence[_Found]) -> str:
    """Each kind of filter that was used, at its finest, the most used first."""
    used = [candidate for one in found for candidate in one.filters]
    finest = {one.method: one for one in sorted(used, key=lambda one: [*one.settings.values()])}
    return " and ".join(
        finest[method].how for method, _ in Counter(one.method for one in used).most_common()
    )
