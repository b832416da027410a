"""Mend a model's form from true states, by regression on its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid import ridge
from signalbench.hybrid.dynamics import MOST_TERMS, white_noise_in
from signalbench.hybrid.flexible import Correction, Features, basis
from signalbench.hybrid.modifications import GAUSSIAN_LIKE, Amended, movable
from signalbench.hybrid.moments import PartResiduals
from signalbench.hybrid.noise import is_heavy_tailed, rounding_of, spreads, with_noise
from signalbench.hybrid.recorded import Recorded, stretches
from signalbench.hybrid.repairs import PARTS, Part
from signalbench.hybrid.sparse import Fitted, regress, rows_per_value
from signalbench.hybrid.terms import Library, Sums, design
from signalbench.models.tracing import trace

DEGREE = 4  # a coarse step leaves out products of the flow's own terms
MOST_FEATURES = 16  # of a flexible correction
NOISE_ENTRIES = 2**21  # of the covariances by which its noise is chosen


@dataclass(frozen=True, eq=False)
class FormRegression:
    """Only a state that has truth is corrected, or is read by a correction."""

    amended: Amended
    data: Recorded
    states: Array  # with estimates of those that have no truth

    def with_terms(self, parts: Sequence[Part]) -> Amended:
        """With a sparse sum added to each mean that needs one."""
        amended = self.amended
        for part in parts:
            if any((found := self._terms(part))[0]):
                amended = amended.with_weights(part, *found)
        return amended

    def with_corrections(self, means: Sequence[Part]) -> Amended:
        """With the noise that the residuals bear out, and flexible corrections of those `means`."""
        form = self.amended.form
        for part in PARTS:
            one = self._correction(part, part in means)
            if one and not one.changes_nothing:
                form = form.changed("corrections", part, one)
        return self.amended if form is self.amended.form else self.amended.having(form)

    def offsets(self) -> Array:
        """Each reading's median error, where that is clearly not zero."""
        found = []
        for column in self._errors("observation").T:
            signs = np.sign(own := column[np.isfinite(column)])
            lasting = rows_per_value(signs - signs.mean()) if len(own) else 1
            clear = signs.sum() ** 2 > 9 * len(own) * lasting**0.5
            found.append(np.median(own) if clear else 0.0)
        return np.where(movable(trace(self.amended.given), "observation") == "poisson", 0, found)

    def has_heavy_tails(self, part: Part) -> bool:
        errors = np.where(np.isnan(self._errors(part)), np.nan, self._residuals[part].standardised)
        return is_heavy_tailed(errors)

    def truth_is_noisy(self) -> bool:
        errors = self._errors("transition")[:, self.data.known]
        whole = np.flatnonzero(np.isfinite(errors).all(axis=1))
        return bool(white_noise_in(errors[whole].T, whole).any())

    def _terms(self, part: Part) -> tuple[Sums, Array, Array]:
        errors, variables = self._errors(part), self._variables(part)[:-1]
        timed = part == "transition" and self.amended.form.timed
        dt = self._residuals[part].row.dt if timed else np.ones(len(errors))
        errors[:, ~np.isin(movable(trace(self.amended.given), part), GAUSSIAN_LIKE)] = np.nan
        errors[dt == 0] = np.nan
        found: dict[int, Fitted] = {}
        patterns, pattern_of = np.unique(np.isfinite(errors.T), axis=0, return_inverse=True)
        for number, seen in enumerate(patterns):
            if len(rows := np.flatnonzero(seen)) < 10:
                continue
            most = MOST_TERMS // len(patterns)
            library = Library.of(variables[:, rows], self._periods, DEGREE, most)
            rows = rows[stretches(len(rows), library.most_rows)]
            columns = np.flatnonzero(pattern_of.ravel() == number)
            targets, table = errors[rows][:, columns].T, design(library.terms, variables[:, rows])
            fitted = regress(library, table, targets / dt[rows], np.sqrt(dt[rows]))
            found |= {int(column): fitted.part(place) for place, column in enumerate(columns)}
        sums = tuple(found[i].sums[0] if i in found else () for i in range(errors.shape[1]))
        numbers = np.hstack(
            [np.zeros((2, 0)), *([found[i].weights, found[i].errors] for i in sorted(found))]
        )
        return sums, numbers[0], numbers[1]

    def _correction(self, part: Part, of_mean: bool) -> Correction | None:
        residuals, errors = self._residuals[part], self._errors(part)
        rows = np.flatnonzero(np.isfinite(errors).any(axis=1))
        rows = rows[stretches(len(rows), ridge.MOST_ROWS)]
        variables = self._variables(part)[:, rows]
        variables[-1] = np.nan_to_num(variables[-1], nan=self.data.usual_dt)
        features = Features.of(variables, self._periods)
        counted = set(movable(trace(self.amended.given), part)) - {*GAUSSIAN_LIKE}
        if not len(rows) or not 0 < len(features.sources) <= MOST_FEATURES or counted:
            return None
        none = Correction.none(features, errors.shape[1])
        rounding = rounding_of(residuals.outcomes[rows], counts=part == "observation")
        examples = ridge.Targets(features(variables), errors[rows], rounding)
        random = np.random.default_rng([self.data.seed, PARTS.index(part)])
        few = slice(None, None, 1 + len(rows) * errors.shape[1] ** 2 // NOISE_ENTRIES)
        given, inputs = residuals.covariances(rows[few]), examples.features[few]

        def learned(examples: ridge.Targets) -> Correction:
            own = none
            if of_mean:
                hidden, weights, draws, _ = ridge.regress(examples, random)
                own = replace(none, hidden=hidden, weights=weights, draws=draws)
            left = examples.targets[few] - basis(inputs, own.hidden) @ own.weights.T
            return with_noise(own, left, rounding, given, inputs)

        found = learned(examples)
        if of_mean and found.noise_slopes.any():  # then the quiet rows should count for more
            deviations = spreads(examples.features, found.noise_slopes)
            return learned(examples._replace(deviations=deviations))
        return found

    def _errors(self, part: Part) -> Array:
        """Of the counted rows, where they start from truth and end in it."""
        assert self.data.states is not None
        errors, unknown = self._residuals[part].values.copy(), np.isnan(self.data.states)
        lacking = unknown[:, self.data.known].any(axis=1)
        if part == "transition":
            errors[unknown], lacking = np.nan, np.roll(lacking, 1)
        errors[lacking | ~self.data.counted] = np.nan
        return errors

    def _variables(self, part: Part) -> Array:
        """(count, rows): the states, the inputs and the time step."""
        residuals = self._residuals[part]
        states = residuals.states * np.isin(np.arange(self.states.shape[1]), self.data.known)
        return np.vstack([states.T, residuals.row.inputs.T, self.data.dt])

    @cached_property
    def _periods(self) -> Array:
        inputs = self._residuals["observation"].row.inputs
        return np.append(trace(self.amended.model).state_periods, self.data.periods_of(inputs))

    @cached_property
    def _residuals(self) -> dict[Part, PartResiduals]:
        problems = self.data.problems(self.amended.model)
        return {part: PartResiduals(problems, part, self.states) for part in PARTS}
