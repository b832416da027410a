"""Mend a model's form by its likelihood, with a sparse sum added to one part's means.

The rows' scores in every weight make the likelihood a quadratic, and so a linear regression, in
which terms are chosen as they are from true states. That step alternates with refitting the noise.
"""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.choice import CLEAR_GAIN
from signalbench.hybrid.evidence import Free
from signalbench.hybrid.modifications import GAUSSIAN_LIKE, Direction, is_noise, movable
from signalbench.hybrid.moments import rows_of
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.regressed import DEGREE
from signalbench.hybrid.repairs import Part
from signalbench.hybrid.searching import RepairSearch
from signalbench.hybrid.sparse import regress, select, term_costs
from signalbench.hybrid.stepwise import TOLERANCE, Hypothesis, unexplained
from signalbench.hybrid.terms import Library, design
from signalbench.models.tracing import trace

MOST_WEIGHTS, MOST_CHOSEN = 120, 40
ROWS_PER_WEIGHT = 2
ROUNDS, RIDGES = 10, (1e-6, 1e-4, 1e-2)
LARGEST_ERROR = 4.0  # standard deviations, so that a few outliers decide nothing
HINT = 0.003  # the share of the squared errors that must be foreseeable


def with_added_terms(search: RepairSearch, best: Hypothesis) -> Hypothesis:
    """The `best` repairs, or else better ones that have terms added to one of the parts.

    Terms are tried if the state can foresee the errors, or if many repairs may stand in for them.
    """
    given, chosen = trace(search.amended.given), best.evidence.filter
    if not given.traceable or not chosen or chosen.random or not (seen := Regressors.of(best)):
        return best
    needed, fits = search.hopeful_score(best), []
    for part in search.parts:
        places = np.flatnonzero(np.isin(movable(given, part), GAUSSIAN_LIKE))
        room = min(MOST_WEIGHTS, seen.errors.shape[1] // ROWS_PER_WEIGHT) // max(len(places), 1)
        if not len(places) or room <= len(seen.variables):
            continue
        library = Library.of(seen.variables, seen.periods, DEGREE, room)
        if search.likeliest.is_patchwork or seen.share_foreseen(library) > HINT:
            best.evidence.budget.allow(search.seconds * 2 / 3)
            terms = _AddedTerms(search, part, library, places, seen.variables)
            if found := terms.fitted(needed):
                fits.append((terms, found))
                needed = max(needed, _penalised(found) - CLEAR_GAIN)
    for terms, found in fits:
        best = search.better(best, terms.kept(found) if _penalised(found) > needed else None)
    return best


class Regressors(NamedTuple):
    """The one-step errors, and what was known before each. Arrays are (count, rows)."""

    errors: Array  # with NaN where a reading is missing
    variables: Array  # the last row's estimate of the state, and the inputs
    periods: Array

    @classmethod
    def of(cls, one: Hypothesis) -> Regressors | None:
        data, given = one.evidence.data, trace(one.evidence.amended.given)
        later = data.series.positions() > 0
        if not later.any() or not one.runs:
            return None
        means = np.vstack([run.mean[:, : given.state_size] for run in one.runs])
        inputs = rows_of([run.problem for run in one.runs]).inputs
        variables = np.hstack([np.roll(means, 1, axis=0), inputs])[later].T
        errors = np.clip(one.innovations, -LARGEST_ERROR, LARGEST_ERROR)[later].T
        return cls(errors, variables, np.append(given.state_periods, data.periods_of(inputs)))

    def share_foreseen(self, library: Library) -> float:
        """Of any reading's errors, or of their sizes, by a sparse regression."""
        sizes = np.abs(self.errors) - column_means(np.abs(self.errors.T))[:, None]
        targets = np.nan_to_num(np.vstack([self.errors, sizes]))
        fitted = regress(library, design(library.terms, self.variables), targets, 1, 0)
        squares = np.sum(targets**2, axis=1)
        return float(np.max((squares - np.sum(fitted.residuals**2, axis=1)) / (squares + 1e-300)))


class _AddedTerms:
    """The given means with every term of the library added at those `places`, at zero weight."""

    def __init__(
        self,
        search: RepairSearch,
        part: Part,
        library: Library,
        places: np.ndarray,
        variables: Array,
    ) -> None:
        self._search, self._part, self._base = search, part, search.likeliest.evidence
        amended, terms, copies = self._base.amended, library.terms, len(places)
        size = len(movable(given := trace(amended.given), part))
        self._sums = tuple(tuple(terms) if i in places else () for i in range(size))
        self._quick = self._base.of(amended.with_terms(part, self._sums))
        if self._base.filter and self._base.filter.kind != "converging":
            self._quick.prefer("extended_kalman")
        # In this order the copies of each term lie together, and so do the library's groups.
        order = np.arange(copies * len(terms)).reshape(copies, -1).T.ravel().tolist()
        self._weights = [Direction(f"{part}_weights", (place,)) for place in order]
        self._costs = np.repeat(term_costs(library, 2), copies) + 2 * np.log(copies)
        self._ends = [end * copies for end in library.ends]
        sizes = np.repeat(np.sqrt(np.mean(design(terms, variables) ** 2, axis=1)), copies)
        sensed = given.observation.free_symbols
        read = np.array([part == "transition" and given.state[i] in sensed for i in places])
        self._of_read_states = np.tile(read & ~read.all(), len(terms))
        self._quick.steps.update(zip(self._weights, 1e-6 / sizes, strict=True))

    def fitted(self, needed: float) -> Hypothesis | None:
        """With the chosen weights free, unless there are none or it nears no `needed` score.

        A hidden state means what the equations of the read states make of it. So those are left
        as they are at first, or the terms could give it other coordinates.
        """
        others = self._start()
        here = self._at(np.zeros(len(self._weights)), others)
        for barred in (self._of_read_states, False) if self._of_read_states.any() else (False,):
            for left in reversed(range(ROUNDS)):
                if here.rows is None:
                    return None
                before, here = here, self._stepped(here, others, barred)
                others = {one: here.free[one] for one in others}
                gain = _penalised(here) - _penalised(before)
                hopeless = _penalised(here) + left * gain < needed
                if gain < TOLERANCE or hopeless or self._quick.budget.left < 0:
                    break
        return here if len(here.free) > len(others) and _penalised(here) > needed else None

    def _stepped(self, here: Hypothesis, others: Free, barred: np.ndarray | bool) -> Hypothesis:
        """Terms that nearly cancel take the quadratic too far, so it is tried with ridges too."""
        weights = np.array([here.free.get(one, 0.0) for one in self._weights])
        scores = unexplained(here.scores(self._weights), here.scores(others))
        gram, costs, trials = scores @ scores.T, np.where(barred, 1e100, self._costs), [here]
        product, guess = scores.sum(axis=1) + gram @ weights, np.flatnonzero(weights).tolist()
        for ridge in RIDGES:
            damped, aim = gram + ridge * np.diag(gram.diagonal()), np.zeros(len(weights))
            found = select(damped, product, np.negative, costs, self._ends, MOST_CHOSEN, guess)
            aim[found.chosen] = found.weights
            moved = (aim, *(weights + share * (aim - weights) for share in (2, 0.5, 0.2)))
            trials += [self._at(one, others) for one in moved]
        return max(trials, key=_penalised).climbed(among=others)

    def kept(self, found: Hypothesis) -> Hypothesis:
        """In a model that has the chosen terms alone, with the filter that it needs."""
        chosen, places = sorted(found.free.keys() & self._weights), count()
        used = {one.places[0] for one in chosen}
        sums = tuple(tuple(term for term in own if next(places) in used) for own in self._sums)
        evidence = self._base.of(self._base.amended.with_terms(self._part, sums))
        renumbered = {one: one._replace(places=(place,)) for place, one in enumerate(chosen)}
        evidence.steps.update({new: self._quick.steps[old] for old, new in renumbered.items()})
        free = {renumbered.get(one, one): step for one, step in found.free.items()}
        if evidence.filter is None:
            evidence.choose_filter(free)
        stepwise = self._search.stepwise
        return stepwise.refitted(Hypothesis.at(evidence, free, stepwise.penalty))

    def _at(self, weights: Array, others: Free) -> Hypothesis:
        moved = {one: float(w) for one, w in zip(self._weights, weights, strict=True) if w}
        return Hypothesis.at(self._quick, others | moved, self._costs[weights != 0].sum() / 2)

    def _start(self) -> Free:
        """That part's noise, free to make up, and the own parameters of any but a patchwork."""
        amended, moving = self._base.amended, self._part == "transition"
        likeliest = self._search.likeliest
        own = {
            one: step
            for one, step in ({} if likeliest.is_patchwork else likeliest.free).items()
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
