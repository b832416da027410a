"""The density that PMMH samples, and the choice of the filter that estimates it."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.particles.filter import Proposal
from signalbench.filters.particles.kernel import Filter
from signalbench.models.base import Model
from signalbench.models.domains import Interval, domains
from signalbench.models.priors.base import Prior
from signalbench.models.priors.derived import Truncated, as_prior
from signalbench.models.problem import Problem

CLIMBS, PILOT_RUNS = 5, 24
NEGLIGIBLE = 30  # a difference in log density
# Sampling is cheapest when the log-likelihood estimate has a variance near 1 (Doucet et al. 2015).
AIMED_VARIANCE, TOLERATED_VARIANCE, HOPELESS_VARIANCE = 1.0, 1.5, 9.0
FEWEST_PARTICLES, MOST_PARTICLES = 16, 100_000


def read_priors(model: Model, priors: Mapping[str, Any]) -> dict[str, Prior]:
    """The priors in the order of their names, each cut to the values that its parameter allows."""
    if not isinstance(priors, Mapping):
        raise InputError("priors must map each unknown parameter's name to its prior")
    names = sorted(model.real(priors))
    read: dict[str, Prior] = {}
    for name, domain in zip(names, domains(model, names), strict=True):
        if domain.size != 1:
            raise InputError(
                f"{name} holds {domain.size} numbers, but a prior is for one; write a model whose "
                "fields are the numbers to learn"
            )
        low, high = (domain.low, domain.high) if isinstance(domain, Interval) else (0, math.inf)
        prior = as_prior(priors[name])
        if prior.support[0] >= high or prior.support[1] <= low:
            raise InputError(f"the prior of {name} allows no value from {low:g} to {high:g}")
        read[name] = Truncated(prior, low, high)
    return read


@dataclass(frozen=True)
class Target:
    """The posterior of the unconstrained parameters, with the filter that estimates it."""

    problem: Problem  # unknown parameters are NaN
    priors: Mapping[str, Prior]
    proposal: Proposal
    particles: int
    stop: threading.Event | None

    @property
    def exact(self) -> bool:
        return self.proposal == "twisted" and self.problem.symbolic.linear_gaussian

    def kernel(self) -> Filter:
        return Filter(self.problem, self.particles, 0.5, self.proposal == "twisted", self.stop)

    def parameters(self, free: Array) -> tuple[Array, float]:
        """The model's parameter vector, and the log prior density of `free`."""
        vector, total, symbolic = self.problem.parameters.copy(), 0.0, self.problem.symbolic
        for (name, prior), number in zip(self.priors.items(), free.tolist(), strict=True):
            vector[symbolic.slots[name]], density = prior.constrain(number)
            total += density
        return vector, -math.inf if symbolic.fault(vector) else total

    def log_density(self, kernel: Filter, free: Array, seed: int) -> float:
        """The logarithm of an unbiased estimate, up to a constant."""
        vector, prior = self.parameters(free)
        return prior if prior == -math.inf else prior + kernel.log_likelihood(vector, seed)

    def trial(self, free: Array, random: np.random.Generator, runs: int = PILOT_RUNS) -> Array:
        kernel = self.kernel()
        return np.array([self.log_density(kernel, free, new_seed(random)) for _ in range(runs)])


def new_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**63))


def search(target: Target, random: np.random.Generator) -> Array:
    """A point near a mode, climbed to from the best of some points scattered over the prior."""
    from scipy.optimize import minimize

    size, kernel, seed = len(target.priors), target.kernel(), new_seed(random)
    if not size:
        return np.empty(0)

    def depth(free: Array) -> float:
        return min(-target.log_density(kernel, free, seed), 1e300)

    # Some points lie very far out, for a vague prior that is centred nowhere near the data.
    points = random.standard_normal((16 * size, size)) * np.resize([1, 2, 4, 8], (16 * size, 1))
    start = min(points, key=depth)
    if depth(start) == 1e300:
        raise InputError(
            f"no parameters drawn from the priors let {target.problem.symbolic.name} explain the "
            "series; check the priors and the model"
        )
    # Where a variance is far too small to matter, the density is flat and a climb stalls. So after
    # each, look a long way along every axis.
    leaps = np.concatenate([distance * np.eye(size) for distance in range(-36, 37, 3)])
    for _ in range(CLIMBS):
        simplex = start + np.vstack([np.zeros(size), np.eye(size)])
        options = {"initial_simplex": simplex, "maxfev": 100 * size, "xatol": 0.05, "fatol": 0.5}
        found = minimize(depth, start, method="Nelder-Mead", options=options)
        start = min(found.x + leaps, key=depth)
        if found.fun - depth(start) < 0.1:
            break
    return start


def viable(target: Target, starts: Sequence[Array], random: np.random.Generator) -> list[Array]:
    """The starts, best first. One stranded on a negligible mode gives way to the best."""
    heights = np.array([target.trial(start, random, runs=1)[0] for start in starts])
    order = np.argsort(-heights, kind="stable")
    return [starts[i if heights[i] > heights.max() - NEGLIGIBLE else order[0]] for i in order]


def better_proposal(target: Target, free: Array, random: np.random.Generator) -> Proposal:
    """Twisted, unless the bootstrap filter does clearly better, as it may with several modes.

    Both are unbiased for the likelihood, so the noisier has the lower mean logarithm.
    """
    twisted, bootstrap = (
        np.maximum(replace(target, proposal=name, particles=128).trial(free, random), -1e100)
        for name in ("twisted", "bootstrap")
    )
    error = math.sqrt((twisted.var() + bootstrap.var()) / PILOT_RUNS)
    return "bootstrap" if bootstrap.mean() - twisted.mean() > 3 * error else "twisted"


def enough_particles(target: Target, free: Array, random: np.random.Generator) -> int:
    """The particles that bring the variance of the log-likelihood estimate down to about 1."""
    particles = FEWEST_PARTICLES
    while True:
        estimates = replace(target, particles=particles).trial(free, random)
        variance = estimates.var(ddof=1) if np.isfinite(estimates).all() else math.inf
        if variance <= TOLERATED_VARIANCE:
            return particles
        if particles == MOST_PARTICLES:
            break
        growth = min(variance / AIMED_VARIANCE, 8)
        particles = min(16 * math.ceil(particles * growth / 16), MOST_PARTICLES)
    if variance > HOPELESS_VARIANCE:
        raise InputError(
            f"even with {particles:,} particles the log-likelihood estimate has a standard "
            f"deviation of {math.sqrt(variance):.3g}, so no chain would move. Look for outliers, "
            "shorten the series, or set the number of particles yourself"
        )
    return particles
