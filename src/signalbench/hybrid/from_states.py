"""Mend a model from true states, for some or all of its components and rows.

The likelihood finds the wrong parameters, and regression the wrong form. But on real recordings
the likeliest model often estimates the state worse than the given one did. So each recipe is
fitted on two folds, and judged by its filter's errors on the rows that they hold out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
from scipy import ndimage

from signalbench.core.arrays import Array
from signalbench.filters.choice import Candidate
from signalbench.hybrid import judging
from signalbench.hybrid.added_terms import with_added_terms
from signalbench.hybrid.changes import changes_of
from signalbench.hybrid.evidence import Budget, Evidence, Free, affordable, attempt
from signalbench.hybrid.families import FIRST_DEGREES
from signalbench.hybrid.judging import Fold, StateErrors, Trial
from signalbench.hybrid.learned import LearnedModel
from signalbench.hybrid.modifications import Amended, is_noise, movable
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Mask, Recorded
from signalbench.hybrid.regressed import FormRegression
from signalbench.hybrid.repairs import PARTS, Form, Part
from signalbench.hybrid.searching import RepairSearch, units_of
from signalbench.hybrid.sparse import rows_per_value
from signalbench.hybrid.stepwise import Hypothesis
from signalbench.models.base import Model
from signalbench.models.tracing import trace

MOST_SEARCHED, MOST_JUDGED = 5000, 30_000  # rows
SECONDS = 0.7  # of the search by likelihood
FEWEST_ROWS = 30  # with truth, to hold any out
LONGEST_GAP = 21  # rows without truth, across which a wrong move is still seen
SILENT = -14.0  # in the logarithm of a variance

Shares = tuple[float, float]  # of the transition's and of the observation's
Method = TypeVar("Method", bound=Callable[..., Any])


def _remembered(method: Method) -> Method:
    """Like `functools.cache`, but for no longer than the instance lives."""

    @wraps(method)
    def remembering(self: Mending, *arguments: Any) -> Any:
        if (key := (method, *arguments)) not in self.known:
            self.known[key] = method(self, *arguments)
        return self.known[key]

    return cast(Method, remembering)


class Recipe(NamedTuple):
    """How to make a model from training rows."""

    root: Literal["given", "likeliest", "likeliest means"] = "given"
    offsets: bool = False  # whether each reading is moved by its median error
    terms: Shares = (0, 0)
    correction: Literal["none", "noise", "flexible"] = "none"
    shares: Shares = (1, 1)  # of a flexible correction's change to the means
    tails: bool = False  # whether the sensors' noise becomes Student's t


@dataclass(frozen=True, eq=False)
class Tried(Trial):
    recipe: Recipe


@dataclass(frozen=True, eq=False)
class Mending:
    """Of the `parts`' means and of all noise. An identified model comes with how to `draft` it."""

    amended: Amended
    data: Recorded
    parts: Sequence[Part]
    draft: Callable[[Recorded], Amended] | None = None
    abrupt: bool = False  # whether the dynamics change at a threshold
    known: dict[Any, Any] = field(default_factory=dict)  # what its methods have returned

    def learned(self) -> LearnedModel:
        best = self._best()
        final = self._made(best.recipe, self.data).settled(best.noise)
        size = trace(self.amended.given).state_size
        found = judging.with_filter(final.trimmed().model, self._judged(self.data), best, size)
        # Values that the likelihood moved in one draft have no place in another.
        lasts = not self.draft or final.given == self.amended.given
        refit = partial(self._refitted, best) if lasts else None
        return replace(found, changes=changes_of(self.amended.given, final), refit=refit)

    def _refitted(self, best: Tried, held_out: Mask) -> Model:
        """By the same recipe, without the truth of those rows."""
        fold = replace(self.data, held_out=held_out)
        root = self._root(best.recipe.root, fold)
        if self.draft:
            kept = np.where(held_out[:, None], np.nan, self._states)
            own = self.draft(replace(self.data, states=kept))
            root = replace(root, given=own.given, form=replace(root.form, start=own.form.start))
        return self._made(best.recipe, fold, root).settled(best.noise).trimmed().model

    def _best(self) -> Tried:
        changed = (found := self._likeliest) is not None and bool(found.free or found.complexity)
        given = self._tried(Recipe())
        best = self._tried(Recipe("likeliest")) if changed else given
        if np.isfinite(self._states).any(axis=1).sum() < FEWEST_ROWS:
            return best
        # The likelihood has the more power, so its choice stands unless the states refute it.
        if given.beats(best) or (given.loss < best.loss and not best.is_calibrated):
            best = given
        moves_means = found and not all(is_noise(self.amended, one) for one in found.free)
        plain = Recipe("likeliest means" if moves_means else "given")
        changes = self._offsets, self._terms, self._noises, self._corrections
        if best.is_calibrated and not any(change(plain) for change in changes):
            return best
        current = self._best_of(given, [*dict.fromkeys([given.recipe, plain])])
        for change in (*changes, self._tails):
            current = self._best_of(current, change(current.recipe))
            if change == self._terms and any(current.recipe.terms) and plain != given.recipe:
                other = plain if current.recipe.root == "given" else given.recipe
                current = self._best_of(current, [current.recipe._replace(root=other.root)])
        return current if current.is_lower(best) else best

    # Each change of form gives its variants of a recipe, if it finds something in the residuals.

    def _offsets(self, recipe: Recipe) -> list[Recipe]:
        root = self._root(recipe.root, self.data)
        applies = self._regressible and not self.draft and "sensor_offset" in root.values
        found = applies and self._regression(root, self.data).offsets().any()
        return [recipe._replace(offsets=True)] if found else []

    def _terms(self, recipe: Recipe) -> list[Recipe]:
        if self.draft:  # which has its terms already
            return []
        forms = self._forms(recipe._replace(terms=(1, 1)))
        found = [any(any(form.sums[place]) for form in forms) for place in (0, 1)]
        return [recipe._replace(terms=shares) for shares in _variants(found)]

    def _noises(self, recipe: Recipe) -> list[Recipe]:
        recipe = recipe._replace(correction="noise")
        found = (one for form in self._forms(recipe) for one in form.corrections if one)
        return [recipe] * any(one.noise_slopes.any() or any(recipe.terms) for one in found)

    def _corrections(self, recipe: Recipe) -> list[Recipe]:
        recipe = recipe._replace(correction="flexible")
        parts = zip(*(form.corrections for form in self._forms(recipe)), strict=True)
        found = [any(one and one.weights.any() for one in own) for own in parts]
        return [recipe._replace(shares=shares) for shares in _variants(found)]

    def _tails(self, recipe: Recipe) -> list[Recipe]:
        if not self._regressible or "normal" not in movable(
            trace(self._given.given), "observation"
        ):
            return []
        regression = self._regression(self._made(recipe, next(iter(self._folds))), self.data)
        return [recipe._replace(tails=True)] * regression.has_heavy_tails("observation")

    def _forms(self, recipe: Recipe) -> list[Form]:
        return [self._made(recipe, fold).form for fold in self._folds if self._regressible]

    def _best_of(self, current: Tried, recipes: Sequence[Recipe]) -> Tried:
        """The best of those, with the noise that suits it, unless the `current` one is as good."""
        trials = [self._tried(recipe) for recipe in recipes]
        measured = [self._measured(one.recipe) for one in trials if not one.is_calibrated]
        best = min([*trials, *measured], key=lambda one: one.loss, default=current)
        best = best if best is current or best.is_calibrated else best.tuned()
        # Among so many recipes some would gain by chance, so a new one must gain a standard error.
        if best.is_lower(current) if best.recipe == current.recipe else best.beats(current):
            return best
        # Dynamics that drift far less are better, though a few runs' errors may not show it.
        sure = best.recipe.terms[0] > current.recipe.terms[0] and self._drifts_less(best, current)
        return best if sure and not current.beats(best) else current

    def _drifts_less(self, one: Tried, other: Tried) -> bool:
        """Whether the long-run variance of its true states' residuals is under half the other's."""
        own, theirs = (self._measured(each.recipe).noise for each in (one, other))
        changes = [own[d] - theirs[d] for d in own.keys() & theirs if d.name == "process_scale"]
        return sum(changes) < -np.log(2) * len(self.data.known)

    @_remembered
    def _tried(self, recipe: Recipe) -> Tried:
        models = [self._made(recipe, fold) for fold in self._folds]
        like = self._filter_with_terms if recipe.terms[0] and self._exact else self._filter
        chosen = judging.filter_like(like, models[0], self._judged(self.data))
        pairs = zip(models, self._folds.values(), strict=True)
        return Tried([Fold(model, chosen, judged) for model, judged in pairs], {}, recipe)

    @_remembered
    def _measured(self, recipe: Recipe) -> Tried:
        """With the noise that its residuals have in the long run."""
        if not self._regressible:
            return self._tried(recipe)
        models = {fold: self._made(recipe, fold) for fold in self._folds}
        steps = judging.long_run_noise(models, self._completed)
        return replace(self._tried(recipe), noise=steps | self._silenced)

    def _made(self, recipe: Recipe, data: Recorded, root: Amended | None = None) -> Amended:
        root = root or self._root(recipe.root, data)
        amended = self._corrected(root, recipe.offsets, recipe.terms, recipe.correction, data)
        for part, share, own in zip(PARTS, recipe.shares, amended.form.corrections, strict=True):
            if own and own.weights.any():
                amended = amended.having(None, **{f"{part}_share": np.array([float(share)])})
        if recipe.tails:
            amended = amended.having(None, sensor_degrees=np.array([FIRST_DEGREES]))
        return amended

    @_remembered
    def _corrected(
        self, root: Amended, offsets: bool, terms: Shares, correction: str, data: Recorded
    ) -> Amended:
        amended = self._with_terms(root, data) if any(terms) else root
        for part, share in zip(PARTS, terms, strict=True):
            if any(terms) and (name := f"{part}_weights") in amended.values:
                amended = amended.having(None, **{name: share * amended.values[name]})
        if offsets and not terms[1]:
            moved = amended.values["sensor_offset"] + self._regression(root, data).offsets()
            amended = amended.having(None, sensor_offset=moved)
        if correction == "none":
            return amended
        means = self.parts if correction == "flexible" else ()
        return self._regression(amended, data).with_corrections(means)

    @_remembered
    def _with_terms(self, root: Amended, data: Recorded) -> Amended:
        """If few successive rows have truth, the smoother's states bridge its short gaps."""
        known = np.isfinite(self._states)
        if 2 * np.sum(known[1:] & known[:-1]) < known.sum():
            near = known | ndimage.binary_closing(known, np.ones((LONGEST_GAP, 1)))
            data = replace(data, states=np.where(near, self._completed, np.nan))
        return self._regression(root, data).with_terms(self.parts)

    def _regression(self, amended: Amended, data: Recorded) -> FormRegression:
        return FormRegression(amended, data, self._completed)

    @_remembered
    def _root(self, root: str, data: Recorded) -> Amended:
        if root == "given" or (best := self._likeliest_on(data)) is None:
            return self._given
        settled = best.settled()
        if root == "likeliest":
            values = {name: one for name, one in settled.values.items() if name != "truth_noise"}
            form = replace(settled.form, truth=())
            return replace(settled, form=form, values=values, units=self._given.units)
        means = {
            one: step
            for one, step in best.free.items()
            if not (is_noise(settled, one) or one.name.endswith("_weights"))
        }
        return replace(self._given.settled(means), intervals=settled.intervals)

    @_remembered
    def _likeliest_on(self, data: Recorded) -> Hypothesis | None:
        if data is self.data or (best := self._likeliest) is None:
            return self._likeliest
        evidence = best.evidence.on(self._searched(data))
        evidence.budget = Budget(SECONDS / 4)
        return Hypothesis.at(evidence, best.free).climbed()

    @cached_property
    def _likeliest(self) -> Hypothesis | None:
        own = not (self.draft and self._exact)  # least squares has found an identified model's
        rows, parts = self._searched(self.data), self.parts if own else ()
        search = RepairSearch(self._given, rows, parts, self._exact, own, SECONDS)
        if not (best := attempt(lambda: search.best)):
            return None
        # No regression can mend the form of a state that has no truth, but the likelihood can.
        hidden = len(self.data.known) < self._states.shape[1]
        if hidden and "sensor_memory" not in best.evidence.amended.values:
            errors = np.nan_to_num(best.evidence.errors(best.free, "observation"))
            if all(rows_per_value(column) == 1 for column in errors.T):
                best = with_added_terms(search, best)
        return best.climbed()

    @cached_property
    def _given(self) -> Amended:
        """With a start that is wide enough for the first true states."""
        amended, firsts = self.amended, self.data.unseen_firsts()
        runs = attempt(lambda: self._filter.runs(firsts.problems(amended.model)))
        if runs and firsts.known and "start_noise" in amended.values:
            squares, variances = StateErrors.of(runs, firsts)
            far = column_means(squares / variances) > 1 + 15 / np.sqrt(len(runs))
            added = np.zeros(len(amended.values["start_noise"]))
            added[firsts.known] = 4 * column_means(squares) * far
            amended = amended.having(None, start_noise=added)
        blind = Evidence(self.amended, replace(self._judged(self.data), states=None))
        blind.filter = self._filter
        return replace(amended, units=units_of(blind))

    @cached_property
    def _filter(self) -> Candidate:
        return judging.quickest_filter(self.amended.model, self._judged(self.data), self.abrupt)

    @cached_property
    def _filter_with_terms(self) -> Candidate:
        """Under wrong dynamics, a finer filter cannot show its worth."""
        mended = self._with_terms(self._given, next(iter(self._folds)))
        return judging.quickest_filter(mended.model, self._judged(self.data), self.abrupt)

    @cached_property
    def _silenced(self) -> Free:
        """The steps that take the hidden states' noise away, unless the true states refute that.

        A hidden state that wanders would take up what a correction should learn.
        """
        given = self._tried(Recipe())
        silent = dict.fromkeys(judging.hidden_noise(self._given, self.data.known), SILENT)
        return {} if not silent or given.beats(replace(given, noise=silent)) else silent

    @cached_property
    def _completed(self) -> Array:
        """The true states, and the smoother's wherever there is no truth."""
        if (known := np.isfinite(self._states)).all():
            return self._states
        runs = attempt(lambda: Evidence(self._given, self.data).runs(self._silenced, truth=True))
        smoothed = np.vstack([run.smooth().mean for run in runs]) if runs else np.nan
        return np.where(known, self._states, smoothed)

    @cached_property
    def _regressible(self) -> bool:
        symbolic = trace(self.amended.given)
        return symbolic.traceable and not any(symbolic.lacks(part, "moments") for part in PARTS)

    @cached_property
    def _exact(self) -> bool:
        if not np.isfinite(self._states).all():
            return False
        if not self._regressible:
            return True
        amended = self._given if self.draft else self._with_terms(self._given, self.data)
        return not self._regression(amended, self.data).truth_is_noisy()

    @cached_property
    def _folds(self) -> dict[Recorded, Recorded]:
        """What each learns from, and the sequences that it is judged on."""
        folds = self.data.folds(len(self._judged(self.data).series))
        return {fold: judging.held_out_sequences(self._judged(fold)) for fold in folds}

    @_remembered
    def _judged(self, data: Recorded) -> Recorded:
        return affordable(data, trace(self.amended.given), MOST_JUDGED)

    def _searched(self, data: Recorded) -> Recorded:
        if self._exact:
            return data.leading(MOST_JUDGED)
        return affordable(data, trace(self.amended.given), MOST_SEARCHED)

    @property
    def _states(self) -> Array:
        assert self.data.states is not None
        return self.data.states


def _variants(present: Sequence[bool]) -> list[Shares]:
    return [(1, 1), (1, 0), (0, 1)] if all(present) and present else [(1, 1)] * any(present)
