"""Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010).

A chain moves over the parameters, and a particle filter's unbiased estimate stands in for the
likelihood. The chain keeps each filter's seed, so trajectories are drawn afterwards, by running a
few of the accepted filters again.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.errors import InputError
from signalbench.filters.particles.filter import Proposal, check_proposal, objection
from signalbench.filters.particles.kernel import library
from signalbench.filters.pooling import PathSummary
from signalbench.models.base import Model
from signalbench.models.problem import check_count, prepare
from signalbench.models.tracing import SymbolicModel
from signalbench.parameters import posterior
from signalbench.parameters.chains import Chain, Moves, Stretch
from signalbench.parameters.posterior import Target

MOST_CHAINS, MOST_DRAWS = 64, 1_000_000
ROUND, MOST_ROUNDS = 500, 20  # unless told how many draws to take, chains go on round by round
AIMED_ESS, AIMED_R_HAT = 500, 1.02
LEAST_ESS, WORST_R_HAT = 100, 1.05
WINDOWS = (1, 1, 2, 2, 4)  # the shares of the warm-up, after each of which proposals adapt
FILTERS, PATHS_EACH = 250, 4  # behind the state's mean and band
NOISE = "log_likelihood"  # what is diagnosed where there are no parameters

Map = Callable[..., Iterator[Any]]


@dataclass(frozen=True, repr=False)
class Posterior:
    """Draws of the unknown parameters, and through them the states given all rows."""

    draws: dict[str, Array]  # each (chains, draws), after the warm-up
    ess: dict[str, float]  # bulk effective sample size, of all chains together
    r_hat: dict[str, float]
    acceptance: float
    unreliable: str  # why the chains cannot be trusted, if they cannot
    target: Target
    kept: Stretch  # all chains, end to end

    @property
    def proposal(self) -> Proposal:
        return self.target.proposal

    @property
    def particles(self) -> int:
        return self.target.particles

    @cached_property
    def states(self) -> Belief:
        """The posterior mean, variance and 95% band of the state; computed at first use."""
        target = self.target
        if target.exact:  # then any number of particles are as many independent paths
            target = replace(target, particles=PATHS_EACH)
        kernel, problem = target.kernel(), target.problem
        filters = min(FILTERS, len(self.kept.seeds))
        summary = PathSummary(problem.steps, len(problem.symbolic.state), filters * PATHS_EACH)
        for draw in np.linspace(0, len(self.kept.seeds) - 1, filters).astype(int):
            seed = int(self.kept.seeds[draw])
            # An exact filter's seed did not decide acceptance, and a repeat would waste paths.
            kernel.start(
                target.parameters(self.kept.points[draw])[0], seed + int(draw) * target.exact
            )
            summary.add(kernel.paths(PATHS_EACH))
        # Exact paths coincide only where the state is certain.
        return replace(summary.moments(), unreliable="") if target.exact else summary.moments()

    @property
    def state_mean(self) -> Array:
        """(steps, states)"""
        return self.states.mean

    @property
    def state_band(self) -> tuple[Array, Array]:
        """The lower and upper limits of the central 95%, each (steps, states)."""
        assert self.states.lower is not None and self.states.upper is not None
        return self.states.lower, self.states.upper


def pmmh(
    model: Model,
    y: ArrayLike,
    priors: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    particles: int | None = None,
    proposal: Proposal | None = None,
    chains: int = 4,
    draws: int | None = None,
    warm_up: int = 500,
    threads: int | None = None,
    inputs: ArrayLike | None = None,
    times: ArrayLike | None = None,
) -> Posterior:
    """Sample the parameters that have priors, and the states. With no priors, the states alone.

    The model's own values of those parameters are never used. `draws` and `warm_up` are per chain.
    Left out, `particles` and `proposal` are chosen by pilot runs, and `draws` grows until the
    chains agree. `threads` changes only the speed.
    """
    check_count("seed", seed, 0)
    check_count("chains", chains, 2, MOST_CHAINS)
    check_count("warm_up", warm_up, sum(WINDOWS), MOST_DRAWS)
    optional = {"particles": (particles, 1, limits.PARTICLES), "draws": (draws, 4, MOST_DRAWS)}
    for name, (value, *bounds) in (optional | {"threads": (threads, 1)}).items():
        if value is not None:
            check_count(name, value, *bounds)
    problem = prepare(model, y, inputs, times)
    symbolic, read = (
        problem.symbolic,
        posterior.read_priors(model, {} if priors is None else priors),
    )
    problem = replace(problem, parameters=symbolic.values(model.without(read)))
    first = _first_choice(symbolic) if proposal is None else proposal
    check_proposal(symbolic, first)
    if reason := objection(symbolic, problem.parameters):
        raise InputError(reason)

    stop = threading.Event()
    target = Target(problem, read, first, int(particles or 1), stop)
    target.kernel()  # compiled here, once, rather than by every thread
    random, *streams = np.random.default_rng(seed).spawn(1 + chains)

    def tuned(target: Target, free: Array) -> Target:
        if proposal is None and first == "twisted" and not symbolic.linear_gaussian:
            target = replace(target, proposal=posterior.better_proposal(target, free, random))
        if particles is None and not target.exact:
            target = replace(target, particles=posterior.enough_particles(target, free, random))
        return target

    with _workers(threads or min(chains, os.cpu_count() or 1), stop) as each:
        rough = replace(target, particles=int(particles or (512, 16)[target.proposal == "twisted"]))
        starts = list(each(lambda stream: posterior.search(rough, stream), streams))
        starts = posterior.viable(rough, starts, random)
        walkers = [Chain(start, stream) for start, stream in zip(starts, streams, strict=True)]
        target = tuned(target, starts[0])
        moves = _warm_up(walkers, target, warm_up if read else warm_up // 10, each)
        return _sample(walkers, moves, draws, each)


def _first_choice(symbolic: SymbolicModel) -> Proposal:
    """Twisted, if the dynamics allow it and the observation's derivatives can be printed."""
    with suppress(InputError):
        if symbolic.linear_dynamics and library(symbolic, True):
            return "twisted"
    return "bootstrap"


@contextmanager
def _workers(threads: int, stop: threading.Event) -> Iterator[Map]:
    """A parallel `map`, whose filters all stop when the caller is interrupted or one fails."""
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield pool.map
        finally:
            stop.set()


def _warm_up(chains: Sequence[Chain], target: Target, draws: int, each: Map) -> Moves:
    list(each(lambda chain: chain.aim(target), chains))
    moves = Moves(np.eye(len(target.priors)) / math.sqrt(target.problem.steps))
    for number, share in enumerate(WINDOWS):
        stretches = _run(chains, moves, max(1, draws * share // sum(WINDOWS)), each)
        moves = moves.adapted(stretches, jumps=number > 0 and bool(target.priors))
    return moves


def _sample(chains: Sequence[Chain], moves: Moves, draws: int | None, each: Map) -> Posterior:
    target, rounds = chains[0].target, []
    # The states alone converge long before parameters would.
    size, aim = (ROUND, AIMED_ESS) if target.priors else (ROUND // 5, LEAST_ESS)
    for _ in range(1 if draws else MOST_ROUNDS):
        rounds.append(_run(chains, moves, draws or size, each))
        kept = Stretch.joined([part for chain in zip(*rounds, strict=True) for part in chain])
        values = {
            name: np.reshape([prior.constrain(free)[0] for free in column], (len(chains), -1))
            for (name, prior), column in zip(
                target.priors.items(), kept.points.T.tolist(), strict=True
            )
        }
        watched = values or _noise(target, kept, len(chains))
        ess, r_hat = _diagnose(watched)
        if all(ess[name] >= aim and r_hat[name] <= AIMED_R_HAT for name in watched):
            break
    fault = unmixed(list(watched), list(ess.values()), list(r_hat.values()))
    acceptance = float(kept.accepted.mean())
    return Posterior(values, ess, r_hat, acceptance, fault, replace(target, stop=None), kept)


def unmixed(names: Sequence[str], sizes: Sequence[float], r_hats: Sequence[float]) -> str:
    """Why chains with this ESS and R-hat for each quantity cannot be trusted, if they cannot."""
    for i, (ess, r_hat) in enumerate(zip(sizes, r_hats, strict=True)):
        if not (ess >= LEAST_ESS and r_hat <= WORST_R_HAT):
            return (
                f"the chains have not mixed: {names[i]} has an effective sample size of "
                f"{ess:.0f} and an R-hat of {r_hat:.2f}; take more draws or particles"
            )
    return ""


def _run(chains: Sequence[Chain], moves: Moves, draws: int, each: Map) -> list[Stretch]:
    return list(each(lambda chain: chain.run(moves, draws), chains))


def _noise(target: Target, kept: Stretch, chains: int) -> dict[str, Array]:
    """Without parameters, only the likelihood estimate can show that a chain is stuck."""
    never_stuck = target.exact or kept.accepted.all()
    return {} if never_stuck else {NOISE: kept.log_densities.reshape(chains, -1)}


def _diagnose(watched: Mapping[str, Array]) -> tuple[dict[str, float], dict[str, float]]:
    """Rank-normalised ESS and R-hat (Vehtari et al. 2021). A chain that never moved has none."""
    ess, r_hat = dict.fromkeys(watched, 0.0), dict.fromkeys(watched, math.inf)
    for name, values in watched.items():
        from arviz_stats.base import array_stats

        if np.isfinite(values).all() and np.ptp(values, axis=1).all():
            ess[name] = float(array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk"))
            r_hat[name] = float(array_stats.rhat(values, chain_axis=0, draw_axis=1))
    return ess, r_hat
