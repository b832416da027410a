"""Judge a model by its filter's errors against true states, and tune its noise to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, joined
from signalbench.core.series import Series
from signalbench.filters.angles import wrapped
from signalbench.filters.choice import CLEAR_GAIN, Candidate, candidates
from signalbench.filters.result import FilterResult, unflagged
from signalbench.hybrid.evidence import COMPARED_ROWS, Free, attempt, searchable
from signalbench.hybrid.learned import MOST_POINTS, LearnedModel, final_filter
from signalbench.hybrid.modifications import Amended, Direction
from signalbench.hybrid.moments import PartResiduals
from signalbench.hybrid.noise import column_means, is_heavy_tailed, rounding_of
from signalbench.hybrid.recorded import Recorded
from signalbench.hybrid.repairs import PARTS
from signalbench.hybrid.sparse import rows_per_value
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

LEAST_GAIN = 0.01  # in the loss, which is the logarithm of a squared error
FILTER_GAIN = 0.02  # likewise, for a slower filter
STRIDES = (2.0, 0.7)  # in the logarithm of a variance
FURTHEST = 24  # likewise
STRETCHES = 16  # of rows, whose means give a standard error
LONGEST_MEMORY = 50  # in rows
FEWEST_FOR_BANDS = 100
LONG_RUN = 256  # rows, over which errors that last are summed
LOST = "even on its training rows it is further from the states than their mean is"


class StateErrors(NamedTuple):
    """Arrays are (rows, states with truth), with NaN where there is none."""

    squares: Array
    variances: Array  # that the filter claims

    @classmethod
    def of(cls, runs: Sequence[FilterResult], data: Recorded) -> StateErrors:
        assert data.states is not None
        truth, periods = data.states[:, data.known], runs[0].problem.symbolic.state_periods
        errors = np.vstack([run.mean for run in runs])[:, data.known] - truth
        variances = np.vstack([run.variance for run in runs])[:, data.known]
        least = rounding_of(truth) ** 2
        return cls(wrapped(errors, np.take(periods, data.known)) ** 2 + least, variances + least)

    @property
    def loss(self) -> float:
        """The logarithm of the mean squared error, averaged over the states."""
        means = column_means(self.squares)
        return float(np.log(means[means != 0]).mean()) if means.any() else 0.0

    @property
    def is_calibrated(self) -> bool:
        """Whether its errors are of the size that it claims, as they are under a right model."""
        ratio, error = _mean_and_error(self.squares / self.variances)
        return abs(ratio - 1) < min(0.1 + 2 * error, 0.4)

    @property
    def suit_particles(self) -> bool:
        """Whether they have heavy tails, and pass soon enough for particles not to merge."""
        sizes = np.sqrt(self.squares / self.variances)
        columns = (own[np.isfinite(own)] for own in sizes.T)
        lasting = max(rows_per_value(own - own.mean()) for own in columns if len(own))
        return is_heavy_tailed(sizes) and lasting < LONGEST_MEMORY

    def gain_over(self, other: StateErrors) -> tuple[float, float]:
        """How much lower its loss is, and the standard error of that."""
        scales = (column_means(self.squares) + column_means(other.squares)) / 2 + 1e-300
        return other.loss - self.loss, _mean_and_error((other.squares - self.squares) / scales)[1]


def _mean_and_error(values: Array) -> tuple[float, float]:
    """Of the rows that have any, with a standard error from the means of stretches."""
    rows = column_means(values.T)[np.isfinite(values).any(axis=1)]
    stretches = [one.mean() for one in np.array_split(rows, min(len(rows), STRETCHES))]
    return float(rows.mean()), float(np.std(stretches) / np.sqrt(len(stretches) - 0.99))


def _widening(beliefs: Sequence[Belief], data: Recorded, symbolic: SymbolicModel) -> Array:
    """For each state, the factor on its variances with which its band holds 95% of the truth.

    It is 1 unless the band's own share is clearly another. A count's band is left alone.
    """
    assert data.states is not None
    size, belief = data.states.shape[1], joined(beliefs)
    assert belief is not None
    mean, (lower, upper) = belief.mean[:, :size], belief.band() or (belief.mean,) * 2
    errors = wrapped(data.states - mean, symbolic.state_periods[:size])
    edges = np.where(errors > 0, upper[:, :size] - mean, mean - lower[:, :size])
    distances = np.abs(errors) / (np.maximum(edges, 0) + rounding_of(data.states))
    factors = np.ones(size)
    for state in (i for i in data.known if not symbolic.state_support[i].discrete):
        own = distances[np.isfinite(distances[:, state]), state]
        if len(own) >= FEWEST_FOR_BANDS and own.any():
            inside, error = _mean_and_error(1.0 * (own[:, None] < 1))
            chance = np.sqrt(0.05 * 0.95 * rows_per_value(own - own.mean()) / len(own))
            if abs(inside - 0.95) > max(2.5 * error, 2.5 * chance, 0.01):
                factors[state] = max(np.quantile(own, 0.95) ** 2, 0.01)
    return factors


@dataclass(frozen=True, eq=False)
class Fold:
    """A model and its filter, with the sequences that have rows which it was not fitted to."""

    amended: Amended
    filter: Candidate
    data: Recorded

    def errors(self, noise: Free) -> StateErrors | None:
        """On the held-out rows, unless the filter fails."""
        if (parameters := self.amended.parameters(noise)) is None:
            return None
        problems = [replace(one, parameters=parameters) for one in self._problems]
        found = _errors(self.filter, problems, self.data)
        return found and StateErrors(*(part[~self.data.counted] for part in found))

    @property
    def is_slow(self) -> bool:
        """Whether a pass takes tenths of a second, which is too long to tune by."""
        units = any(one and one.units for one in self.amended.form.corrections)
        iterated = self.filter.method == "iterated_kalman"
        return self.filter.kind == "converging" or (iterated and units)

    @cached_property
    def _problems(self) -> list[Problem]:
        return self.data.problems(self.amended.model)


@dataclass(frozen=True, eq=False)
class Trial:
    """The same form of model in each fold, with the same steps in the size of its noise."""

    folds: Sequence[Fold]
    noise: Free

    @cached_property
    def errors(self) -> StateErrors | None:
        parts = [found for fold in self.folds if (found := fold.errors(self.noise))]
        whole = len(parts) == len(self.folds)
        return StateErrors(*map(np.vstack, zip(*parts, strict=True))) if whole else None

    @property
    def loss(self) -> float:
        return self.errors.loss if self.errors else np.inf

    @property
    def is_calibrated(self) -> bool:
        return self.errors is not None and self.errors.is_calibrated

    def is_lower(self, other: Trial) -> bool:
        return self.loss < other.loss - LEAST_GAIN

    def beats(self, other: Trial) -> bool:
        """By more than a standard error, so that one episode seldom decides it."""
        if self.errors is None or other.errors is None:
            return self.errors is not None
        gain, error = self.errors.gain_over(other.errors)
        return gain > max(error, LEAST_GAIN)

    def tuned(self) -> Self:
        """With the sizes of noise under which the held-out states are best estimated.

        A model's errors last from row to row, and a tangent has errors of its own. So the noise
        that is likeliest in one step is seldom the best, and with too little a filter gets lost.
        """
        if self.folds[0].is_slow:
            return self
        amended, known = self.folds[0].amended, self.folds[0].data.known
        moves = [*amended.whole("sensor_scale"), *amended.whole("process_scale")]
        moves += hidden_noise(amended, known)
        best = self
        for added in amended.whole("process_noise"):  # the loss is flat where it is far too small
            trials = (self._moved(added, step) for step in range(4, FURTHEST, 4))
            if (trial := min(trials, key=lambda one: one.loss)).beats(self):
                best, moves = trial, [*moves, added]
        for stride in STRIDES:
            for move in moves:
                start = best
                for step in (stride, -stride):
                    while (trial := best._moved(move, step)).beats(best):
                        best = trial
                    if best is not start:
                        break
        return best

    def _moved(self, direction: Direction, step: float) -> Self:
        total = np.clip(self.noise.get(direction, 0) + step, -FURTHEST, FURTHEST)
        return replace(self, noise=self.noise | {direction: float(total)})


def held_out_sequences(data: Recorded) -> Recorded:
    """Those that have such rows, or all if none has."""
    assert data.states is not None and data.held_out is not None
    slices = data.series.slices()
    kept = [rows for rows in slices if data.held_out[rows].any()] or slices
    series, rows = Series.of([data.series[one] for one in kept]), np.r_[*kept]
    return Recorded(series, data.states[rows], data.seed, data.held_out[rows])


def quickest_filter(model: Model, data: Recorded, abrupt: bool = False) -> Candidate:
    """Of those that estimate the states about as well as any. A grid is the slowest.

    A tangent cannot see a threshold, so for `abrupt` dynamics particles are tried too.
    """
    rivals = searchable(problem := data.problems(model)[0])
    if "points" in (grid := rivals[0]).settings:
        rivals = [*rivals[1:], grid, grid.finer() or grid]
    rivals += [one for one in candidates(problem) if abrupt and one.method == "bootstrap"]
    return _first_of_the_best(rivals, model, data)


def filter_like(chosen: Candidate, amended: Amended, data: Recorded) -> Candidate:
    """The given model's `chosen` filter, or the quickest good one where that may not suit."""
    first, *others = rivals = searchable(data.unseen_firsts().problems(amended.model)[0])
    applies = any((one.method, one.kind) == (chosen.method, chosen.kind) for one in rivals)
    # A grid may suit this model though it could not follow the given one.
    if "points" in first.settings and chosen.kind != "converging":
        quick = [chosen] if applies else others[:1]
        return _first_of_the_best([*quick, first], amended.model, data)
    return chosen if applies or chosen.method == "bootstrap" else first


@unflagged()
def with_filter(model: Model, data: Recorded, trial: Trial, size: int) -> LearnedModel:
    """The final filter, and the widening of its bands for the first `size` states."""
    few, searched = data.leading(2 * COMPARED_ROWS), trial.folds[0].filter
    grid = searchable(few.problems(model)[0])[0]
    if "points" in grid.settings and searched.kind != "converging":
        searched = _first_of_the_best([grid.finer() or grid, searched], model, data)

    usual = cache(lambda: _errors(searched, few.problems(model), few))

    def score(runs: Sequence[FilterResult]) -> float:
        """Less a standard error, or a filter could win by one episode and lose later ones."""
        errors, rival = StateErrors.of(runs, few), usual()
        doubt = errors.gain_over(rival)[1] if rival else 0.0
        return -CLEAR_GAIN / FILTER_GAIN * (errors.loss + doubt)

    doubtful = trial.errors is None or trial.errors.suit_particles
    chosen = final_filter(model, data, searched, doubtful, score)
    data, widening = few if chosen.kind == "converging" else data, np.ones((2, size))
    if not (runs := attempt(lambda: chosen.runs(data.problems(model), data.seed))):
        return LearnedModel(model, chosen, widening, unreliable=LOST)
    symbolic = runs[0].problem.symbolic
    widening[:] = _widening([run.filtered() for run in runs], data, symbolic)
    if chosen.kind == "approximate" and (trial.noise or (widening != 1).any()):
        widening[1] = _widening([run.smooth() for run in runs], data, symbolic)
    lost = _is_lost(StateErrors.of(runs, data), data)
    return LearnedModel(model, chosen, widening, unreliable=LOST if lost else "")


def _first_of_the_best(rivals: Sequence[Candidate], model: Model, data: Recorded) -> Candidate:
    if len(rivals) == 1:
        return rivals[0]
    problems = (few := data.leading(COMPARED_ROWS)).problems(model)
    found = [_errors(one, problems, few) for one in rivals]
    losses = np.array([one.loss if one else np.inf for one in found])
    best = rivals[int(np.argmax(losses <= losses.min() + FILTER_GAIN))]
    if "points" in best.settings:  # one that cannot resolve the state is a last resort
        others = [c for c, own in zip(rivals, found, strict=True) if own and c.kind != best.kind]
        finest = replace(best, settings={"points": MOST_POINTS})
        runs = attempt(lambda: finest.runs(problems)) if others else None
        if others and (not runs or any(getattr(run, "coarse", False) for run in runs)):
            return _first_of_the_best(others, model, data)
    return best


def _is_lost(errors: StateErrors, data: Recorded) -> bool:
    assert data.states is not None
    spreads = np.nanvar(data.states[:, data.known], axis=0)
    enough = np.isfinite(errors.squares).sum(axis=0).min() >= FEWEST_FOR_BANDS
    return bool(enough and (spreads > 0).all() and errors.loss > np.log(2 * spreads).mean())


def _errors(chosen: Candidate, problems: Sequence[Problem], data: Recorded) -> StateErrors | None:
    """Of that filter on the observations alone, unless it fails."""
    found = attempt(lambda: StateErrors.of(chosen.runs(problems, data.seed), data))
    sound = found and np.isfinite(found.variances).all() and np.isfinite(found.loss)
    return found if sound else None


def hidden_noise(amended: Amended, known: Sequence[int]) -> list[Direction]:
    """The direction that scales the noise of the states that have no truth, if there is one."""
    wholes = amended.whole("process_scale")
    hidden = tuple(place for one in wholes for place in one.places if place not in known)
    return [wholes[0]._replace(places=hidden)] if hidden else []


def long_run_noise(folds: Mapping[Recorded, Amended], states: Array) -> Free:
    """The steps that give each noise the long-run variance of its held-out residuals.

    A filter averages over many rows. It is then as if errors that last were white, with the
    variance that gives their sums the same size (Newey and West, 1987).
    """
    (data, amended), (_, other) = folds.items()
    steps = {}
    for part, name in zip(PARTS, ("process_scale", "sensor_scale"), strict=True):
        first, second = (
            PartResiduals(data.problems(one.model), part, states).standardised
            for one in (amended, other)
        )
        errors = np.where(data.counted[:, None], second, first)
        for place in range(len(amended.values.get(name, ()))):
            ratio = long_run_variance(errors[:, place])
            if 0 < ratio < np.inf and (part == "observation" or place in data.known):
                steps[Direction(name, (place,))] = float(np.log(ratio))
    return steps


def long_run_variance(errors: Array) -> float:
    """From the sums over windows, of the errors that are not NaN."""
    if not np.isfinite(errors).any():
        return 0.0
    window = np.ones(min(LONG_RUN, len(errors) // STRETCHES + 1))
    sums = np.convolve(np.nan_to_num(errors), window)
    return float(sums @ sums / len(window) / np.isfinite(errors).sum())
