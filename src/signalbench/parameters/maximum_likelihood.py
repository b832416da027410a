"""Maximise a likelihood over a parameter space, and say how far off the maximum may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.errors import InputError
from signalbench.models.problem import Problem
from signalbench.models.space import ParameterSpace
from signalbench.parameters.diffuse import first_scored, observed_rows
from signalbench.parameters.importance import Proposal, WeightedDraws, importance_sample
from signalbench.parameters.intervals import (
    local_axes,
    off_plateaus,
    profile_intervals,
    sampled_intervals,
)
from signalbench.parameters.likelihood import Likelihood, Surface
from signalbench.parameters.search import RIVALRY, Climb, Top, maximise
from signalbench.parameters.starts import has_few_tops

ESS = 60  # of the draws that stand for the parameters' uncertainty
PRECISE_ESS = 250  # where a user waits for intervals or forecasts that come from those draws
MOST_NOISE = 3.0  # the standard deviation of one estimate of the log-likelihood
FAR = 5.0  # a top that a guide misses by so much is not taken on trust
NOTHING = 1e-6  # in log-likelihood
STARTING_SUBSTEPS = 30
GROWTH = 1.5  # of the stretch of rows that is fitted, from one stage to the next
OPENING_ROWS = 150  # for each number to be fitted

LikelihoodOf = Callable[[Sequence[Problem]], Likelihood]


class ImpossibleSeries(InputError):
    """The likelihood is zero at every start."""


@dataclass(frozen=True)
class Search:
    """What to fit, and where to start. Starts are points of `space.shared`."""

    space: ParameterSpace
    starts: Sequence[Array]  # the best few are followed
    guess: Array | None  # the user's own start, which is always followed, and wins a tie
    seed: int
    precise: bool = False  # whether to spend more on a noisy likelihood than its bands need
    guide: Maximum | None = None  # of a quick, deterministic likelihood that is near the one wanted

    @property
    def points(self) -> list[Array]:
        """The guess and the starts, in the whole space."""
        own = [] if self.guess is None else [self.guess]
        return [self.space.spread(point) for point in (*own, *self.starts)]

    def trusting(self) -> Search:
        """With only the starts that the guide cannot rule out, as it can most on a long series."""
        assert self.guide
        surface, least = self.guide.surface, self.guide.top.value - 2 * FAR
        starts = [*(rival.point for rival in self.guide.top.rivals), *self.starts]
        with np.errstate(all="ignore"):
            kept = [one for one in starts if surface(self.space.spread(one)) > least]
        return replace(self, starts=kept, guess=None)


@dataclass(frozen=True, eq=False)
class Maximum:
    """The top of a likelihood. What it says of the uncertainty is computed at first use."""

    surface: Surface
    top: Top
    log_likelihood: float
    precise: bool
    error: float = 0.0  # the Monte Carlo standard error of the log-likelihood
    noise: float = 0.0  # the standard deviation of one value of the surface
    how: str = ""  # which likelihood it is, where the learner had a choice
    fault: str = ""  # of the filter that gave the likelihood

    @property
    def point(self) -> Array:
        return self.top.point

    @property
    def parameters(self) -> Array:
        return self.surface.space.parameters(self.point)

    @property
    def unreliable(self) -> str:
        if self.noise > MOST_NOISE:
            return (
                f"one estimate of the log-likelihood has a standard deviation of {self.noise:.1f}, "
                "which is too much to find its maximum by"
            )
        return self.fault or self.top.unreliable

    @property
    def overtaken(self) -> str:
        """The intervals' profiles range far, and may come upon a higher top."""
        if self.noise or not self.intervals.size or self.surface.highest < self.top.value + 0.5:
            return ""
        return (
            f"the log-likelihood is at least {self.surface.highest - self.top.value:.1f} higher "
            "elsewhere, so this is a local maximum; start from other values"
        )

    @cached_property
    def draws(self) -> WeightedDraws:
        surface, top = self.surface, self.top
        random = np.random.default_rng([surface.seed, 1])
        ess = PRECISE_ESS if self.precise else ESS // 2 if self.noise else ESS
        with surface.watched("Drawing the parameters of"):
            axes = (top.point, 1.3 * top.root) if self.noise else local_axes(surface, top)
            proposal = Proposal.about(*axes, on_free=True)
            return importance_sample(
                surface.afresh(random), surface.space, top, proposal, ess, random
            )

    @cached_property
    def intervals(self) -> Array:
        """(2, entries): the lower and upper ends."""
        draws = self.draws if self.noise else None
        with self.surface.watched("Finding the intervals of"):
            if draws is None:
                return profile_intervals(self.surface, self.top)
            return sampled_intervals(self.surface, self.top, draws, self.noise)

    @cached_property
    def standard_errors(self) -> Array:
        """From the curvature, or if that is noisy from the intervals. There is none on a bound."""
        space, (lower, upper) = self.surface.space, self.intervals
        errors = np.linalg.norm(space.jacobian(self.point) @ self.top.root, axis=1)
        errors = (upper - lower) / (2 * Z95) if self.noise else errors
        estimates = space.entries(self.point)
        room = np.minimum(estimates - lower, upper - estimates)
        width = np.where(np.isinf(upper - lower), 0, upper - lower)
        errors = np.where(errors > 30 * np.abs(estimates), np.where(width, errors, np.inf), errors)
        return np.where(room < 1e-3 * width, np.nan, errors)


def maximise_exact(
    likelihood_of: LikelihoodOf, problems: Sequence[Problem], search: Search
) -> Maximum:
    """For a likelihood that is a smooth function of the parameters alone."""
    space, guided = search.space, [search.guide.point] if search.guide else []
    surface = Surface(likelihood_of(problems), space, search.seed)
    if search.guide:
        with surface.watched("Fitting"):
            if top := _near_guide(surface, search, search.guide):
                return tidied(surface, top, search)
    if not space.series:
        search = replace(search, starts=[*guided, *search.starts])
    top = _from_all_starts(surface.likelihood, likelihood_of, problems, search)
    if space.series and top.value > -math.inf:
        with surface.watched("Fitting each series to"):
            top = maximise(surface, [space.spread(top.point), *guided], surface.gradient, 1)
    refuse_impossible(space, top.value, getattr(surface.likelihood, "refusal", ""))
    return tidied(surface, top, search)


def _near_guide(surface: Surface, search: Search, guide: Maximum) -> Top | None:
    """The top, unless the guide proves to be far off."""
    probe = Climb(surface, guide.point)
    limit = probe.value + FAR
    probe.measure_axes()
    if not probe.value < limit:
        return None
    starts = [] if search.space.series else search.trusting().starts
    searches = 2 + len(guide.top.rivals) if starts else 1
    top = maximise(surface, starts, surface.gradient, searches, guess=probe.point)
    return top if top.value < limit and not top.unreliable else None


def _from_all_starts(
    likelihood: Likelihood, likelihood_of: LikelihoodOf, problems: Sequence[Problem], search: Search
) -> Top:
    """Of the shared space. Where it is slow, the tops of the opening rows stand for the starts."""
    space, searches = search.space.shared, 3 if has_few_tops(search.space) else 5
    surface = Surface(likelihood, space, search.seed)
    with surface.watched("Fitting"):
        search = _without_stiff_starts(surface, search)
        starts, guess = search.starts, search.guess
        if problems[0].is_certain("transition") and not _is_static(problems[0]):
            starts = [*starts, *_on_growing_stretches(likelihood_of, problems, search)]
        elif not surface.gradient and (opening := _opening(problems, OPENING_ROWS * space.size)):
            short = Surface(likelihood_of(opening), space, search.seed)
            first = maximise(short, starts, None, searches, guess=guess)
            if first.is_sharp and not first.unreliable:  # so those rows tell of every parameter
                rivals = [one.point for one in first.rivals if one.value > first.value - RIVALRY]
                top = maximise(surface, [first.point, *rivals], None, 1 + len(rivals))
                if not top.unreliable:
                    return top
        return maximise(surface, starts, surface.gradient, searches, guess=guess)


def _opening(problems: Sequence[Problem], rows: int) -> list[Problem]:
    """The first so many rows, series after series; or none, if they are a third of all."""
    ends = np.cumsum([problem.steps for problem in problems])
    last = int(ends.searchsorted(rows))
    if 3 * rows > ends[-1]:
        return []
    return [*problems[:last], first_rows(problems[last], rows - ends[last] + problems[last].steps)]


def tidied(surface: Surface, top: Top, search: Search) -> Maximum:
    """A variance that went to zero comes back as far as costs nothing: 1e-9, say, not 1e-200."""
    with np.errstate(all="ignore"):
        point, root = off_plateaus(surface, top, NOTHING)
    if (point != top.point).any():
        top = top._replace(point=point, value=surface(point), root=root)
    return Maximum(surface, top, top.value, search.precise)


def _without_stiff_starts(surface: Surface, search: Search) -> Search:
    """Few truths are stiff, and such starts take longest. A stiff guess must earn its search."""
    if not (stiffness := surface.stiffness):
        return search

    def substeps(point: Array) -> float:
        return stiffness.substeps(surface.space.parameters(point))

    most = max(STARTING_SUBSTEPS, 3 * min(map(substeps, search.starts)))
    starts = [start for start in search.starts if substeps(start) <= most]
    if search.guess is not None and substeps(search.guess) > most:
        return replace(search, starts=[*starts, search.guess], guess=None)
    return replace(search, starts=starts)


def _on_growing_stretches(
    likelihood_of: LikelihoodOf, problems: Sequence[Problem], search: Search
) -> list[Array]:
    """Starts for dynamics without noise, such as a differential equation's.

    A path with the wrong period drifts out of step with a long series, so the likelihood has a trap
    at every period. Over less than a cycle it has none. So the first few rows are fitted, and then
    ever more, each time from the last estimates.
    """
    space, first = search.space.shared, problems[0]
    seen = [observed_rows(problem) for problem in problems]
    count = max(2 * space.size // first.y.shape[1], first.symbolic.state_size + 3)
    tops: list[Array] = []
    while count < max(map(len, seen)):
        stretches = [
            first_rows(problem, rows[:count][-1] + 1)
            for problem, rows in zip(problems, seen, strict=True)
            if len(rows)
        ]
        surface = Surface(likelihood_of(stretches), space, search.seed)
        own = tops[-1] if tops else search.guess
        starts = [*tops[:-1], *search.starts]
        tops.append(maximise(surface, starts, surface.gradient, 1, 5e-3, own).point)
        count = math.ceil(GROWTH * count)
    return tops


def first_rows(problem: Problem, count: int) -> Problem:
    y, inputs, dt = problem.y[:count], problem.inputs[:count], problem.dt[:count]
    return replace(problem, y=y, inputs=inputs, dt=dt, index=None)


def _is_static(problem: Problem) -> bool:
    """Whether the state never moves, as a series' random effects do not."""
    symbolic = problem.symbolic
    return symbolic.traceable and tuple(symbolic.transition.mean) == symbolic.state


def check_rows(problems: Sequence[Problem], diffuse: bool) -> None:
    if not scored_count(problems, diffuse):
        least = 1 + problems[0].symbolic.state_size if diffuse else 1
        raise InputError(f"fitting needs at least {least} observed training rows")


def scored_count(problems: Sequence[Problem], diffuse: bool) -> int:
    return sum(int((observed_rows(one) >= first_scored(one, diffuse)).sum()) for one in problems)


def refuse_impossible(space: ParameterSpace, log_likelihood: float, refusal: str = "") -> None:
    if log_likelihood == -math.inf:
        raise ImpossibleSeries(
            f"no starting value of {', '.join(space.names)} lets {space.symbolic.name} explain the "
            "series; check the model and its other parameters"
            + (f" (at the last of them, {refusal})" if refusal else "")
        )
