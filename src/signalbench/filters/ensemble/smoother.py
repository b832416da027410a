"""The fixed-lag smoother of Evensen and van Leeuwen (2000): earlier rows join in each update."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.filters.angles import wrapped
from signalbench.filters.ensemble.cycle import Cycle, Ensemble, Moments, check_size
from signalbench.filters.ensemble.support import Confinement

LONGEST_LAG = 100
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


def paths(ensemble: Ensemble, count: int, seed: int) -> Array:
    """(count, steps, states): members of a large ensemble, smoothed backwards (Raanes 2016)."""
    problem, periods = ensemble.problem, ensemble.state_periods
    members = max(count, ensemble.members, 2 * problem.symbolic.state_size + 1)
    check_size(2 * members * problem.steps, problem, "ask for fewer paths, of a shorter series")
    cycle = Cycle(replace(ensemble, members=members, seed=seed, balanced=True))
    forecast, x = np.empty((2, problem.steps, *cycle.members.shape))
    confine = Confinement(problem.symbolic)
    with np.errstate(all="ignore"):
        for t, (row, y) in enumerate(ensemble.readings()):
            cycle.forecast(row)
            forecast[t] = cycle.members
            cycle.update(row, y, oldest=t)
            x[t] = cycle.members
            if y is not None:
                cycle.inflate()
    for t in reversed(range(problem.steps - 1)):
        ahead, here = (one - one.mean(axis=0) for one in (forecast[t + 1], x[t]))
        units = np.where(ahead.any(axis=0), ahead.std(axis=0), 1)
        slopes = np.linalg.lstsq(ahead / units, here, rcond=1e-9)[0]
        x[t] += wrapped(x[t + 1] - forecast[t + 1], periods) / units @ slopes
    confine.note(forecast[-1])
    return wrapped(confine(x[:, :count].swapaxes(0, 1), cycle.random), periods)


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
