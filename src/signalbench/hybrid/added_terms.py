"""Mend a model's form by its likelihood, with a sparse sum added to one part's means.

The rows' scores in every weight make the likelihood a quadratic, and so a linear regression, in
which terms are chosen as they are from true states. That step alternates with refitting the noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.evidence import Free
from signalbench.hybrid.modifications import GAUSSIAN_LIKE, Direction, is_noise, movable
from signalbench.hybrid.moments import rows_of
from signalbench.hybrid.regressed import DEGREE
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.sparse import regress, select, term_costs
from signalbench.hybrid.stepwise import TOLERANCE, Hypothesis, unexplained
from signalbench.hybrid.terms import Library, design
from signalbench.models.tracing import trace

MOST_WEIGHTS, MOST_CHOSEN = 120, 40
ROWS_PER_WEIGHT = 2
ROUNDS = 10
LARGEST_ERROR = 4.0  # standard deviations, so that a few outliers decide nothing
HINT = 0.003  # the share of the squared errors that must be foreseeable


def with_added_terms(search: RepairSearch, best: Hypothesis) -> Hypothesis:
    """The `best` repairs, or else better ones that have terms added to one of the parts.

    Terms are tried if the state can foresee the errors, or if many repairs may stand in for them.
    """
    given, start, chosen = trace(search.amended.given), best, best.evidence.filter
    if not given.traceable or not chosen or chosen.random or not (seen := Regressors.of(best)):
        return best
    for part in search.parts:
        places = np.flatnonzero(np.isin(movable(given, part), GAUSSIAN_LIKE))
        room = min(MOST_WEIGHTS, seen.errors.shape[1] // ROWS_PER_WEIGHT) // max(len(places), 1)
        if not len(places) or room <= len(seen.variables):
            continue
        library = Library.of(seen.variables, seen.periods, DEGREE, room)
        if sum(one.repair for one in start.free) > 1 or seen.share_foreseen(library) > HINT:
            best.evidence.budget.left = max(best.evidence.budget.left, 0) + search.seconds / 3
            terms = _AddedTerms(search, start, part, library, places, seen.variables)
            best = search.better(best, terms.fitted(needed=search.hopeful_score(best)))
    return best


class Regressors(NamedTuple):
    """The one-step errors, and what was known before each. Arrays are (count, rows)."""

    errors: Array
    variables: Array  # the last row's estimate of the state, and the inputs
    periods: Array

    @classmethod
    def of(cls, one: Hypothesis) -> Regressors | None:
        data, given = one.evidence.data, trace(one.evidence.amended.given)
        later = data.series.positions() > 0
        if not later.any() or not one.runs or len(one.innovations) != len(later):
            return None
        means = np.vstack([run.mean[:, : given.state_size] for run in one.runs])
        inputs = rows_of([run.problem for run in one.runs]).inputs
        variables = np.hstack([np.roll(means, 1, axis=0), inputs])[later].T
        errors = np.clip(np.nan_to_num(one.innovations), -LARGEST_ERROR, LARGEST_ERROR)[later].T
        return cls(errors, variables, np.append(given.state_periods, data.periods_of(inputs)))

    def share_foreseen(self, library: Library) -> float:
        """Of any reading's squared errors, by a sparse regression; 0 if that finds no term."""
        fitted = regress(library, design(library.terms, self.variables), self.errors)
        squares = np.sum(self.errors**2, axis=1)
        return float(np.max((squares - np.sum(fitted.residuals**2, axis=1)) / (squares + 1e-300)))


class _AddedTerms:
    """The given means with every term of the library added at those `places`, at zero weight."""

    def __init__(
        self,
        search: RepairSearch,
        best: Hypothesis,
        part: Part,
        library: Library,
        places: np.ndarray,
        variables: Array,
    ) -> None:
        self._search, self._best, self._part = search, best, part
        amended, terms, copies = best.evidence.amended, library.terms, len(places)
        size = len(movable(trace(amended.given), part))
        sums = tuple(tuple(terms) if i in places else () for i in range(size))
        self._evidence = best.evidence.of(amended.with_terms(part, sums))
        # In this order the copies of each term lie together, and so do the library's groups.
        order = np.arange(copies * len(terms)).reshape(copies, -1).T.ravel().tolist()
        self._weights = [Direction(f"{part}_weights", (place,)) for place in order]
        self._costs = np.repeat(term_costs(library, 2), copies) + 2 * np.log(copies)
        self._ends = [end * copies for end in library.ends]
        sizes = np.repeat(np.sqrt(np.mean(design(terms, variables) ** 2, axis=1)), copies)
        self._evidence.steps.update(zip(self._weights, 1e-6 / sizes, strict=True))
        # Terms are chosen by the extended filter, unless the given model already needs a grid.
        self._quick = self._evidence.on(search.data)
        self._quick.budget = self._evidence.budget
        if best.evidence.filter and best.evidence.filter.kind != "converging":
            self._quick.use_extended_filter()

    def fitted(self, needed: float) -> Hypothesis | None:
        """With the chosen weights free, unless there are none or it nears no `needed` score."""
        others, weights = self._start(), np.zeros(len(self._weights))
        for left in reversed(range(ROUNDS)):
            if (here := self._at(weights, others)).rows is None:
                return None
            scores = unexplained(here.scores(self._weights), here.scores(others))
            gram = scores @ scores.T
            product, aim = scores.sum(axis=1) + gram @ weights, np.zeros(len(weights))
            found = select(gram, product, np.negative, self._costs, self._ends, MOST_CHOSEN)
            aim[found.chosen] = found.weights
            trials = [aim, *(weights + share * (aim - weights) for share in (0, 2, 0.5, 0.2))]
            weights = max(trials, key=lambda trial: _penalised(self._at(trial, others)))
            there = self._at(weights, others).climbed(among=others)
            others, gain = {d: there.free[d] for d in others}, _penalised(there) - _penalised(here)
            if _penalised(there) + left * gain < needed:
                return None
            if gain < TOLERANCE or self._quick.budget.left < 0:
                break
        if not weights.any():
            return None
        if self._evidence.filter is None:
            self._evidence.choose_filter(there.free)
        stepwise = self._search.stepwise
        return stepwise.refitted(Hypothesis.at(self._evidence, there.free, stepwise.penalty))

    def _at(self, weights: Array, others: Free) -> Hypothesis:
        moved = {one: float(w) for one, w in zip(self._weights, weights, strict=True) if w}
        return Hypothesis.at(self._quick, others | moved, self._costs[weights != 0].sum() / 2)

    def _start(self) -> Free:
        """The model's own parameters that were freed, and that part's noise, free to make up."""
        amended, moving = self._evidence.amended, self._part == "transition"
        own = {
            one: step
            for one, step in self._best.free.items()
            if not one.repair and (moving or not is_noise(amended, one))
        }
        current = Hypothesis.at(self._quick, self._search.given.free | own)
        for noise in amended.whole("process_noise") * moving + amended.whole("sensor_scale"):
            steps = range(0, 24, 2) if amended.is_on_bound(noise) else range(-2, 5, 2)
            options = (current.moved(current.free | {noise: float(step)}) for step in steps)
            current = max(options, key=lambda one: one.log_likelihood)
        return current.climbed().free


def _penalised(one: Hypothesis) -> float:
    return one.log_likelihood - one.complexity
