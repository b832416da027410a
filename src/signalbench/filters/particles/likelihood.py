"""Unbiased estimates of the likelihood, and the pilot runs that choose the filter behind them."""

from __future__ import annotations

import copy
import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.backends.diagnosis import why_impossible
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.errors import InputError, unknown
from signalbench.filters.particles.guides import (
    LaplaceGuide,
    guide_for,
    why_no_twist,
    why_not_guided,
)
from signalbench.filters.particles.kernel import (
    PADDING,
    Filter,
    Guide,
    library,
    padded,
    twisted_library,
)
from signalbench.filters.particles.paths import PathSummary
from signalbench.models.base import Model
from signalbench.models.problem import Problem, check_count, prepare
from signalbench.models.tracing import SymbolicModel

Proposal = Literal["bootstrap", "guided", "twisted"]

PILOT_RUNS = 24
FIRST_RUNS, PLAIN_VARIANCE = 4, 100.0  # so few runs are enough to show so large a variance
ROUGH_PARTICLES = 256  # of the bootstrap filter, before any pilot run
PILOT_PARTICLES = {"twisted": 128, "bootstrap": 1024}
FEWEST_PARTICLES, MOST_PARTICLES = PADDING, 100_000
HOPELESS_VARIANCE = 9.0
# The cost of controlled SMC in bootstrap particles: for each of its own, and for its refits.
TWISTED_COST, REFIT_COST = 5, 150
# The twist's fixed cost makes more particles worth while, and it is noisier away from its anchor.
TWISTED_VARIANCE_SHARE = 0.4
REPEATS, LARGEST_ERROR = 8, 3.0  # runs behind an estimate's error; and the error that is flagged


class LogLikelihood(float):
    """The logarithm of an unbiased estimate. Asking for its error runs the filter again.

    `repeat` gives another estimate for each number, and `check` one that misses no mode.
    """

    _repeat: Callable[[int], float]
    _check: Callable[[int], float] | None

    def __new__(
        cls,
        value: float,
        repeat: Callable[[int], float],
        check: Callable[[int], float] | None = None,
    ) -> LogLikelihood:
        self = super().__new__(cls, value)
        self._repeat, self._check = repeat, check
        return self

    @cached_property
    def error(self) -> float:
        """Its root mean square error, with the bias: the logarithm is low by half its variance."""
        estimates = np.array([self, *map(self._repeat, range(1, REPEATS))])
        if not np.isfinite(estimates).all():
            return math.inf
        variance = estimates.var(ddof=1)
        bias = variance / 2
        if self._check:
            # An unbiased estimate is e^k too high with a chance of at most e^-k.
            others = np.maximum(list(map(self._check, range(REPEATS))), -1e100)
            bias = max(bias, others.mean() - 2 * others.std() / REPEATS**0.5 - estimates.mean())
        return math.hypot(math.sqrt(variance), bias)

    @property
    def unreliable(self) -> str:
        """Why not to trust it, or nothing."""
        if self.error <= LARGEST_ERROR:
            return ""
        return (
            f"the log-likelihood may be too low by about {self.error:.3g}; use more particles or "
            "another proposal"
        )

    def __repr__(self) -> str:
        return f"{self} (unreliable: {self.unreliable})" if self.unreliable else str(self)

    def __str__(self) -> str:
        return float.__repr__(self)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)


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
    start_time: Any = None,
) -> LogLikelihood:
    """The logarithm of an unbiased estimate of p(y_1, ..., y_T), with every constant.

    It is a float that also has a Monte Carlo `error`, and any reason why it is `unreliable`.

    Args:
        model: The model, with its parameters.
        y: The observations, (steps,) or (steps, dim). NaN is a missing value.
        particles: How many to carry.
        seed: Decides every random number.
        proposal: "guided" steers the particles with each row, and "twisted" with later rows too.
        resample_below: The share of the particles to which the effective sample size may fall.
        inputs: (steps, count), for a model that takes inputs.
        times: Each row's time, for a model that uses `step.dt`.
        start_time: The time of x_0; left out, the first step is as long as the second.

    >>> import signalbench as sb
    >>> round(sb.log_likelihood(sb.NoisyAR1(initial_variance=0), [1.0], 100_000), 1)
    -1.5
    """
    problem = prepare(model, y, inputs, times, start_time)
    check_proposal(problem.symbolic, proposal)
    check_settings(problem, particles, seed, resample_below)
    # The guide has a seed of its own: the estimate is unbiased only if the two are independent.
    guide_seed = int(np.random.default_rng([seed, 3]).integers(2**63))
    guide = guide_for(problem, problem.parameters, guide_seed) if proposal == "twisted" else None
    build = _library(problem.symbolic, proposal)

    def estimate(
        number: int, particles: int = int(particles), guide: Guide | None = guide
    ) -> float:
        kernel = Filter(problem, particles, resample_below, guide, build=build)
        return kernel.log_likelihood(problem.parameters, seed + number)

    if (value := estimate(0)) == -math.inf:
        refuse_impossible(problem)
    bootstrap = partial(estimate, particles=PILOT_PARTICLES["bootstrap"], guide=None)
    return LogLikelihood(value, estimate, bootstrap if guide else None)


class ParticleLikelihood:
    """The likelihood of independent sequences, as a function of the parameter vector and a seed.

    The parameters may have a row for each sequence.
    Threads may call it at once. As made it is rough, and fit only to find a mode; `tuned` makes it
    precise there, and chooses whichever of `particles` and `proposal` were left out. Another
    thread can abandon its work by setting `stop`.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        particles: int | None = None,
        proposal: Proposal | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.problems, self.symbolic = problems, problems[0].symbolic
        if proposal is not None:
            check_proposal(self.symbolic, proposal)
        check_settings(problems[0], 1 if particles is None else particles)
        self._given_particles, self._given_proposal = particles, proposal
        self._stop, self._local = stop, threading.local()
        self._can_twist = proposal == "twisted" or (proposal is None and _can_twist(self.symbolic))
        self._guides: Sequence[Guide] | None = None
        if self._can_twist and self.symbolic.linear_dynamics:
            self._guides = [LaplaceGuide()] * len(problems)
            self.particles = int(particles or (1 if self.exact else FEWEST_PARTICLES))
        else:
            least = ROUGH_PARTICLES if self._can_twist else 1
            self.particles = max(int(particles or ROUGH_PARTICLES), least)
        self._kernels()  # compiled here, once, rather than by every thread

    @property
    def proposal(self) -> Proposal:
        if self._given_proposal == "guided":
            return "guided"
        return "twisted" if self._guides else "bootstrap"

    @property
    def exact(self) -> bool:
        return self.proposal == "twisted" and self.symbolic.linear_gaussian

    def __call__(self, parameters: Array, seed: int) -> float:
        pairs = enumerate(zip(self._kernels(), self._each(parameters), strict=True))
        return sum(kernel.log_likelihood(own, seed + i) for i, (kernel, own) in pairs)

    def laplace(self, parameters: Array) -> float:
        """For linear dynamics: Laplace's approximation, which is smooth and has no randomness."""
        if not hasattr(self._local, "modes"):
            guide = LaplaceGuide(tolerance=1e-8)
            self._local.modes = [
                Filter(one, 1, guide=guide, stop=self._stop) for one in self.problems
            ]
        pairs = zip(self._local.modes, self._each(parameters), strict=True)
        return sum(kernel.fit_guide(own) for kernel, own in pairs)

    def __getstate__(self) -> dict[str, Any]:
        """Without what belongs to this process."""
        return vars(self) | {"_stop": None, "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def tuned(
        self, parameters: Array, random: np.random.Generator, variance: float = 1.0
    ) -> ParticleLikelihood:
        """The cheapest filter whose log-likelihood has about that `variance` at the parameters.

        Sampling is cheapest at a variance near 1 (Doucet, Pitt, Deligiannidis and Kohn 2015).
        """
        if self.exact:
            return self
        chosen = self._with(None, self.particles)
        if self._can_twist:
            guides = [
                guide_for(problem, own, int(random.integers(2**63)), self._stop)
                for problem, own in zip(self.problems, self._each(parameters), strict=True)
            ]
            twisted = self._with(guides, self.particles)
            if self._given_proposal or twisted._pays(parameters, random, variance):
                chosen, variance = twisted, variance * TWISTED_VARIANCE_SHARE
        particles = self._given_particles or chosen._enough_particles(parameters, random, variance)
        return chosen._with(chosen._guides, int(particles))

    def smooth(self, vectors: Array, seeds: Sequence[int], paths: int) -> Belief:
        """The states of all sequences end to end, from some `paths` through each of the filters
        that were run with these parameter vectors and seeds."""
        if self.exact:
            # Particles are then independent paths. Their seeds did not decide acceptance, so a
            # seed that a chain held for several draws need not give the same paths again.
            source, seeds = self._with(self._guides, paths), [s + i for i, s in enumerate(seeds)]
        else:
            source = self
        beliefs = []
        for i, kernel in enumerate(source._kernels()):
            shape, periods = (kernel.problem.steps, kernel.states), self.symbolic.transition.periods
            summary = PathSummary(*shape, len(seeds) * paths, periods)
            for vector, seed in zip(vectors, seeds, strict=True):
                kernel.start(self._each(vector)[i], seed + i)
                summary.add(kernel.paths(paths))
            beliefs.append(summary.belief().arrays())
        joined: dict[str, Any] = {k: np.concatenate([b[k] for b in beliefs]) for k in beliefs[0]}
        return Belief(**joined)

    def _each(self, parameters: Array) -> Array:
        return np.broadcast_to(parameters, (len(self.problems), parameters.shape[-1]))

    def _kernels(self) -> list[Filter]:
        """This thread's own."""
        if not hasattr(self._local, "kernels"):
            guides: Sequence[Guide | None] = self._guides or [None for _ in self.problems]
            # A twisted build runs the bootstrap filter too, which spares compiling another.
            kind = "twisted" if self._can_twist else self.proposal
            self._local.kernels = [
                Filter(
                    problem,
                    self.particles,
                    0.5,
                    guide,
                    self._stop,
                    _library(problem.symbolic, kind),
                )
                for problem, guide in zip(self.problems, guides, strict=True)
            ]
        return self._local.kernels

    def _with(self, guides: Sequence[Guide] | None, particles: int) -> ParticleLikelihood:
        other = copy.copy(self)
        other._guides, other.particles, other._stop = guides, particles, self._stop
        return other

    def _pilot(self, particles: int, parameters: Array, random: np.random.Generator) -> Array:
        likelihood, estimates = self._with(self._guides, particles), []
        for seed in random.integers(2**62, size=PILOT_RUNS).tolist():
            estimates.append(max(likelihood(parameters, seed), -1e100))
            if len(estimates) == FIRST_RUNS and np.var(estimates) > PLAIN_VARIANCE:
                break
        return np.array(estimates)

    def _pays(self, parameters: Array, random: np.random.Generator, variance: float) -> bool:
        """Whether this twisted filter is the cheaper, and has not missed a mode of the states.

        A missed mode does not show in the variance. It makes the estimates too low.
        """
        twisted, bootstrap = (
            one._pilot(PILOT_PARTICLES[one.proposal], parameters, random)
            for one in (self, self._with(None, 1))
        )
        error = math.sqrt(twisted.var() / len(twisted) + bootstrap.var() / len(bootstrap))
        shortfall = bootstrap.mean() - twisted.mean()
        if shortfall > 3 * error + twisted.var() / 2:
            return False
        if shortfall < -3 * error - 2:  # the bootstrap filter is too noisy for its variance to tell
            return True
        twisted_cost = TWISTED_COST * PILOT_PARTICLES["twisted"] * twisted.var() / variance
        if not self.symbolic.linear_dynamics:
            twisted_cost += REFIT_COST
        return bool(twisted_cost < PILOT_PARTICLES["bootstrap"] * bootstrap.var() / variance)

    def _enough_particles(self, parameters: Array, random: np.random.Generator, aim: float) -> int:
        particles = FEWEST_PARTICLES
        while True:
            estimates = self._pilot(particles, parameters, random)
            variance = estimates.var(ddof=1) if estimates.min() > -1e100 else math.inf
            if variance <= 1.5 * aim:
                return particles
            if particles == MOST_PARTICLES:
                break
            particles = padded(math.ceil(particles * min(variance / aim, 8)))
            if particles > 0.6 * MOST_PARTICLES:
                particles = MOST_PARTICLES
        if variance > HOPELESS_VARIANCE:
            raise InputError(
                f"even with {particles:,} particles the log-likelihood estimate has a standard "
                f"deviation of {math.sqrt(variance):.3g}, too noisy to learn from. Look for "
                "outliers, shorten the series, or set the number of particles yourself"
            )
        return particles


def _library(symbolic: SymbolicModel, proposal: Proposal) -> ctypes.CDLL:
    return twisted_library(symbolic) if proposal == "twisted" else library(symbolic, proposal)


def _can_twist(symbolic: SymbolicModel) -> bool:
    """Whether the dynamics allow a twist, and the formulas that it needs can be printed."""
    with suppress(InputError):
        return not why_no_twist(symbolic) and bool(twisted_library(symbolic))
    return False


def refuse_impossible(problem: Problem) -> None:
    """For when no particle explains a row: raise the cause, if it lies in the model."""
    if cause := why_impossible(problem):
        raise InputError(cause)


def check_proposal(symbolic: SymbolicModel, proposal: object) -> None:
    if proposal not in get_args(Proposal):
        raise unknown("proposal", proposal, get_args(Proposal))
    if reason := proposal_objection(symbolic, proposal):
        raise InputError(f"{reason}; use the bootstrap proposal")


def proposal_objection(symbolic: SymbolicModel, proposal: object) -> str:
    if proposal == "guided":
        return why_not_guided(symbolic)
    return why_no_twist(symbolic) if proposal == "twisted" else ""


def check_settings(
    problem: Problem, particles: int, seed: int = 0, resample_below: float = 0.5
) -> None:
    check_count("particles", particles, 1, limits.PARTICLES)
    check_count("seed", seed, 0)
    if not (isinstance(resample_below, Real) and 0 <= resample_below <= 1):
        raise InputError(
            f"resample_below is a share of the particles, from 0 (never resample) to 1 (at "
            f"every step), not {resample_below!r}"
        )
    if reason := objection(problem.symbolic, problem.parameters):
        raise InputError(reason)


def objection(symbolic: SymbolicModel, parameters: Array) -> str:
    """Why particles cannot be weighted under this model. Unknown parameters are NaN."""
    if not _observes_without_noise(symbolic, parameters):
        lack = symbolic.lacks("observation", "density")
        return lack and f"{lack}; particles are weighted by it, so return a distribution with one"
    return (
        f"{symbolic.name} observes without noise in some direction, so no particle can match an "
        "observation; use a variance above zero, or a Kalman filter"
    )


def _observes_without_noise(symbolic: SymbolicModel, parameters: Array) -> bool:
    """Whether the parameters alone give a Gaussian observation a singular covariance."""
    gaussian = symbolic.linear_gaussian or symbolic.observation.gaussian is not None
    noise = symbolic.fixed_covariance("observation", parameters) if gaussian else None
    if noise is None or np.isnan(noise).any():
        return False
    scale = np.sqrt(noise.diagonal())
    return not (scale.all() and np.linalg.eigvalsh(noise / np.outer(scale, scale))[0] > 1e-12)
