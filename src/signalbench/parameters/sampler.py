"""Sample a model's parameters by Metropolis-Hastings, on any likelihood.

The likelihood may be exact, or an unbiased estimate: the chains have the same limit either way
(Andrieu and Roberts 2009).
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.errors import InputError
from signalbench.models.problem import check_count
from signalbench.models.space import ParameterSpace
from signalbench.parameters.chains import (
    Chain,
    Draws,
    MetropolisProposal,
    Target,
    new_seed,
)
from signalbench.parameters.likelihood import Likelihood
from signalbench.parameters.posterior import LEAST_ESS, Posterior
from signalbench.parameters.search import Climb, maximise
from signalbench.parameters.stiffness import stiffness_of

MOST_CHAINS, MOST_DRAWS = 64, 1_000_000
ROUND, MOST_ROUNDS = 500, 20  # unless told how many draws to take, chains go on round by round
AIMED_ESS, AIMED_R_HAT = 500, 1.02
WINDOWS = (1, 1, 2, 2, 4)  # the shares of the warm-up, after each of which the proposal adapts
RETUNED_WINDOW = 3  # by its start, the chains have found the bulk of the posterior
SEARCHES = 5
NEGLIGIBLE = 30  # a difference in log density
CLEAR_OF_NOISE = 2.5  # jumps in log density that an estimate's noise seldom exceeds

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]
Tune = Callable[[Array, np.random.Generator], Likelihood]


def sample(
    likelihood: Likelihood,
    space: ParameterSpace,
    seed: int = 0,
    *,
    chains: int = 4,
    draws: int | None = None,
    warm_up: int = 500,
    threads: int | None = None,
    tune: Tune | None = None,
    stop: threading.Event | None = None,
) -> Posterior:
    """Find a mode with each chain, adapt the proposal, and draw until the chains agree.

    Args:
        likelihood: From a parameter vector and a seed, the logarithm of the likelihood or of an
            unbiased estimate of it. Several threads call it at once.
        space: The unknown parameters, with their priors.
        seed: Decides every draw.
        chains: How many chains to run.
        draws: Of each chain, after the warm-up; left out, as many as the chains need to agree.
        warm_up: The iterations of each chain in which the proposal adapts.
        threads: Changes only the speed.
        tune: Gives a likelihood that is precise near a parameter vector. It is called at the mode
            and once more during the warm-up; `likelihood` then serves only to find the mode.
        stop: Is set when the caller is interrupted, for a likelihood that takes long.
    """
    check_count("seed", seed, 0)
    check_count("chains", chains, 2, MOST_CHAINS)
    check_count("warm_up", warm_up, sum(WINDOWS), MOST_DRAWS)
    if draws is not None:
        check_count("draws", draws, 4, MOST_DRAWS)
    if threads is not None:
        check_count("threads", threads, 1)
    random, *streams = np.random.default_rng(seed).spawn(1 + chains)
    stop = stop or threading.Event()
    with _workers(threads or min(chains, os.cpu_count() or 1), stop) as each:
        sampler = _Sampler(Target(likelihood, space), tune, random, each, stop)
        sampler.start(streams)
        return sampler.run(warm_up if space.size else warm_up // 10, draws)


@contextmanager
def _workers(threads: int, stop: threading.Event) -> Iterator[Map]:
    """A parallel `map`, whose threads all end when the caller is interrupted or one fails."""
    if threads == 1:
        yield lambda function, items: list(map(function, items))
        return

    def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        futures = [pool.submit(function, item) for item in items]
        for future in as_completed(futures):
            future.result()  # raises the first failure without waiting for the others
        return [future.result() for future in futures]

    with ThreadPoolExecutor(threads) as pool:
        try:
            yield each
        except BaseException:
            stop.set()
            raise


class _Sampler:
    def __init__(
        self,
        target: Target,
        tune: Tune | None,
        random: np.random.Generator,
        each: Map,
        stop: threading.Event,
    ) -> None:
        self.target, self.tune, self.random = target, tune, random
        self.each, self.stop, self.space = each, stop, target.space

    def start(self, streams: Sequence[np.random.Generator]) -> None:
        """Put each chain on a mode. One stranded on a negligible mode joins the best."""

        def search(random: np.random.Generator) -> Array:
            mode = self._search(random)
            bar.update(1)
            return mode

        with progress("Finding the mode", len(streams)) as bar:
            modes = self.each(search, streams)
        density = self._density(new_seed(self.random))
        ranked = sorted(((density(mode), mode) for mode in modes), key=lambda pair: -pair[0])
        highest, best = ranked[0]
        self.chains = [
            Chain(mode if value > highest - NEGLIGIBLE else best, stream)
            for (value, mode), stream in zip(ranked, streams, strict=True)
        ]
        self._aim(best)
        with np.errstate(all="ignore"):
            climb = Climb(self._density(new_seed(self.random)), best, tolerance=CLEAR_OF_NOISE)
            self.proposal = MetropolisProposal(np.diag(climb.measure_axes()[0]))

    def run(self, warm_up: int, draws: int | None) -> Posterior:
        # The states alone converge long before parameters would.
        size, aim = (ROUND, AIMED_ESS) if self.space.size else (ROUND // 5, LEAST_ESS)
        with progress("Sampling", len(self.chains) * (warm_up + (draws or size))) as self.bar:
            self._warm_up(warm_up)
            kept = self._draw(draws or size)
            for done in range(1, MOST_ROUNDS):
                posterior = Posterior(self.target, kept)
                least = min(posterior.ess.values(), default=aim)
                if draws or (least >= aim and max([1, *posterior.r_hat.values()]) <= AIMED_R_HAT):
                    return posterior
                rounds = min(max(math.ceil(done * aim / max(least, 1)), done + 1), MOST_ROUNDS)
                self.bar.total = len(self.chains) * (warm_up + rounds * size)
                # Each round changes the proposal less, so the chains keep their limit.
                self.proposal = self.proposal.adapted(kept, jumps=self.space.size > 0)
                kept = Draws.joined([kept, self._draw(size)], axis=1)
        return Posterior(self.target, kept)

    def _warm_up(self, draws: int) -> None:
        for number, share in enumerate(WINDOWS, 1):
            window = self._draw(max(1, draws * share // sum(WINDOWS)))
            if self.space.size:
                self.proposal = self.proposal.adapted(window, jumps=number > 1)
                if self.tune and number == RETUNED_WINDOW:
                    self._aim(_most_central(window.points.reshape(-1, self.space.size)))

    def _aim(self, point: Array) -> None:
        """Hand the target to the chains, with its likelihood tuned at a point."""
        if self.tune:
            self.target = Target(self.tune(self.space.parameters(point), self.random), self.space)
        self.each(lambda chain: chain.aim(self.target), self.chains)

    def _draw(self, draws: int) -> Draws:
        parts = self.each(lambda chain: chain.run(self.proposal, draws, self._tick), self.chains)
        return Draws.joined(parts, axis=0)

    def _tick(self) -> None:
        self._check_stop()
        self.bar.update(1)

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError

    def _density(self, seed: int) -> Callable[[Array], float]:
        """The log density under one seed, for a search."""
        stiffness = stiffness_of(self.target.likelihood, self.space)

        def density(point: Array) -> float:
            self._check_stop()
            if stiffness and not stiffness.allows(self.space.parameters(point)):
                return -math.inf
            return self.target.log_density(point, seed)

        return density

    def _search(self, random: np.random.Generator) -> Array:
        """A point near a mode, reached from the best of some points scattered over the prior."""
        size, density = self.space.size, self._density(new_seed(random))
        if not size:
            return np.empty(0)
        # Some points lie very far out, for a vague prior that is centred nowhere near the data.
        spreads = np.resize([1, 2, 4, 8], (16 * size, 1))
        scattered = random.standard_normal((16 * size, size)) * spreads
        start = max([np.zeros(size), *scattered], key=density)
        if density(start) == -math.inf:
            raise InputError(
                f"no parameters drawn from the priors let {self.space.symbolic.name} explain the "
                "series; check the priors and the model"
            )
        exact = math.isclose(density(start), self._density(new_seed(random))(start))
        # Where a variance is far too small to matter, its prior alone makes a mode. So after each
        # search, look a long way along every axis.
        leaps = np.concatenate([distance * np.eye(size) for distance in range(-36, 37, 3)])
        for _ in range(SEARCHES):
            top = maximise(density, [start], searches=1, tolerance=5e-3 if exact else 0.5)
            if density(start := max(top.point + leaps, key=density)) < top.value + 0.1:
                break
        return start


def _most_central(points: Array) -> Array:
    """The point nearest to the median of them all. Their mean might lie between two modes."""
    deviations = (points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
    return points[np.square(deviations).sum(axis=1).argmin()]
