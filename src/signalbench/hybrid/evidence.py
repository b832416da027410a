"""The log densities, row by row, by which repairs are weighed.

From observations alone they are the best deterministic filter's. True states are readings like any
other, perhaps with noise of their own. Where they are whole and exact, no filter is needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import sympy

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.errors import InputError, MachineError
from signalbench.filters.choice import CLEAR_GAIN, Candidate, candidates
from signalbench.filters.gaussian.noise import is_robust
from signalbench.filters.gaussian.objections import gaussian_objection
from signalbench.filters.result import FilterResult
from signalbench.hybrid.modifications import Amended, Direction
from signalbench.hybrid.moments import PartResiduals, rows_of
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import Part
from signalbench.models.nodes import Loop, walk
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel, trace

T = TypeVar("T")
Free = dict[Direction, float]

TRUTH_ROUNDING = 1e-12  # of a true state's variance
MOST_CURVED = 12  # states; with more, only the extended filter is quick enough to search with
WORK, FEWEST_ROWS, GRID_ROWS = 2**23, 600, 5000  # the first is rows x states³
SEARCH_LAG, SEARCH_GAUSSIANS = 3, 4
SLOWER = {"iterated_kalman": 15, "switching_kalman": 20}  # than the extended filter
COMPARED_ROWS = 1500  # on which filters are compared
BRANCHES = sympy.Piecewise, sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling, sympy.Mod
MOST_PARTICLE_STATES = 6  # with more, a bootstrap filter seldom beats a Gaussian one


def attempt(compute: Callable[[], T]) -> T | None:
    """The result, or None if a filter cannot run."""
    try:
        with np.errstate(all="ignore"):
            return compute()
    except MachineError:
        raise
    except InputError:
        return None


def affordable(data: Recorded, symbolic: SymbolicModel, most: int) -> Recorded:
    """The first rows, of which a filter's pass takes a few hundredths of a second."""
    size = max(symbolic.state_size, symbolic.observation_size)
    gridded = symbolic.state_size == 1 and not symbolic.linear_gaussian
    return data.leading(min(most, GRID_ROWS if gridded else max(WORK // size**3, FEWEST_ROWS)))


def searchable(problem: Problem) -> list[Candidate]:
    """The filters whose likelihood is smooth and quick, or failing those, particles."""
    found, symbolic = candidates(problem), problem.symbolic
    kept = {c.method: c for c in found if not c.random and c.method != "unscented_kalman"}
    if (iterated := kept.pop("iterated_kalman", None)) and symbolic.state_size <= MOST_CURVED:
        kept[iterated.method] = replace(iterated, settings={"lag": SEARCH_LAG})
        sensor = symbolic.observation  # a Gaussian's density is no rival for a count's probability
        if sensor.is_censored or any(support.discrete for support in sensor.support):
            kept.pop("extended_kalman", None)
    if (switching := kept.get("switching_kalman")) and not symbolic.regimes:
        kept[switching.method] = replace(switching, settings={"gaussians": SEARCH_GAUSSIANS})
    return [*kept.values()] or found[:1]


def has_branches(symbolic: SymbolicModel) -> bool:
    """Whether the next state's mean may jump as the last one moves."""
    if not symbolic.traceable or symbolic.has_matrices or not symbolic.transition.has_moments:
        return False
    nodes = walk(symbolic.transition.mean, leaf=lambda node: isinstance(node, Loop))
    return any(
        isinstance(node, BRANCHES) and node.free_symbols & {*symbolic.state} for node in nodes
    )


def _log_likelihood(chosen: Candidate, problems: Sequence[Problem], seed: int = 0) -> float:
    total = attempt(lambda: sum(run.log_likelihood for run in chosen.runs(problems, seed)))
    return -math.inf if total is None or math.isnan(total) else total


def _resolving(grid: Candidate, problems: Sequence[Problem]) -> Candidate | None:
    """It or the next, if a finer one agrees. A likelihood needs fewer points than a state does."""
    coarse = _log_likelihood(grid, problems)
    for _ in range(2):
        finer = grid.finer() or grid
        if abs(coarse - (fine := _log_likelihood(finer, problems))) < 1:
            return grid
        grid, coarse = finer, fine
    return None


class Budget:
    """About how many seconds of filtering a search has left. It counts work, never the clock."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.left, self._overdraft = seconds, seconds / 2

    def is_overdrawn(self) -> bool:
        """Once it is spent nothing new is begun, and once it is overdrawn even a climb stops."""
        return self.left < -self._overdraft

    def allow(self, seconds: float) -> None:
        """At least so many more."""
        self.left = max(self.left, seconds)

    def spend(self, chosen: Candidate, problems: Sequence[Problem]) -> None:
        symbolic = problems[0].symbolic
        size = max(symbolic.state_size, symbolic.observation_size)
        microseconds = (0.1 + size**2 / 50 + size**3 / 5000) * SLOWER.get(chosen.method, 1)
        if chosen.kind == "converging" or chosen.random:
            work = chosen.work(problems[:1]) / problems[0].steps
            microseconds = work / (50 if chosen.random else 10 * chosen.settings["points"])
        elif is_robust(symbolic, None):
            microseconds += 0.5 * symbolic.observation_size
        self.left -= 1e-6 * sum(100 + microseconds * problem.steps for problem in problems)


class Evidence:
    """For one amended model, as a function of the steps along some of its directions."""

    def __init__(
        self, amended: Amended, data: Recorded, exact: bool = False, budget: Budget | None = None
    ) -> None:
        """If the true states are whole and `exact`, it uses their densities where it can."""
        self.data, self.exact, self.budget = data, exact, budget or Budget()
        symbolic = trace(amended.model)
        self.direct = (
            exact
            and symbolic.state_size == len(data.known)
            and not any(symbolic.lacks(part, "density") for part in ("transition", "observation"))
        )
        if self.direct:
            amended = replace(amended, form=replace(amended.form, truth=()))
        joint = data.known and not self.direct and symbolic.traceable
        if joint and not amended.form.truth and not gaussian_objection(symbolic):
            assert data.states is not None
            spread = np.nanvar(data.states[:, data.known], axis=0) + np.finfo(float).tiny ** 0.5
            form = replace(amended.form, truth=tuple(data.known))
            amended = amended.having(form, truth_noise=TRUTH_ROUNDING * spread)
        self.amended = amended
        self.filter: Candidate | None = None
        self._others: dict[Hashable, Evidence] = {}
        self.steps: Free = {}  # along each direction, for its finite differences

    @property
    def roughness(self) -> float:
        """The size of the jumps in its log-likelihood."""
        if self.direct or not self.filter or self.filter.kind != "converging":
            return 1e-4
        return 1.0 if self.filter.random else 0.01

    @property
    def is_slow(self) -> bool:
        return bool(
            self.filter and (self.filter.kind == "converging" or self.filter.method in SLOWER)
        )

    def on(self, data: Recorded) -> Evidence:
        """For the same model and filter, on other rows."""
        other = Evidence(self.amended, data, self.exact)
        other.filter, other.steps = self.filter, dict(self.steps)
        return other

    def of(self, amended: Amended) -> Evidence:
        """Of the same data, for another model."""
        key = (
            amended.form,
            repr(amended.given),
            *((k, v.tobytes()) for k, v in amended.values.items()),
        )
        if key not in self._others:
            other = self._others[key] = Evidence(amended, self.data, self.exact, self.budget)
            other.steps = dict(self.steps)
            if self.filter in other.filters and other.filters[0].kind == "approximate":
                other.filter = self.filter
            if self.filter and self.filter.kind != "converging":
                other.prefer("switching_kalman")
        return self._others[key]

    def errors(self, free: Free, part: Part) -> Array:
        """Standardised: that part's residuals, or else the readings' one-step errors."""
        if self.direct and self.data.states is not None:
            problems = self._at(free, self._problems)
            return PartResiduals(problems, part, self.data.states).standardised
        found = attempt(lambda: np.vstack([run.residuals for run in self.runs(free, truth=True)]))
        y = self.data.series.observations
        return y * np.nan if found is None else found[:, : y.shape[1]]

    def log_densities(self, free: Free) -> Array | None:
        """Of the counted rows, unless the model or the filter rules those steps out."""
        rows = attempt(lambda: self._log_densities(free))
        return None if rows is None or not np.isfinite(rows[self._used]).all() else rows[self._used]

    @cached_property
    def filters(self) -> list[Candidate]:
        """Those that it can search with, the plainest first."""
        return searchable(self._compared[0])

    def prefer(self, method: str) -> None:
        """Search with that filter, if it applies."""
        self.filter = next((one for one in self.filters if one.method == method), self.filter)

    def choose_filter(self, free: Free) -> None:
        """The plainest that no other clearly beats at those steps.

        Unlike `filters.choose`, it asks for no filter's flag, since that needs more compiling.
        """
        rivals = self.filters
        if self.amended.form.truth:  # a reading without noise has no density
            rivals = [one for one in rivals if one.kind != "converging"][:1]
        if "points" in (grid := rivals[0]).settings:
            resolving = _resolving(grid, self._at(free, self._compared))
            rivals = [resolving] if resolving else [*rivals[1:], grid.finer() or grid]
        self.filter = rivals[0]
        if len(rivals) > 1:
            problems = self._at(free, self._problems)
            values = np.array([_log_likelihood(one, problems, self.data.seed) for one in rivals])
            self.filter = rivals[np.argmax(values >= values.max() - CLEAR_GAIN)]

    def consider_particles(self, free: Free) -> None:
        """Search with them if they do clearly better, at those steps or at none.

        A Gaussian filter cannot follow an impact, and would have the noise make up for that.
        """
        problem, chosen = self._compared[0], self.filter
        small = problem.symbolic.state_size <= MOST_PARTICLE_STATES
        if not (small and chosen and chosen.kind == "approximate"):
            return
        given, moved = (self._at(steps, self._compared) for steps in ({}, free))
        needed = _log_likelihood(chosen, moved) + CLEAR_GAIN
        for one in (one for one in candidates(problem) if one.method == "bootstrap"):
            if any(_log_likelihood(one, own, self.data.seed) > needed for own in (given, moved)):
                self.filter = one

    def runs(self, free: Free, truth: bool = False) -> list[FilterResult]:
        """On the observations alone, unless they may have the `truth` too."""
        if self.filter is None:
            self.choose_filter({})
        assert self.filter is not None
        problems = self._at(free, self._with_truth if truth else self._problems)
        self.budget.spend(self.filter, problems)
        return self.filter.runs(problems, self.data.seed)

    def _at(self, free: Free, problems: Sequence[Problem]) -> list[Problem]:
        if (parameters := self.amended.parameters(free)) is None:
            raise InputError("the model does not take those values")
        return [replace(one, parameters=parameters) for one in problems]

    def _log_densities(self, free: Free) -> Array:
        if not self.direct or (x := self.data.states) is None:
            return np.concatenate([run.log_densities for run in self.runs(free, truth=True)])
        (first,) = self._at(free, self._problems[:1])
        functions = batch.functions(first.symbolic)
        row = self._rows._replace(parameters=first.parameters)
        moving = functions.transition.log_density(x, np.roll(x, 1, axis=0), row)
        return moving + functions.observation.log_density(self.data.series.observations, x, row)

    @cached_property
    def _used(self) -> np.ndarray:
        """With true states, a sequence's first row is only where the others start from."""
        if not self.data.known:
            return self.data.counted
        return self.data.counted & (self.data.series.positions() > 0)

    @cached_property
    def _rows(self) -> batch.Row:
        return rows_of(self._problems)

    @cached_property
    def _problems(self) -> list[Problem]:
        return self._problems_of(self.data, blind=True)

    @cached_property
    def _with_truth(self) -> list[Problem]:
        return self._problems_of(self.data, blind=False)

    @cached_property
    def _compared(self) -> list[Problem]:
        return self._problems_of(self.data.leading(COMPARED_ROWS), blind=True)

    def _problems_of(self, data: Recorded, blind: bool) -> list[Problem]:
        if truth := list(self.amended.form.truth):
            assert data.states is not None
            shown = data.states[:, truth] * (np.nan if blind else 1)
            y = np.hstack([data.series.observations, shown])
            data = replace(data, series=replace(data.series, observations=y))
        return data.problems(self.amended.model)
