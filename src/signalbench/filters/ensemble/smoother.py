"""The ensemble smoothers: a backward pass, and that of Evensen and van Leeuwen (2000), in which
the rows of a fixed lag join in each update."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.filters.angles import wrapped
from signalbench.filters.ensemble.cycle import Cycle, Ensemble, Moments, check_size
from signalbench.filters.ensemble.support import Confinement

LONGEST_LAG = 100
MOST_KEPT = 2**25  # numbers in all rows' members, for a backward pass
PILOT_UPDATES = 3 * LONGEST_LAG
ROUNDING = 1e-26  # a variance below this share of the squared values is rounding error


class Window(NamedTuple):
    """The rows that were still open when the newest was updated."""

    rows: slice
    members: Array  # (rows, members, states)
    finished: int  # how many of them, the oldest first, no later row will change


def smooth(ensemble: Ensemble, lag: int) -> Moments:
    """Each row, given `lag` observed rows after it."""
    smoothed = ensemble.moments()
    with progress("Smoothing", ensemble.problem.steps) as bar, np.errstate(all="ignore"):
        for window in _windows(ensemble, lag):
            for t, members in enumerate(window.members[: window.finished], window.rows.start):
                smoothed.record(t, members)
            bar.update(1)
    return smoothed


def is_exact(ensemble: Ensemble) -> bool:
    """Whether a backward pass is free of sampling error, and so needs no lag; and has room."""
    steps, states = ensemble.problem.steps, ensemble.problem.symbolic.state_size
    spans = ensemble.balanced and ensemble.members > 2 * states and ensemble.tapers[0].min() == 1
    return spans and not ensemble.deterministic and steps * ensemble.members * states <= MOST_KEPT


def smooth_backwards(ensemble: Ensemble) -> Moments:
    """Each row, given all rows."""
    smoothed = ensemble.moments()
    for t, members in enumerate(_backwards(ensemble)):
        smoothed.record(t, members)
    return smoothed


def paths(ensemble: Ensemble, count: int, seed: int) -> Array:
    """(count, steps, states): members of an ensemble that is large enough, smoothed backwards."""
    problem = ensemble.problem
    members = max(count, ensemble.members, 2 * problem.symbolic.state_size + 1)
    check_size(2 * members * problem.steps, problem, "ask for fewer paths, of a shorter series")
    large = replace(ensemble, members=members, seed=seed, balanced=True)
    x, confine = _backwards(large), Confinement(problem.symbolic)
    random = np.random.default_rng([seed, 1])
    confine.note(large.move(large.start(random), batch.row(problem, 0), random))
    return wrapped(confine(x[:, :count].swapaxes(0, 1), random), ensemble.state_periods)


def _backwards(ensemble: Ensemble) -> Array:
    """(steps, members, states), by the smoother of Rauch, Tung and Striebel (Raanes 2016)."""
    cycle, steps = Cycle(ensemble), ensemble.problem.steps
    forecast, x = np.empty((2, steps, *cycle.members.shape))
    with progress("Smoothing", steps) as bar, np.errstate(all="ignore"):
        for t, (row, y) in enumerate(ensemble.readings()):
            cycle.forecast(row)
            forecast[t] = cycle.members
            cycle.update(row, y, oldest=t)
            x[t] = cycle.members
            if y is not None:
                cycle.inflate()
            bar.update(1)
    for t in reversed(range(steps - 1)):
        ahead, here = (one - one.mean(axis=0) for one in (forecast[t + 1], x[t]))
        units = np.where(np.ptp(ahead, axis=0) > 0, ahead.std(axis=0), np.inf)
        slopes = np.linalg.lstsq(ahead / units, here, rcond=1e-12)[0]
        x[t] += wrapped(x[t + 1] - forecast[t + 1], ensemble.state_periods) / units @ slopes
    return x


def best_lag(ensemble: Ensemble, forecast: Moments, analysed: Moments) -> int:
    """The lag of least error, judged from two independent ensembles on the first rows.

    Each later row moves an earlier mean both truly and by chance. The ensembles share the true
    part, by whose square the error falls, and half their squared distance is the error of chance.
    """
    variance, updates = analysed.variance, ensemble.seen.cumsum()
    longest = _memory(ensemble, forecast.variance, variance)
    resolved = variance > ROUNDING * (analysed.mean**2 + forecast.variance)
    weights = np.divide(1, variance, out=np.zeros_like(variance), where=resolved)
    filtered, errors = np.empty((2, *variance.shape)), np.zeros(len(variance))
    changes = np.zeros(longest + 1)  # in the error, at each lag
    passes = (
        _windows(ensemble, longest),
        _windows(replace(ensemble, seed=ensemble.seed + 1), longest),
    )
    with np.errstate(all="ignore"):
        for t, pair in enumerate(zip(*passes, strict=True)):
            if updates[t] > PILOT_UPDATES:
                break
            rows = pair[0].rows if ensemble.seen[t] else slice(t, t + 1)
            means = np.array([one.members[rows.start - t - 1 :].mean(axis=1) for one in pair])
            filtered[:, t] = means[:, -1]
            shared = (means - filtered[:, rows]).prod(axis=0)
            chance = wrapped(means[0] - means[1], ensemble.state_periods) ** 2 / 2
            error = ((chance - shared) * weights[rows]).sum(axis=1)
            np.add.at(changes, updates[t] - updates[rows], error - errors[rows])
            errors[rows] = error
    return int(np.argmin([0, *changes[1:].cumsum()]))


def _memory(ensemble: Ensemble, before: Array, after: Array) -> int:
    """The lag at which a row's bearing has faded to the members' sampling error.

    Each update forgets the past by at least the factor by which it narrows the variance.
    """
    narrowed = ensemble.seen[:, None] & (before > 0) & (after > 0)
    forgetting = np.median(np.log(before[narrowed] / after[narrowed])) if narrowed.any() else 0
    fading = math.log(ensemble.members)
    return math.ceil(fading / max(forgetting, fading / LONGEST_LAG))


def _windows(ensemble: Ensemble, lag: int) -> Iterator[Window]:
    seen, steps = ensemble.seen, ensemble.problem.steps
    updates, rows = seen.cumsum(), np.arange(steps)
    oldest = [*np.minimum(np.searchsorted(updates, updates - lag), rows).tolist(), steps]
    cycle = Cycle(ensemble, window=int((rows - oldest[:-1]).max()) + 2)
    for t, (row, y) in enumerate(ensemble.readings()):
        cycle.forecast(row)
        cycle.update(row, y, oldest[t])
        yield Window(slice(oldest[t], t + 1), cycle.kept(oldest[t]), oldest[t + 1] - oldest[t])
        if y is not None:
            cycle.inflate(oldest[t + 1])
