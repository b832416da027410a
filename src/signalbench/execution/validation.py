"""A method's errors on training rows that it was not fitted to, where a file has true states.

Whole recordings are held out in turn, but one that has most of the truth is followed forwards in
time. The errors calibrate the bands and choose the winner, so the test rows play no part in either.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import special

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.execution.faults import is_machine_fault
from signalbench.filters.angles import wrapped
from signalbench.filters.result import unflagged
from signalbench.methods.bases.method import HELD_OUT, Estimator, Training
from signalbench.methods.bases.refitted import Refittable

T = TypeVar("T")

STRETCHES = 8  # each held-out part's errors are summed over this many runs of rows
MOST_HELD_OUT = 2 / 3  # of the truth, since a fit to the rest would be unlike the fit to all
LEVEL = 0.95


@dataclass(frozen=True)
class HeldOutErrors:
    """For each held-out part and each state with truth. NaN where the method failed on a part."""

    sequences: Array  # (parts,): which training sequence each part is of
    squares: Array  # (parts, STRETCHES, states): sums of squared errors
    # A learner can learn where every run starts. So each part is also entered half way.
    late_squares: Array  # (parts, states)
    late_misses: Array  # (parts,): its deviation from the initial belief, if nothing is learned
    factors: Array  # (states,): by which its variances were multiplied; NaN if they could not be

    @classmethod
    def of(cls, estimator: Estimator, task: Task) -> "HeldOutErrors | None":
        name = _name(task)
        known = f"{name}.squares" in estimator.learned
        return unpack(cls, estimator.learned, name) if known else None


class _Part(NamedTuple):
    """Rows of the training series: a sequence up to `rows.stop`, held out from `first` on."""

    sequence: int
    rows: slice
    first: int


class _Compared(NamedTuple):
    """The truth less the estimate, and how far the band extends on each side of the estimate."""

    errors: Array
    below: Array
    above: Array

    @np.errstate(divide="ignore", invalid="ignore")
    def deviations(self, errors: Array) -> Array:
        """These errors in standard deviations, were the band a normal one."""
        half_widths = np.where(errors > 0, self.above, self.below)
        return np.where(errors == 0, 0, Z95 * errors / np.abs(half_widths))


@dataclass(frozen=True)
class Validation:
    training: Training
    truth: Array  # (rows, the states with truth)
    columns: Sequence[int]  # where those are among the method's states
    periods: Sequence[float]
    folds: int
    # Whether a refit may keep the form that was chosen on all training rows. That is several times
    # quicker, but flatters the method, so it is only for where outer folds check the result.
    keeps_form: bool = False

    @unflagged()
    def of(self, estimator: Estimator) -> Estimator:
        """With its bands calibrated, and its `HeldOutErrors` among what it has learned."""
        method = estimator.method
        tasks = [task for task in self.training.tasks if "state" in method.targets(task)]
        fits: list[tuple[Estimator | None, _Part]] = []
        for kept, parts in self._folds() if tasks else ():
            fit = _attempt(self._refit, estimator, kept) if method.learns else estimator
            fits += ((fit, part) for part in parts)
        for task in tasks if fits else ():
            errors = self._errors(estimator, fits, task)
            start = self.training.series.sequences()[0][: task.horizon + 1]
            belief = estimator.estimate(start, task).state
            factors = np.ones(belief.mean.shape[1] if belief else len(self.columns))
            factors[self.columns] = np.nan_to_num(errors.factors, nan=1)
            estimator = replace(estimator, learned=estimator.learned | pack(errors, _name(task)))
            if np.isfinite(errors.factors).any():
                estimator = estimator.with_band_factors({task: factors})
        return estimator

    def _folds(self) -> Iterator[tuple[list[slice], list[_Part]]]:
        """The rows to fit on, and the parts to estimate."""
        slices, known = self.training.series.slices(), np.isfinite(self.truth).sum(axis=1)
        counts = np.array([known[rows].sum() for rows in slices])
        main = np.flatnonzero(counts > MOST_HELD_OUT * counts.sum()).tolist()
        whole = [number for number in np.flatnonzero(counts).tolist() if number not in main]
        for fold in range(count := min(1 if main else self.folds, len(whole))):
            held = whole[fold::count]
            kept = [rows for number, rows in enumerate(slices) if number not in held]
            yield kept, [_Part(n, slices[n], slices[n].start) for n in held]
        for number in main:
            start, others = slices[number].start, slices[:number] + slices[number + 1 :]
            thirds = np.array_split(start + np.flatnonzero(known[slices[number]]), 3)
            for first, stop in pairwise(int(one[-1]) + 1 for one in thirds if len(one)):
                yield [*others, slice(start, first)], [_Part(number, slice(start, stop), first)]

    def _refit(self, estimator: Estimator, kept: list[slice]) -> Estimator:
        series, states = self.training.series, self.training.states
        if self.keeps_form and isinstance(estimator, Refittable):
            held_out = ~np.isin(np.arange(len(series)), np.r_[tuple(kept)])
            return replace(estimator, learned=estimator.without(held_out))
        series = Series.of([series[rows] for rows in kept])
        states = None if states is None else states[np.r_[tuple(kept)]]
        return estimator.method.fit(replace(self.training, series=series, states=states))

    def _errors(
        self, estimator: Estimator, fits: list[tuple[Estimator | None, _Part]], task: Task
    ) -> HeldOutErrors:
        size = len(self.columns)
        squares = np.full((len(fits), STRETCHES, size), np.nan)
        late_squares, late_misses = squares[:, 0].copy(), squares[:, 0, 0].copy()
        misses = defaultdict(list)  # by sequence
        for index, (fit, part) in enumerate(fits):
            if not (fit and (found := _attempt(self._compared, fit, task, part.rows, part.first))):
                continue
            squares[index] = [
                np.nansum(e**2, axis=0) for e in np.array_split(found.errors, STRETCHES)
            ]
            # Another fit may state its spread on another scale, and it is this one's that counts.
            again = partial(_attempt, self._compared, estimator, task, part.rows, part.first)
            if own := found if fit is estimator else again():
                misses[part.sequence].append(own.deviations(found.errors))
            middle = (part.first + part.rows.stop) // 2
            if late := _attempt(self._compared, fit, task, slice(middle, part.rows.stop), middle):
                late_squares[index] = np.nansum(late.errors**2, axis=0)
            if late and not estimator.method.learns:
                late_misses[index] = _attempt(self._surprise, fit, task, middle, part.rows.stop)
        runs = [np.vstack(parts) for parts in misses.values()]
        factors = [band_factor([run[:, index] for run in runs]) for index in range(size)]
        sequences = np.array([part.sequence for _, part in fits], float)
        return HeldOutErrors(sequences, squares, late_squares, late_misses, np.array(factors))

    def _surprise(self, fit: Estimator, task: Task, first: int, stop: int) -> float:
        """How far the first truth from that row on is from the method's belief with no readings."""
        stop = first + 1 + int(np.isfinite(self.truth[first:stop]).any(axis=1).argmax())
        series = self.training.series
        unread = replace(series, observations=np.broadcast_to(np.nan, series.observations.shape))
        blind = replace(self, training=replace(self.training, series=unread))
        found = blind._compared(fit, task, slice(first, stop), first)
        return (
            np.abs(np.nan_to_num(found.deviations(found.errors))).max(initial=0)
            if found
            else np.nan
        )

    def _compared(self, fit: Estimator, task: Task, rows: slice, first: int) -> _Compared | None:
        """On the rows with truth from `first` on."""
        belief = fit.estimate(self.training.series[rows], task).state
        scored = first + np.flatnonzero(np.isfinite(self.truth[first : rows.stop]).any(axis=1))
        if belief is None:
            return None
        belief = replace(belief[scored - rows.start], support=None)
        mean = belief.mean[:, self.columns]
        if not np.isfinite(mean).all():
            return None
        errors = wrapped(self.truth[scored] - mean, self.periods)
        lower, upper = belief.band() or (belief.mean - Z95, belief.mean + Z95)
        return _Compared(errors, mean - lower[:, self.columns], upper[:, self.columns] - mean)


def band_factor(runs: Sequence[Array]) -> float:
    """What to multiply a variance by, so that its band holds 95% of new errors like these.

    They are each run's, in standard deviations. Errors last, and differ in size from run to run, so
    their 95% point is uncertain. It is widened as a normal band is to Student's, with the degrees
    of freedom of their mean square (Satterthwaite, 1946).
    """
    runs = [kept for run in runs if len(kept := run[np.isfinite(run)])]
    sizes = np.abs(np.concatenate([np.empty(0), *runs]))
    if not sizes.any():
        return np.nan
    point = np.quantile(sizes, LEVEL, method="weibull") or sizes.max()
    runs = [np.clip(run / point, -1, 1) for run in runs]  # the largest do not move that point
    stretches = [one for run in runs for one in np.array_split(run, min(STRETCHES, len(run)))]
    spread = max(_scatter(runs), _scatter(stretches), _persistence(runs))
    return float(point * special.stdtrit(max(2 / spread, 2), (1 + LEVEL) / 2) / Z95**2) ** 2


def _scatter(groups: Sequence[Array]) -> float:
    """The relative variance of the mean square, were these groups of errors independent."""
    squares, counts = np.array([(one @ one, len(one)) for one in groups]).T
    excess = squares / squares.sum() - counts / counts.sum()
    return float(excess @ excess) * len(groups) / max(len(groups) - 1, 1)


def _persistence(runs: Sequence[Array]) -> float:
    """The same from their autocovariances (Bartlett, 1946). An offset never scatters, but lasts."""
    spectra = (np.abs(np.fft.fft(run, 2 * len(run))) ** 2 for run in runs)
    variance = sum(2 * np.mean(power**2) / (len(power) / 2) for power in spectra)
    return float(variance / sum(run @ run for run in runs) ** 2)


def _attempt(call: Callable[..., T], *arguments: object) -> T | None:
    """A method may fail on part of the rows, and still work on all of them."""
    try:
        return call(*arguments)
    except Exception as error:
        if is_machine_fault(error):
            raise
        return None


def _name(task: Task) -> str:
    return f"{HELD_OUT}errors_{task.kind}_{task.horizon}"
