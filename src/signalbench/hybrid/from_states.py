"""Learn a filter from the true states: regress, tune the noise, and choose the filter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from signalbench.filters.angles import wrapped
from signalbench.filters.gaussian.kalman import gaussian_objection
from signalbench.hybrid import fitted
from signalbench.hybrid.fitted import FittedFilter
from signalbench.hybrid.model import (
    PARTS,
    Correction,
    Corrections,
    Part,
    basis,
    periods_of,
)
from signalbench.hybrid.noise import (
    column_means,
    first_state,
    rounding_of,
    spreads,
    with_noise,
)
from signalbench.hybrid.parameters import refitted
from signalbench.hybrid.regression import Examples, regress
from signalbench.hybrid.supervised import Supervised
from signalbench.hybrid.tuning import may_gain_from_particles, tuned
from signalbench.models.tracing import SymbolicModel

MOST_STARTS = 200  # of the sequences, by which the model's x_0 is judged


def learn_from_states(
    given: Supervised | None, blank: Supervised, parts: Sequence[Part], particles: int | None
) -> FittedFilter:
    """The best filter on the given model, of which only the means of `parts` may change.

    A blank model competes where a correction would take the states, such as counts or regimes, off
    the values that the given formulas expect.
    """
    candidates = list(_candidates(given, parts, particles)) if given else []
    if not given or _constrains_states(given.rows.symbolic):
        candidates += _candidates(blank, PARTS, particles)

    def source(candidate: FittedFilter) -> Supervised:
        return given if given and not candidate.blank else blank

    best = fitted.best_of(candidates, lambda one: source(one).loss(one))
    return replace(best, failed=source(best).fails(best))


def _candidates(
    data: Supervised, parts: Sequence[Part], particles: int | None
) -> Iterator[FittedFilter]:
    """The filters worth comparing, likeliest first."""
    problem, none = data.problems[0], data.uncorrected
    correctable = not gaussian_objection(problem.symbolic)
    gaussian_model = correctable and fitted.is_gaussian(problem, none)
    if not correctable or (not gaussian_model and fitted.can_use_particles(problem, none)):
        yield replace(fitted.with_particles(none, particles), parameters=refitted(data, parts))
    if not correctable:
        return
    corrections = _corrections(data, parts)
    yield (gaussian := tuned(data, corrections))
    if not data.blank and any(corrections[part].weights.any() for part in PARTS):
        yield tuned(data, _corrections(data, ()))
    untried = gaussian_model or not corrections.changes_nothing
    if untried and may_gain_from_particles(data, corrections, gaussian):
        yield fitted.with_particles(corrections, particles, data.blank)


def _corrections(data: Supervised, parts: Sequence[Part]) -> Corrections:
    transition, observation = (_correction(data, part, part in parts) for part in PARTS)
    corrections = Corrections(data.uncorrected.features, transition, observation)
    if data.blank or not _starts_as_given(data, corrections):
        return replace(corrections, first=first_state(data.first_states, transition.usual))
    return corrections


def _correction(data: Supervised, part: Part, of_mean: bool) -> Correction:
    none, given = data.uncorrected[part], data.given_noise[part]
    if not len(given):
        return none
    examples, random = _examples(data, part), np.random.default_rng([data.seed, PARTS.index(part)])
    features, targets = examples.features[: len(given)], examples.targets[: len(given)]

    def learned(examples: Examples) -> Correction:
        own = none
        if of_mean:
            hidden, weights, draws, _ = regress(examples, random)
            own = replace(none, hidden=hidden, weights=weights, draws=draws)
        return with_noise(
            own,
            targets - basis(features, own.hidden) @ own.weights.T,
            examples.rounding,
            given=None if data.blank else given,
            features=features if part == "observation" else None,
        )

    correction = learned(examples)
    if of_mean and correction.noise_slopes.any():  # then the quiet rows should count for more
        deviations = spreads(examples.features, correction.noise_slopes)
        return learned(examples._replace(deviations=deviations))
    return correction


def _examples(data: Supervised, part: Part) -> Examples:
    """The errors of the given mean."""
    x, row, outcomes, inputs = data.pairs(part)
    errors = outcomes - getattr(data.rows, part).mean(x, row)
    errors[np.isinf(errors)] = np.nan
    return Examples(
        data.uncorrected.features(x, inputs),
        wrapped(errors, periods_of(data.rows.symbolic, part)),
        rounding_of(outcomes, counts=part == "observation"),
    )


def _starts_as_given(data: Supervised, corrections: Corrections) -> bool:
    """Whether the sequences' first states could have come from the model's own x_0."""
    firsts = (fitted.leading([problem], 1)[0] for problem in data.problems[:MOST_STARTS])
    runs = [FittedFilter(corrections).run(replace(one, y=one.y * np.nan)) for one in firsts]
    squares, variances = data.errors(runs, truth=data.first_states)
    return bool((column_means(squares / variances) < 1 + 24 / np.sqrt(len(runs))).all())


def _constrains_states(symbolic: SymbolicModel) -> bool:
    if symbolic.has_matrices:
        return False
    supports = symbolic.transition.support
    bounded = any(one.discrete or np.isfinite(one.numeric()).any() for one in supports)
    return bounded or bool(gaussian_objection(symbolic))
