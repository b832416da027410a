"""Particle filters: the bootstrap filter, its smoother, and estimates of the likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Literal, get_args

import numpy as np
import sympy
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Prediction
from signalbench.core.tasks import check_horizon
from signalbench.errors import InputError, unknown
from signalbench.filters.particles.kernel import Filter
from signalbench.filters.pooling import Mixture, PathSummary
from signalbench.models.base import Model
from signalbench.models.distributions import LogNormal, Normal
from signalbench.models.formulas import to_python
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

Proposal = Literal["bootstrap", "twisted"]

PATHS, MOST_PATHS = 1000, 100_000


@dataclass(frozen=True)
class ParticleFilter:
    """A bootstrap filter with its seed. Each pass runs it afresh, and so sees the same particles.

    Given `draws` of the parameter vector, it runs once for each and averages its answers.
    """

    problem: Problem
    particles: int
    seed: int
    resample_below: float = 0.5
    draws: Array | None = None

    def __post_init__(self) -> None:
        check_count("particles", self.particles, 1, limits.PARTICLES)
        check_count("seed", self.seed, 0)
        if not (isinstance(self.resample_below, Real) and 0 <= self.resample_below <= 1):
            raise InputError(
                f"resample_below is a share of the particles, from 0 (never resample) to 1 (at "
                f"every step), not {self.resample_below!r}"
            )
        if reason := objection(self.problem.symbolic, self.problem.parameters):
            raise InputError(reason)

    def kernel(self, twisted: bool = False) -> Filter:
        return Filter(self.problem, int(self.particles), self.resample_below, twisted)

    def filtered(self) -> Belief:
        state = Mixture()
        return state.moments(self._each(lambda kernel: state.add(kernel.filter())))

    def predict(self, horizon: int) -> Prediction:
        check_horizon(horizon)
        state, observation = Mixture(), Mixture()

        def add(kernel: Filter) -> None:
            states, observations = kernel.predict(int(horizon))
            state.add(states)
            observation.add(observations)

        fault = self._each(add) or _undefined(state.moments(), observation.moments())
        return Prediction(state.moments(fault), observation.moments(fault))

    def smooth(self, paths: int = PATHS) -> Belief:
        check_count("paths", paths, 1, MOST_PATHS)
        each = -(-paths // len(self._vectors))
        shape = self.problem.steps, len(self.problem.symbolic.state)
        summary = PathSummary(*shape, each * len(self._vectors))
        fault = self._each(lambda kernel: summary.add(kernel.paths(each)))
        smoothed = summary.moments()
        return replace(smoothed, unreliable=fault or smoothed.unreliable)

    @property
    def _vectors(self) -> Array:
        return self.problem.parameters[None] if self.draws is None else self.draws

    def _each(self, use: Callable[[Filter], None]) -> str:
        """Start a filter for each draw, and `use` it. Returns where their weights collapsed."""
        kernel = self.kernel()
        health, total = kernel.watch(), np.zeros((self.problem.steps, 2))
        for number, vector in enumerate(self._vectors):
            kernel.start(vector, self.seed + number)
            use(kernel)
            total += health
        return collapse(total / len(self._vectors), self.resample_below)


@dataclass(frozen=True, repr=False)
class ParticleRun:
    """The belief about each row's state. Arrays are (steps, states), and the band is 95%."""

    source: ParticleFilter
    mean: Array
    variance: Array
    lower: Array
    upper: Array
    ess: Array  # (steps,): the effective sample size after each row's weighting
    log_likelihood: float  # of every row, with every constant
    unreliable: str  # where the weights collapsed, if they did

    def predict(self, horizon: int = 1) -> Prediction:
        """Each row's state and observation, given the rows up to `horizon` before it."""
        return self.source.predict(horizon)

    def smooth(self, paths: int = PATHS) -> Belief:
        """Each row's state given all rows, from trajectories drawn by backward sampling."""
        return self.source.smooth(paths)


def particle_filter(
    model: Model,
    y: ArrayLike,
    particles: int = 1024,
    seed: int = 0,
    *,
    resample_below: float = 0.5,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
) -> ParticleRun:
    """The bootstrap filter (Gordon, Salmond and Smith 1993). `y` is (steps,) or (steps, dim).

    It resamples whenever the effective sample size falls below `resample_below` times the
    particles. NaN is a missing value.
    """
    source = ParticleFilter(prepare(model, y, inputs, times), particles, seed, resample_below)
    kernel = source.kernel()
    health = kernel.watch()
    kernel.start(source.problem.parameters, seed)
    mean, variance, lower, upper = kernel.filter()
    likelihood, fault = kernel.log_likelihood_so_far(), collapse(health, resample_below)
    return ParticleRun(source, mean, variance, lower, upper, health[:, 0], likelihood, fault)


def log_likelihood(
    model: Model,
    y: ArrayLike,
    particles: int = 1024,
    seed: int = 0,
    *,
    proposal: Proposal = "bootstrap",
    resample_below: float = 0.5,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
) -> float:
    """The logarithm of an unbiased estimate of p(y_1, ..., y_T), with every constant."""
    problem = prepare(model, y, inputs, times)
    check_proposal(problem.symbolic, proposal)
    kernel = ParticleFilter(problem, particles, seed, resample_below).kernel(proposal == "twisted")
    return kernel.log_likelihood(problem.parameters, seed)


def collapse(health: Array, resample_below: float) -> str:
    """The first row, if any, at which the weights fell onto one particle.

    Long healthy runs dip to an ESS of 2 to 4, but there the runners-up still have some weight.
    """
    ess, alive = health.T
    rows = np.flatnonzero((ess < 1.05) | ((ess < 3) & (alive <= 10)))
    if not len(rows):
        return ""
    first, later = rows[0], len(rows) - 1
    others = f", and at {later:,} later {'row' if later == 1 else 'rows'}" if later else ""
    if not ess[first]:
        return f"no particle could explain row {first + 1}{others}; check the model and that value"
    remedy = "look for an outlier there, or use more particles"
    if not resample_below:
        remedy = "without resampling they always do in time, which the bootstrap filter prevents"
    return (
        f"the weights collapsed at row {first + 1} (effective sample size {ess[first]:.1f})"
        f"{others}; {remedy}"
    )


def _undefined(*predictions: Belief) -> str:
    rows = np.flatnonzero(np.isnan(np.hstack([part.mean for part in predictions])).any(axis=1))
    if not len(rows):
        return ""
    return (
        f"the model has no value for some particles at row {rows[0] + 1}, as when a variance "
        "turns negative; keep it in range, with sympy.Max for instance"
    )


def objection(symbolic: SymbolicModel, parameters: Array) -> str:
    """Why particles cannot be weighted under this model. Unknown parameters are NaN."""
    noise = _noise_covariance(symbolic, parameters)
    if noise is None or np.isnan(noise).any():
        return ""
    scale = np.sqrt(noise.diagonal())
    if scale.all() and np.linalg.eigvalsh(noise / np.outer(scale, scale))[0] > 1e-12:
        return ""
    return (
        f"{symbolic.name} observes without noise in some direction, so no particle can match an "
        "observation; use a variance above zero, or a Kalman filter"
    )


def check_proposal(symbolic: SymbolicModel, proposal: object) -> None:
    if proposal not in get_args(Proposal):
        raise unknown("proposal", proposal, get_args(Proposal))
    if proposal == "twisted" and not symbolic.linear_dynamics:
        raise InputError(
            f"the twisted proposal needs linear-Gaussian dynamics, which {symbolic.name} lacks; "
            "use the bootstrap proposal"
        )


def _noise_covariance(symbolic: SymbolicModel, parameters: Array) -> Array | None:
    """That of a Gaussian or log-normal observation, where the parameters alone decide it."""
    if evaluate := _noise_formula(symbolic):
        return np.array(evaluate(parameters.tolist()), float).reshape(symbolic.observation.size, -1)
    return None


@cache
def _noise_formula(symbolic: SymbolicModel) -> Callable[[list[float]], list[float]] | None:
    distribution = symbolic.observation
    if not isinstance(distribution, Normal | LogNormal):
        return None
    noise = (
        distribution.covariance
        if isinstance(distribution, Normal)
        else sympy.diag(*distribution.variance_of_log)
    )
    return (
        to_python([symbolic.parameters], noise)
        if noise.free_symbols <= set(symbolic.parameters)
        else None
    )
