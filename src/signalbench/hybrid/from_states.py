"""Mend a model from true states, for some or all of its components and rows.

The likelihood finds the wrong parameters, and regression the wrong form. But on real recordings
the likeliest model often estimates the state worse than the given one did. So each recipe is
fitted on two folds, and judged by its filter's errors on the rows that they hold out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from signalbench.core.arrays import Array
from signalbench.filters.result import FilterResult
from signalbench.hybrid.added_terms import with_added_terms
from signalbench.hybrid.changes import changes_of
from signalbench.hybrid.doubts import Amended, is_noise, movable
from signalbench.hybrid.evidence import COMPARED_ROWS, Evidence, affordable, attempt
from signalbench.hybrid.families import FIRST_DEGREES
from signalbench.hybrid.judging import StateErrors, errors_at, tuned, widening_of
from signalbench.hybrid.learned import LearnedModel, final_filter
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.regressed import FormRegression
from signalbench.hybrid.repairs import PARTS, Part
from signalbench.hybrid.searching import RepairSearch, units_of
from signalbench.hybrid.sparse import rows_per_value
from signalbench.hybrid.stepwise import Hypothesis
from signalbench.models.tracing import trace

MOST_SEARCHED, MOST_JUDGED = 8000, 30_000  # rows
SECONDS = 1.5  # of the search by likelihood
FEWEST_ROWS = 30  # with truth, to hold any out
CLEAR_GAIN = 0.01  # in the held-out loss, which is the logarithm of a squared error
NATS = 250  # for each unit of that loss, so that filters are told apart by 2%
LOST = "even on its training rows it is further from the states than their mean is"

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
    tuned: bool = False


@dataclass(frozen=True, eq=False)
class Mending:
    """Of the `parts`' means and of all noise. An identified model needs no further `terms`."""

    amended: Amended
    data: Recorded
    parts: Sequence[Part]
    terms: bool = True
    known: dict[Any, Any] = field(default_factory=dict)  # what its methods have returned

    def learned(self) -> LearnedModel:
        recipe = self._best_recipe()
        final = self._made(recipe, self.data)
        model, judged = final.trimmed().model, self._judge.data
        data = replace(judged, states=self._judged(self.data).states)
        searched = self._filtering(final)
        errors = errors_at(searched, {}, data)
        doubtful = errors is None or errors.suit_particles
        assert searched.filter is not None
        few = data.leading(2 * COMPARED_ROWS)
        chosen = final_filter(
            model, data, searched.filter, doubtful, lambda runs: _score(runs, few)
        )
        size = trace(self.amended.given).state_size
        widening, reason = np.ones((2, size)), LOST
        data = few if chosen.kind == "converging" else data
        if runs := attempt(lambda: chosen.runs(data.problems(model), data.seed)):
            symbolic = runs[0].problem.symbolic
            widening[:] = widening_of([run.filtered() for run in runs], data, symbolic)
            if chosen.kind == "approximate" and (recipe.tuned or (widening != 1).any()):
                widening[1] = widening_of([run.smooth() for run in runs], data, symbolic)
            reason = LOST if _is_lost(StateErrors.of(runs, data), data) else ""
        changes = changes_of(self.amended.given, final)
        return LearnedModel(model, chosen, widening, changes, unreliable=reason)

    def _best_recipe(self) -> Recipe:
        changed = (found := self._likeliest) is not None and bool(found.free or found.complexity)
        given, likeliest = Recipe(), Recipe("likeliest" if changed else "given")
        if np.isfinite(self._states(self.data)).any(axis=1).sum() < FEWEST_ROWS:
            return likeliest
        # The likelihood has the more power, so its choice stands unless the states refute it.
        best = given if self._is_worse(likeliest, given) else likeliest
        plain = Recipe("likeliest means" if changed and self._moves_means else "given")
        moves = [*self._form_moves(plain)]
        if not moves and self._is_calibrated(best):
            return best
        current = self._best_of([given, plain])
        for change in moves:
            current = self._best_of([current, *(current._replace(**one) for one in change)])
            if "terms" in change[0] and plain != given and any(current.terms):
                current = self._best_of([current._replace(root=one.root) for one in (given, plain)])
        if self._regression(current, self.data).has_heavy_tails(
            "observation"
        ) and "normal" in movable(trace(self.amended.given), "observation"):
            current = self._best_of([current, current._replace(tails=True)])
        best = self._best_of([best, current])
        return (
            given
            if self._loss(best, robust=False) > self._loss(given, robust=False)
            and best != likeliest
            else best
        )

    def _form_moves(self, root: Recipe) -> Iterator[list[dict[str, Any]]]:
        """Each change of form that finds something in the residuals, in its variants."""
        if not self._regressible:
            return
        if (
            self.terms
            and "sensor_offset" in self._given.values
            and self._offsets(root.root, self.data).any()
        ):
            yield [{"offsets": True}]
        if self.terms and any(
            sums := [any(s) for s in self._with_terms(root.root, self.data).form.sums]
        ):
            yield [{"terms": shares} for shares in _variants(sums)]
            root = root._replace(terms=(1, 1))
        noisy = self._corrected(root._replace(correction="noise"), self.data).form.corrections
        if any(one and (one.noise_slopes.any() or any(root.terms)) for one in noisy):
            yield [{"correction": "noise"}]
        flexible = self._corrected(root._replace(correction="flexible"), self.data)
        if any(means := [bool(one and one.weights.any()) for one in flexible.form.corrections]):
            yield [{"correction": "flexible", "shares": s} for s in _variants(means)]

    def _best_of(self, recipes: Sequence[Recipe]) -> Recipe:
        """The first, unless a later one is clearly better, as it is or with its noise tuned."""
        best = recipes[0]
        for recipe in recipes:
            for trial in (recipe._replace(tuned=False), recipe._replace(tuned=True)):
                if trial.tuned and self._is_calibrated(trial._replace(tuned=False)):
                    continue
                if self._loss(trial) < self._loss(best) - CLEAR_GAIN:
                    best = trial
        return best

    def _loss(self, recipe: Recipe, robust: bool = True) -> float:
        errors = self._held_out(recipe)
        return np.inf if errors is None else errors.robust_loss if robust else errors.loss

    def _is_worse(self, recipe: Recipe, other: Recipe) -> bool:
        if recipe == other or (theirs := self._held_out(other)) is None:
            return False
        if (own := self._held_out(recipe)) is None:
            return True
        gain, error = own.gain_over(theirs)
        return gain < (-error if self._is_calibrated(recipe) else 0)

    def _is_calibrated(self, recipe: Recipe) -> bool:
        errors = self._held_out(recipe)
        return errors is not None and errors.is_calibrated

    @_remembered
    def _held_out(self, recipe: Recipe) -> StateErrors | None:
        parts = []
        for fold in self._folds:
            judged = self._judged(fold)
            if not (errors := errors_at(self._filtering(self._made(recipe, fold)), {}, judged)):
                return None
            parts.append(errors)
        first = self._judged(self._folds[0]).counted[:, None]
        return StateErrors(*(np.where(first, b, a) for a, b in zip(*parts, strict=True)))

    def _made(self, recipe: Recipe, data: Recorded) -> Amended:
        amended = self._corrected(recipe._replace(shares=(1, 1), tails=False, tuned=False), data)
        for part, share, own in zip(PARTS, recipe.shares, amended.form.corrections, strict=True):
            if own and own.weights.any():
                amended = amended.having(None, **{f"{part}_share": np.array([float(share)])})
        if recipe.tails:
            amended = amended.having(None, sensor_degrees=np.array([FIRST_DEGREES]))
        if recipe.tuned:
            amended = amended.settled(tuned(self._filtering(amended), self._judged(data)))
        return amended

    @_remembered
    def _corrected(self, recipe: Recipe, data: Recorded) -> Amended:
        amended = self._root(recipe.root, data)
        if any(recipe.terms):
            amended = self._with_terms(recipe.root, data)
            for name, share in zip(
                (f"{part}_weights" for part in PARTS), recipe.terms, strict=True
            ):
                if name in amended.values:
                    amended = amended.having(None, **{name: share * amended.values[name]})
        if recipe.offsets and not recipe.terms[1]:
            offsets = amended.values["sensor_offset"] + self._offsets(recipe.root, data)
            amended = amended.having(None, sensor_offset=offsets)
        if recipe.correction == "none":
            return amended
        means = self.parts if recipe.correction == "flexible" else ()
        return FormRegression(amended, data, self._completed).with_corrections(means)

    def _offsets(self, root: str, data: Recorded) -> Array:
        return FormRegression(self._root(root, data), data, self._completed).offsets()

    def _regression(self, recipe: Recipe, data: Recorded) -> FormRegression:
        return FormRegression(self._made(recipe._replace(tuned=False), data), data, self._completed)

    @_remembered
    def _with_terms(self, root: str, data: Recorded) -> Amended:
        return FormRegression(self._root(root, data), data, self._completed).with_terms(self.parts)

    @_remembered
    def _root(self, root: str, data: Recorded) -> Amended:
        if root == "given" or (best := self._likeliest) is None:
            return self._given
        if data is not self.data:
            evidence = best.evidence.on(self._searched(data))
            best = Hypothesis.at(evidence, best.free).climbed(tolerance=5)
        settled = best.settled()
        if root == "likeliest":
            values = {name: one for name, one in settled.values.items() if name != "truth_noise"}
            return replace(
                settled,
                form=replace(settled.form, truth=()),
                values=values,
                units=self._given.units,
            )
        means = {one: step for one, step in best.free.items() if not is_noise(settled, one)}
        return replace(self._given.settled(means), intervals=settled.intervals)

    @cached_property
    def _likeliest(self) -> Hypothesis | None:
        own = self.terms or not self._exact  # least squares has found an identified model's
        search = RepairSearch(
            self._given,
            self._searched(self.data),
            self.parts if own else (),
            self._exact,
            own,
            SECONDS,
        )
        if not (best := attempt(lambda: search.best)):
            return None
        # No regression can mend the form of a state that has no truth, but the likelihood can.
        hidden = len(self.data.known) < self._states(self.data).shape[1]
        errors = np.nan_to_num(best.evidence.errors(best.free, "observation"))
        if hidden and all(rows_per_value(column) == 1 for column in errors.T):
            best = with_added_terms(search, best)
        return best.climbed()

    @property
    def _moves_means(self) -> bool:
        assert self._likeliest is not None
        return not all(is_noise(self.amended, one) for one in self._likeliest.free)

    @cached_property
    def _given(self) -> Amended:
        """With a start that is wide enough for the first true states."""
        amended, firsts, chosen = self.amended, self.data.unseen_firsts(), self._judge.filter
        runs = chosen and attempt(lambda: chosen.runs(firsts.problems(amended.model)))
        if runs and firsts.known and "start_noise" in amended.values:
            squares, variances = StateErrors.of(runs, firsts)
            far = column_means(squares / variances) > 1 + 15 / np.sqrt(len(runs))
            added = np.zeros(len(amended.values["start_noise"]))
            added[firsts.known] = 4 * column_means(squares) * far
            amended = amended.having(None, start_noise=added)
        return replace(amended, units=units_of(self._judge))

    @cached_property
    def _judge(self) -> Evidence:
        """The given model's filter, which sees no truth."""
        data = self._judged(self.data)
        evidence, few = (
            Evidence(self.amended, replace(data, states=None)),
            data.leading(COMPARED_ROWS),
        )
        evidence.choose_filter({}, lambda runs: _score(runs, few))
        return evidence

    def _filtering(self, amended: Amended) -> Evidence:
        return self._judge.of(amended)

    @cached_property
    def _regressible(self) -> bool:
        symbolic = trace(self.amended.given)
        return symbolic.traceable and not any(symbolic.lacks(part, "moments") for part in PARTS)

    @cached_property
    def _completed(self) -> Array:
        """The true states, and the smoother's for any that have no truth."""
        states = self._states(self.data)
        if len(self.data.known) == states.shape[1]:
            return states
        runs = attempt(lambda: Evidence(self._given, self.data).runs({}, truth=True))
        smoothed = np.vstack([run.smooth().mean for run in runs]) if runs else states
        return np.where(np.isin(np.arange(states.shape[1]), self.data.known), states, smoothed)

    @cached_property
    def _exact(self) -> bool:
        if not np.isfinite(self._states(self.data)).all():
            return False
        if not self._regressible:
            return True
        amended = self._with_terms("given", self.data) if self.terms else self._given
        return not FormRegression(amended, self.data, self._completed).truth_is_noisy()

    @cached_property
    def _folds(self) -> list[Recorded]:
        return self.data.folds(len(self._judged(self.data).series))

    @_remembered
    def _judged(self, data: Recorded) -> Recorded:
        return affordable(data, trace(self.amended.given), MOST_JUDGED)

    def _searched(self, data: Recorded) -> Recorded:
        if self._exact:
            return data.leading(MOST_JUDGED)
        return affordable(data, trace(self.amended.given), MOST_SEARCHED)

    @staticmethod
    def _states(data: Recorded) -> Array:
        assert data.states is not None
        return data.states


def _variants(present: Sequence[bool]) -> list[Shares]:
    return [(1, 1), (1, 0), (0, 1)] if all(present) else [(1, 1)]


def _score(runs: Sequence[FilterResult], data: Recorded) -> float:
    return -NATS * StateErrors.of(runs, data).loss


def _is_lost(errors: StateErrors, data: Recorded) -> bool:
    assert data.states is not None
    spreads = np.nanvar(data.states[:, data.known], axis=0)
    enough = np.isfinite(errors.squares).sum(axis=0).min() >= 100 and (spreads > 0).all()
    return bool(enough and errors.loss > np.log(2 * spreads).mean())
