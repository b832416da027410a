"""The causal particle filters, with their predictions and their smoother."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction, levels_for
from signalbench.errors import InputError
from signalbench.filters.particles import diagnostics
from signalbench.filters.particles.kernel import Filter, library
from signalbench.filters.particles.likelihood import (
    LogLikelihood,
    check_proposal,
    check_settings,
    refuse_impossible,
)
from signalbench.filters.particles.paths import PathSummary
from signalbench.filters.particles.regimes import Regimes
from signalbench.filters.pooling import Mixture
from signalbench.filters.result import FilterResult, carries_covariance
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

Causal = Literal["bootstrap", "guided"]

PATHS, MOST_PATHS = 1000, 100_000
INDEPENDENT_RUNS = 32  # behind whole paths that can only follow their ancestors


class _Alone:
    """A `Mixture` of one belief, which needs no arithmetic."""

    def add(self, part: Belief) -> None:
        self._part = part

    def moments(self) -> Belief:
        return self._part


@dataclass(repr=False, eq=False)
class ParticleFilter(FilterResult):
    """A filter with its seed. Each pass runs it afresh, and so sees the same particles.

    Given `draws` of the parameter vector, it runs once for each and averages its answers.
    """

    problem: Problem
    particles: int
    seed: int
    resample_below: float = 0.5
    draws: Array | None = None
    proposal: Causal = "bootstrap"
    checked: bool = True  # against a second run, where few particles count or they mix slowly
    # For each draw, from the first pass that was watched.
    _records: list[diagnostics.Records] = field(default_factory=list, init=False)
    _log_likelihoods: list[float] = field(default_factory=list, init=False)
    _last_clouds: list[tuple[Array, Array]] = field(default_factory=list, init=False)

    name = "particle filter"

    def __post_init__(self) -> None:
        check_settings(self.problem, self.particles, self.seed, self.resample_below)
        check_causal(self.problem, self.proposal)
        self._regimes = Regimes(self.problem.symbolic)
        self.regimes = self._regimes.values

    @property
    def mean(self) -> Array:
        return self._moments.mean

    @property
    def variance(self) -> Array:
        assert self._moments.variance is not None
        return self._moments.variance

    @property
    def ess(self) -> Array:
        """(steps,): the effective sample size after each row's weighting."""
        return self._average("ess")

    @property
    def log_densities(self) -> Array:  # type: ignore[override]
        return self._average("log_density")

    @property
    def log_likelihood(self) -> LogLikelihood:
        """The logarithm of an unbiased estimate of p(y_1, ..., y_T), with every constant."""
        self._watched()
        return LogLikelihood(
            float(np.mean(self._log_likelihoods)), lambda number: self._again(number).log_likelihood
        )

    @property
    def undefined(self) -> str:
        """Where the model had no value for some particles, or nothing."""
        return diagnostics.undefined_states(self._first_problem, self._watched())

    def last(self, count: int, seed: int = 0) -> Array:
        """(count, states): draws of the last row's state."""
        self._watched()
        random, each = np.random.default_rng(seed), -(-count // len(self._vectors))
        drawn = [
            random.choice(x.T, each, p=weights / weights.sum()) for x, weights in self._last_clouds
        ]
        return random.permutation(np.concatenate(drawn))[:count]

    def smooth(self, paths: int = PATHS) -> Belief:
        """Each row's state given all rows, from so many `paths` drawn by backward sampling."""
        return self._flagged(self._smooth(paths))

    def _filter(self) -> Belief:
        shape = self.problem.steps, self.problem.symbolic.state_size
        wanted = self.draws is None and carries_covariance(*shape)
        covariances = np.empty((*shape, shape[1])) if wanted else None
        state = self._mixture(self.problem.symbolic.transition.periods)
        self._each(lambda kernel: state.add(kernel.filter(levels_for(*shape), covariances)))
        return replace(state.moments(), covariance=covariances)

    @cached_property
    def _moments(self) -> Belief:
        """The mean and variance alone, which cost little more than the likelihood."""
        if "_filtered" in vars(self):
            return self._filtered
        state = self._mixture(self.problem.symbolic.transition.periods)
        self._each(lambda kernel: state.add(kernel.filter(levels=())), watch=False)
        return state.moments()

    def _predict(self, horizons: Sequence[int]) -> Iterator[Prediction]:
        symbolic = self.problem.symbolic
        check_predictable(symbolic)
        periods = symbolic.transition.periods, symbolic.observation.periods
        mixtures = [tuple(map(self._mixture, periods)) for _ in horizons]

        def add(kernel: Filter) -> None:
            for pair, parts in zip(mixtures, kernel.predict(horizons), strict=True):
                for mixture, part in zip(pair, parts, strict=True):
                    mixture.add(part)

        self._each(add)
        for pair in mixtures:
            beliefs = [mixture.moments() for mixture in pair]
            reason = diagnostics.undefined_predictions(self._first_problem, *beliefs)
            yield Prediction(*(replace(belief, unreliable=reason) for belief in beliefs))

    def _smooth(self, paths: int = PATHS) -> Belief:
        check_count("paths", paths, 1, MOST_PATHS)
        belief, lineages = self._from_paths(paths)
        sizes = np.fmin(lineages, self.ess)
        if belief.unreliable or not (
            self.checked and paths >= PATHS and diagnostics.few_count(sizes)
        ):
            return belief
        other = self._larger._from_paths(paths)[0]
        return replace(belief, unreliable=diagnostics.imprecise(self.problem, belief, other))

    def _from_paths(self, paths: int) -> tuple[Belief, Array]:
        """With the effective number of distinct paths at each row, where that is low."""
        symbolic, steps = self.problem.symbolic, self.problem.steps
        each = -(-paths // len(self._vectors))
        total = each * len(self._vectors)
        pooled = PathSummary(steps, symbolic.state_size, total, symbolic.state_periods)
        lineages, alone = np.zeros(steps), []

        def add(kernel: Filter) -> None:
            if self.draws is None:  # a lone filter's paths need no pooling, and C is quicker
                alone.append(kernel.smooth(each))
            else:
                pooled.add(kernel.paths(each))
            lineages[:] += kernel.lineages

        self._each(add, weights=False)
        belief = alone[0] if alone else pooled.belief()
        return replace(belief, unreliable=diagnostics.paths_merged(lineages, total)), lineages

    def _diagnose(self) -> str:
        symbolic, records = self.problem.symbolic, self._watched()
        if reason := diagnostics.diagnose(self._first_problem, records, self.resample_below):
            return reason
        if slow := diagnostics.mixes_slowly(symbolic, records):
            reasons = [diagnostics.few_values(*cloud) for cloud in self._last_clouds]
            if all(reasons):
                return reasons[0]
        if not (self.checked and (slow or diagnostics.few_count(self.ess * len(records)))):
            return ""
        other = self._larger
        pair = self._moments, other._moments
        shortfall = float(np.mean(other._log_likelihoods) - np.mean(self._log_likelihoods))
        if slow and (
            reason := diagnostics.disagreement(*pair, symbolic.state_periods)
            or diagnostics.likelihood_short(shortfall, self.problem.steps)
        ):
            return reason
        return diagnostics.imprecise(self.problem, *pair)

    @cached_property
    def _larger(self) -> "ParticleFilter":
        """A second run to check it by."""
        return replace(self._again(), particles=min(2 * self.particles, limits.PARTICLES))

    def _paths(self, count: int, seed: int) -> Array:
        """Where ancestors are all that paths can follow, one filter's paths merge. So then they
        come from many filters."""
        symbolic, steps = self.problem.symbolic, self.problem.steps
        free = symbolic.transition.has_density and not diagnostics.mixes_slowly(
            symbolic, self._watched()
        )
        runs = 1 if free else -(-min(count, INDEPENDENT_RUNS) // len(self._vectors))
        each, groups = -(-count // (runs * len(self._vectors))), []

        def add(kernel: Filter) -> None:
            groups.append(np.empty((each, steps, kernel.states)))
            for rows, x in kernel.paths(each, whole=True):
                groups[-1][:, rows] = x.transpose(2, 0, 1)

        random = np.random.default_rng([self.seed, seed])
        for _ in range(runs):
            replace(self, seed=int(random.integers(2**62)))._each(add, watch=False, weights=False)
        return np.concatenate(groups)[random.permutation(each * len(groups))[:count]]

    def _again(self, number: int = 1) -> "ParticleFilter":
        """The same with other seeds."""
        return replace(self, seed=self.seed + number * len(self._vectors))

    def _probabilities(self, smoothed: bool) -> Array:
        steps, draws = self.problem.steps, len(self._vectors)
        total = np.zeros((steps, self._regimes.count))

        def add_filtered(kernel: Filter) -> None:
            for t in range(steps):
                kernel.advance(t + 1)
                total[t] += self._regimes.probabilities(kernel.cloud(), kernel.weights())

        def add_smoothed(kernel: Filter) -> None:
            for rows, paths in kernel.paths(-(-PATHS // draws)):
                total[rows] += [self._regimes.probabilities(x) for x in paths]

        self._each(add_smoothed if smoothed else add_filtered)
        return total / draws

    def _mixture(self, periods: Sequence[float]) -> "Mixture | _Alone":
        return _Alone() if self.draws is None else Mixture(periods)

    @property
    def _first_problem(self) -> Problem:
        return replace(self.problem, parameters=self._vectors[0])

    @property
    def _vectors(self) -> Array:
        return self.problem.parameters[None] if self.draws is None else self.draws

    def _watched(self) -> list[diagnostics.Records]:
        if not self._records:
            self._each(lambda kernel: kernel.advance(self.problem.steps), weights=False)
        return self._records

    def _average(self, name: str) -> Array:
        return np.mean([records[name] for records in self._watched()], axis=0)

    def _each(
        self, use: Callable[[Filter], object], watch: bool = True, weights: bool = True
    ) -> None:
        """Start a filter for each draw, and `use` it to the end of the series."""
        build = library(self.problem.symbolic, self.proposal)
        kernel = Filter(self.problem, int(self.particles), self.resample_below, build=build)
        if weights:
            kernel.keep_weights()
        records = kernel.watch() if watch and not self._records else None
        kept, log_likelihoods, clouds = [], [], []
        for number, vector in enumerate(self._vectors):
            kernel.start(vector, self.seed + number)
            use(kernel)
            if kernel.log_likelihood_so_far() == -np.inf:
                refuse_impossible(replace(self.problem, parameters=vector))
            if records is not None:
                kept.append(records.copy())
                clouds.append((kernel.cloud().copy(), kernel.weights()))
            log_likelihoods.append(kernel.log_likelihood_so_far())
        self._log_likelihoods = log_likelihoods
        if kept:  # only now, so that an interrupted pass leaves nothing behind
            self._records, self._last_clouds = kept, clouds


def check_causal(problem: Problem, proposal: Causal) -> None:
    """It compiles the filter too, so that a model that cannot be is refused now."""
    if proposal == "twisted":
        raise InputError(
            "the twisted proposal looks at later rows, so it gives no filtered estimate; use it "
            'in sb.log_likelihood, or proposal="guided" here'
        )
    check_proposal(problem.symbolic, proposal)
    library(problem.symbolic, proposal)


def check_predictable(symbolic: SymbolicModel) -> None:
    if not symbolic.observation.can_draw:
        name = symbolic.observation.name
        raise InputError(f"{name} has no `sample` method, which predictions need")


def particle_filter(
    model: Model,
    y: ArrayLike,
    particles: int = 1024,
    seed: int = 0,
    *,
    proposal: Causal = "bootstrap",
    resample_below: float = 0.5,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
    start_time: Any = None,
) -> ParticleFilter:
    """A particle filter, for any observation that has a density. Results are found at first use.

    Args:
        model: The model, with its parameters.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value.
        particles: How many to carry.
        seed: Decides every random number.
        proposal: "bootstrap" moves the particles by the model alone. "guided" steers them towards
            each row's observation, and needs far fewer where the sensor is precise.
        resample_below: The share of the particles to which the effective sample size may fall
            before they are resampled: 0 for never, 1 for at every row.
        inputs: (steps, count), for a model that takes inputs.
        times: Each row's time, for a model that uses `step.dt`.
        start_time: The time of x_0; left out, the first step is as long as the second.

    >>> import signalbench as sb
    >>> run = sb.particle_filter(sb.NoisyAR1(initial_variance=0), [1.0, 2.0], 100_000)
    >>> run.mean.round(1).tolist(), run.unreliable
    ([[0.5], [1.4]], '')
    """
    problem = prepare(model, y, inputs, times, start_time)
    return ParticleFilter(problem, particles, seed, resample_below, proposal=proposal)
