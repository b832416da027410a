"""Learn a filter from the true states: regress, tune the noise, and choose the filter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.angles import wrapped
from signalbench.filters.gaussian.kalman import gaussian_objection
from signalbench.filters.result import FilterResult
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel
from signalbench.networks.learned import fitted
from signalbench.networks.learned.fitted import FittedFilter, best_of, guarded, leading
from signalbench.networks.learned.model import (
    PARTS,
    Correction,
    Corrections,
    Part,
    basis,
    periods_of,
)
from signalbench.networks.learned.noise import first_state, rounding_of, spreads, with_noise
from signalbench.networks.learned.parameters import Pairs, refitted
from signalbench.networks.learned.regression import Examples, regress
from signalbench.networks.learned.rows import Rows
from signalbench.networks.learned.search import Levels, amount, search

REGRESSED_ROWS, FEWEST_JUDGED_ROWS = 50_000, 100
NOISE_ENTRIES = 2**22  # of the covariances by which a noise is chosen
TUNING_WORK = 2**26  # rows x states³ of one pass
ADDED, INFLATION = (-6, 1), (-3, -0.5)  # powers of ten
LEAST_GAIN = 0.003  # in the mean log score
CALIBRATED = 1.15  # the mean squared error, over the claimed variance, up to which nothing is tuned
HEAVY_TAILS = 4.0  # a kurtosis of the errors that shows the tangent to be failing
RIGID = 0.02  # process noise below this share of the filter's variance is too little for particles


@dataclass(frozen=True)
class Supervised:
    """Training sequences with their true states, which may have NaN."""

    model: Model | None  # None if the problems are those of a blank one
    problems: Sequence[Problem]
    states: Array  # of all the sequences, end to end
    seed: int
    particles: int | None

    @property
    def blank(self) -> bool:
        return self.model is None

    def candidates(self, parts: Sequence[Part] = PARTS) -> Iterator[FittedFilter]:
        """The filters worth comparing, likeliest first. Only the means of `parts` may change."""
        problem = self.problems[0]
        correctable = not gaussian_objection(problem.symbolic)
        gaussian_model = correctable and fitted.is_gaussian(problem, self._none)
        if not gaussian_model and (
            not correctable or fitted.can_use_particles(problem, self._none)
        ):
            yield self._refitted(parts)
        if not correctable:
            return
        corrections = self._corrections(parts)
        yield (gaussian := self._tuned(corrections))
        if not self.blank and any(corrections[part].weights.any() for part in PARTS):
            yield self._tuned(self._corrections(()))
        worth_trying = gaussian_model or not corrections.changes_nothing
        if worth_trying and self._may_gain_from_particles(corrections, gaussian):
            yield fitted.with_particles(corrections, self.particles, self.blank)

    def loss(self, candidate: FittedFilter) -> float:
        """The logarithm of the filter's squared error, averaged over the components."""
        errors, _ = self._errors(candidate, fitted.COMPARED_ROWS)
        return float(np.log(np.nanmean(errors**2, axis=0) + self._rounding**2).mean())

    def fails(self, candidate: FittedFilter) -> bool:
        """Whether it does plainly worse than the states' mean, on enough rows to tell."""
        spread = self._none.transition.usual.covariance.diagonal()
        if len(self.states) < FEWEST_JUDGED_ROWS or not (spread > self._rounding**2).all():
            return False
        return guarded(lambda: self.loss(candidate)) > np.log(2 * spread).mean()

    @cached_property
    def _none(self) -> Corrections:
        if not np.isfinite(self.states).any(axis=0).all():
            raise InputError("a column of the states has no value in the training rows")
        return Corrections.none(self.problems, self.states)

    @cached_property
    def _rounding(self) -> Array:
        return rounding_of(self.states)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(problem.steps for problem in self.problems[:-1])])

    def _corrections(self, parts: Sequence[Part]) -> Corrections:
        transition, observation = (self._correction(part, part in parts) for part in PARTS)
        corrections = Corrections(self._none.features, transition, observation)
        if self.blank or not self._starts_as_given(corrections):
            first = first_state(self.states[self._starts], corrections.transition.usual)
            return replace(corrections, first=first)
        return corrections

    def _correction(self, part: Part, of_mean: bool) -> Correction:
        (examples, given), none = self._examples[part], self._none[part]
        features, rows = examples.features, slice(len(given))
        random = np.random.default_rng([self.seed, PARTS.index(part)])

        def learned(examples: Examples) -> Correction:
            own = none
            if of_mean:
                hidden, weights, draws, _ = regress(examples, random)
                own = replace(none, hidden=hidden, weights=weights, draws=draws)
            residuals = examples.targets[rows] - basis(features[rows], own.hidden) @ own.weights.T
            return with_noise(
                own,
                residuals,
                examples.rounding,
                given=None if self.blank else given,
                features=features[rows] if part == "observation" else None,
            )

        correction = learned(examples) if len(given) else none
        if of_mean and correction.noise_slopes.any():  # then the quiet rows should count for more
            deviations = spreads(features, correction.noise_slopes)
            return learned(examples._replace(deviations=deviations))
        return correction

    @cached_property
    def _examples(self) -> dict[Part, tuple[Examples, Array]]:
        return {part: self._examples_of(part) for part in PARTS}

    def _examples_of(self, part: Part) -> tuple[Examples, Array]:
        """The given mean's errors, and the given covariances of as many rows as fit."""
        (x, row, outcomes, inputs), given = self._pairs(part), getattr(self._rows, part)
        errors = wrapped(outcomes - given.mean(x, row), periods_of(self._rows.symbolic, part))
        errors[np.isinf(errors)] = np.nan
        rounding = rounding_of(outcomes, counts=part == "observation")
        few = self._pairs(part, NOISE_ENTRIES // given.size**2)
        examples = Examples(self._none.features(x, inputs), errors, rounding)
        return examples, given.covariance(few.states, few.row)

    def _pairs(self, part: Part, most: int = REGRESSED_ROWS) -> Pairs:
        rows, states = self._rows, self.states[: len(self._rows)]
        x, outcomes = (
            (rows.previous(states, np.nan), states) if part == "transition" else (states, rows.y)
        )
        t = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(outcomes).any(axis=1))[:most]
        return Pairs(x[t], rows[t], outcomes[t], rows.inputs[t])

    @cached_property
    def _rows(self) -> Rows:
        return Rows([*map(self._none.features.filled, leading(self.problems, REGRESSED_ROWS))])

    def _refitted(self, parts: Sequence[Part]) -> FittedFilter:
        """The given model itself under particles, with any parameters that the states refute."""
        assert self.model is not None
        pairs = {part: self._pairs(part) for part in PARTS}
        parameters = refitted(self.model, self._rows.symbolic, pairs, parts)
        changed = not np.array_equal(parameters, self.problems[0].parameters)
        found = fitted.with_particles(self._none, self.particles)
        return replace(found, parameters=parameters) if changed else found

    def _starts_as_given(self, corrections: Corrections) -> bool:
        """Whether the sequences' first states could have come from the model's own x_0."""
        unseen = [leading([problem], 1)[0] for problem in self.problems[:200]]
        runs = [FittedFilter(corrections).run(replace(p, y=p.y * np.nan)) for p in unseen]
        errors = self._wrapped(np.vstack([r.mean for r in runs]) - self.states[self._starts[:200]])
        squares = errors**2 / (np.vstack([run.variance for run in runs]) + self._rounding**2)
        return bool((np.nan_to_num(squares).mean(axis=0) < 1 + 24 / np.sqrt(len(runs))).all())

    def _tuned(self, corrections: Corrections) -> FittedFilter:
        """With as much more process noise and inflation as makes the true states likeliest,
        under the filter and the smoother alike.

        A correction's errors last from row to row, and a tangent has errors of its own. Without
        this allowance for both, a filter on a model with little noise loses the signal.
        """
        plain = FittedFilter(corrections, blank=self.blank)
        errors, variances = self._errors(plain, self._tuning_rows)
        linear = self.problems[0].symbolic.linear_dynamics and not corrections.transition.units
        fragile = not linear and self._is_rigid(corrections, variances)
        if not fragile and (np.nanmean(errors**2 / variances, axis=0) < CALIBRATED).all():
            return plain
        unit = np.diag(np.median(variances, axis=0))

        def at(added: float, inflation: float) -> FittedFilter:
            noise = corrections.transition.noise + amount(added, ADDED) * unit
            noisier = corrections.changed("transition", noise=noise)
            return FittedFilter(noisier, 1 + amount(inflation, INFLATION), blank=self.blank)

        def log_score(levels: Levels) -> float:
            runs = self._runs(at(**levels), self._tuning_rows)
            scored = map(self._compared, (runs, [run.smooth() for run in runs]))
            scores = [
                np.nanmean(errors**2 / claimed + np.log(claimed)) for errors, claimed in scored
            ]
            return float(np.mean(scores))

        bounds = {"added": ADDED, "inflation": INFLATION}
        start = {name: float(low) for name, (low, _) in bounds.items()}
        return at(
            **search(
                lambda x: guarded(lambda: log_score(x)),
                start,
                bounds,
                LEAST_GAIN,
                steps=(1, 0.3, 0.15),
            )
        )

    def _may_gain_from_particles(self, corrections: Corrections, gaussian: FittedFilter) -> bool:
        """They are slow to build and to run, so they are tried only where there is a sign."""
        if not fitted.can_use_particles(self.problems[0], corrections):
            return False
        if not fitted.is_gaussian(self.problems[0], corrections):
            return True
        errors, variances = self._errors(gaussian, self._tuning_rows)
        if self.fails(gaussian):
            return True
        if self._is_rigid(corrections, variances):
            return False
        squares = errors**2 / variances
        kurtosis = np.nanmean(squares**2, axis=0) / (np.nanmean(squares, axis=0) ** 2 + 1e-300)
        return bool(kurtosis.max() > HEAVY_TAILS or gaussian.corrections is not corrections)

    def _is_rigid(self, corrections: Corrections, variances: Array) -> bool:
        """Whether the process noise is slight beside the filter's variances."""
        own, given = corrections.transition, self._examples["transition"][1]
        noise = (
            own.scale**2 * given.sum(axis=0).diagonal() / max(len(given), 1) + own.noise.diagonal()
        )
        # A filter that is lost can claim more than all the states' variance.
        typical = np.minimum(np.median(variances, axis=0), own.usual.covariance.diagonal())
        return bool(np.prod(noise / (typical + self._rounding**2)) < RIGID ** len(noise))

    @property
    def _tuning_rows(self) -> int:
        return int(np.clip(TUNING_WORK // self.states.shape[1] ** 3, 1000, 10_000))

    def _errors(self, candidate: FittedFilter, rows: int) -> tuple[Array, Array]:
        """The filter's errors on the first rows, and the variances that it claims for them."""
        return self._compared(self._runs(candidate, rows))

    def _runs(self, candidate: FittedFilter, rows: int) -> list[FilterResult]:
        problems = enumerate(leading(self.problems, rows))
        return [candidate.run(problem, self.seed + number) for number, problem in problems]

    def _compared(self, beliefs: Sequence[Any]) -> tuple[Array, Array]:
        means, variances = (
            np.vstack([getattr(one, name) for one in beliefs]) for name in ("mean", "variance")
        )
        return self._wrapped(means - self.states[: len(means)]), variances + self._rounding**2

    def _wrapped(self, errors: Array) -> Array:
        return wrapped(errors, periods_of(self.problems[0].symbolic, "transition"))


def learn_from_states(
    given: Supervised | None, blank: Supervised, parts: Sequence[Part] = PARTS
) -> FittedFilter:
    """The best filter on the given model. A blank one competes if the states are not free to move.

    A correction would take a count or a regime off the values that the given formulas expect.
    """
    candidates = list(given.candidates(parts)) if given else []
    if not given or _constrains_states(given.problems[0].symbolic):
        candidates += blank.candidates()

    def source(candidate: FittedFilter) -> Supervised:
        return given if given and not candidate.blank else blank

    best = best_of(candidates, lambda one: source(one).loss(one))
    return replace(best, failed=source(best).fails(best))


def _constrains_states(symbolic: SymbolicModel) -> bool:
    if symbolic.has_matrices:
        return False
    bounded = any(
        one.discrete or np.isfinite(one.numeric()).any() for one in symbolic.transition.support
    )
    return bounded or bool(gaussian_objection(symbolic))
