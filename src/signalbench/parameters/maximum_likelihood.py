"""Maximise a likelihood over a parameter space, and say how far off the maximum may be."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.errors import InputError
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.diffuse import scored_rows
from signalbench.parameters.importance import (
    LogLikelihood,
    Proposal,
    WeightedDraws,
    importance_sample,
)
from signalbench.parameters.intervals import profile_intervals, sampled_intervals
from signalbench.parameters.optimise import SETTLED, minimise
from signalbench.parameters.response_surface import find_peak
from signalbench.parameters.starts import relative_scales

Likelihood = Callable[[Array, int], float]  # the logarithm, from a parameter vector and a seed

ESS = 60  # of the draws that stand for the parameters' uncertainty
PRECISE_ESS = 250  # where a user waits for intervals that come from those draws
REPEATS = 10  # of a noisy likelihood, at its maximum
PRECISE_ERROR, MOST_REPEATS = 0.02, 200  # where a user will compare models by that value


class ImpossibleSeries(InputError):
    """The likelihood is zero at every start."""


@dataclass(frozen=True)
class Search:
    """What to fit, and where to start."""

    space: ParameterSpace
    starts: Sequence[Array]  # of free numbers; the best few are followed
    guess: Array | None  # the user's own start, which is always followed, and wins a tie
    seed: int
    precise: bool = False  # whether to spend more on a noisy likelihood than its bands need


@dataclass(frozen=True)
class Maximum:
    point: Array  # of free numbers
    log_likelihood: float
    error: float  # the Monte Carlo standard error of the log-likelihood
    converged: bool
    draws: WeightedDraws
    intervals: Array  # (2, entries): the lower and upper ends
    how: str = ""  # which likelihood it is, where the learner had a choice
    noise: float = 0.0  # the standard deviation of one estimate of the log-likelihood


def maximise_exact(likelihood: Likelihood, search: Search) -> Maximum:
    """For a likelihood that is a smooth function of the parameters alone."""
    space, random = search.space, np.random.default_rng(search.seed)
    expected = len(search.starts) + 100 + 150 * space.size + 25 * space.size**2
    with counted(likelihood, space, expected, lambda: 0) as log_likelihood:

        def cost(free: Array) -> float:
            return -log_likelihood(free)

        best = minimise(cost, search.starts)
        if search.guess is not None:
            own = minimise(cost, [search.guess])
            best = own if own.cost < best.cost + SETTLED else best
        refuse_impossible(space, -best.cost)
        proposal = Proposal.at_maximum(log_likelihood, space, best.point)
        draws = importance_sample(
            log_likelihood, space, best.point, -best.cost, proposal, ESS, random
        )
        intervals = profile_intervals(log_likelihood, space, best.point, draws)
    return Maximum(best.point, -best.cost, 0.0, best.converged, draws, intervals)


def maximise_noisy(
    likelihood: Likelihood, search: Search, start: Array, random: np.random.Generator
) -> Maximum:
    """For a Monte Carlo estimate of the likelihood, from a `start` that is near the maximum."""
    space, ess = search.space, PRECISE_ESS if search.precise else ESS // 2
    widest, expected = relative_scales(space, start), 4 * ess + 10 * (space.size + 3) ** 2
    with counted(likelihood, space, expected, lambda: int(random.integers(2**62))) as estimate:
        peak = find_peak(estimate, start, widest / 10, widest, random)
        point, logs = peak.point, [estimate(peak.point) for _ in range(REPEATS)]
        at_start = [estimate(start) for _ in range(REPEATS)]
        (top, error), (earlier, earlier_error) = log_mean(logs), log_mean(at_start)
        if earlier > top + 3 * math.hypot(error, earlier_error):  # the quadratics have misled
            point, logs = start, at_start
        while search.precise and len(logs) < MOST_REPEATS and log_mean(logs)[1] > PRECISE_ERROR:
            logs += [estimate(point) for _ in range(REPEATS)]
        top, error = log_mean(logs)
        refuse_impossible(space, top)
        noise = float(np.std([one for one in logs if one > -math.inf]))
        proposal = Proposal(point, 1.3 * peak.root, on_free=True)
        draws = importance_sample(estimate, space, point, top, proposal, ess, random)
    intervals = sampled_intervals(space, point, draws, top, noise)
    return Maximum(point, top, error, peak.converged, draws, intervals, noise=noise)


@contextmanager
def counted(
    likelihood: Likelihood, space: ParameterSpace, expected: int, seeds: Callable[[], int]
) -> Iterator[LogLikelihood]:
    """The likelihood as a function of free numbers, under a progress bar for `expected` calls."""
    left = float(expected)

    def log_likelihood(free: Array) -> float:
        nonlocal left
        done = min(1, 10 * left / expected)  # the bar slows down near its end, and never passes it
        left -= done
        bar.update(done)
        parameters = space.allowed(free)
        value = -math.inf if parameters is None else likelihood(parameters, seeds())
        return value if math.isfinite(value) else -math.inf

    with progress(f"Fitting {space.symbolic.name}", expected) as bar, np.errstate(all="ignore"):
        yield log_likelihood


def log_mean(logs: Sequence[float]) -> tuple[float, float]:
    """The logarithm of the mean of some estimates of a likelihood, and its standard error."""
    top = max(logs)
    if top == -math.inf:
        return top, 0.0
    ratios = np.exp(np.subtract(logs, top))
    error = ratios.std(ddof=1) / ratios.mean() / math.sqrt(len(logs))
    return top + math.log(ratios.mean()), float(error)


def check_rows(problems: Sequence[Problem], diffuse: bool) -> None:
    if not any(len(scored_rows(problem, diffuse)) for problem in problems):
        least = 1 + problems[0].symbolic.state_size if diffuse else 1
        raise InputError(f"fitting needs at least {least} observed training rows")


def refuse_impossible(space: ParameterSpace, log_likelihood: float) -> None:
    if log_likelihood == -math.inf:
        raise ImpossibleSeries(
            f"no starting value of {', '.join(space.names)} lets {space.symbolic.name} explain the "
            "series; check the model and its other parameters"
        )
