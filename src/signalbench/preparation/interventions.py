"""Following a level shift, or passing over a spike, that a fitted model has no room for.

An error far beyond those of the training rows raises the question, and the next rows settle it.
If they stay away, the shift is taken off the values and added to the predictions. If they come
back, the spike is left out. A shift that goes on to worsen the predictions is taken back.
Earlier predictions stand as they were made.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.preparation.series import Predictor

ROWS = 3  # that settle what happened
MOST_ALARMS = 12  # each costs further passes over the series
LEAST_LIMIT = 5.0  # in root mean square errors
MARGIN = 1.5  # over the third largest training error: a series with many spikes raises no alarm
LARGEST_HARM = 25.0  # the squared standardised errors that a shift may add before it is taken back
FEW_ROWS = 64  # among fewer, three errors can hardly be so far above their root mean square
RUN, RUN_SHARE = 6, 0.35  # so many errors in a row, all past this share of the limit, also do


class Shift(NamedTuple):
    row: int
    column: int
    size: float


def error_limits(predictor: Predictor, values: Array, inputs: Array) -> Array:
    """(dim,): the standardised one-step error that raises the alarm, from one training sequence."""
    if len(values) < FEW_ROWS:
        return np.full(values.shape[1], LEAST_LIMIT)
    errors = _errors(predictor, values, predictor.predict(values, inputs, [1])[0])
    largest = np.sort(np.nan_to_num(np.abs(errors)), axis=0)[-3:][0]
    return np.maximum(MARGIN * largest, LEAST_LIMIT)


def follow(
    predictor: Predictor, values: Array, inputs: Array, horizons: Sequence[int], limits: Array
) -> tuple[list[Belief], list[Shift]]:
    """The predictor's beliefs at each horizon, and the shifts that they follow."""
    asked = sorted({1, *horizons})
    beliefs = predictor.predict(values, inputs, asked)
    values, offset, shifts, start = values.copy(), np.zeros(values.shape[1]), [], 0
    errors, retraction = _errors(predictor, values, beliefs[0]), None
    for _ in range(MOST_ALARMS):
        alarm, shift = _alarm(errors, limits, start), None
        if retraction is not None and (alarm is None or retraction <= alarm[0][-1]):
            start, (row, column, size) = retraction + 1, shifts.pop()
            values[row:, column] += size
            offset[column] -= size
        elif alarm is None:
            break
        else:
            rows, column = alarm
            start = rows[-1] + 1
            departures = _departures(predictor, values[:start], inputs[:start], rows, column)
            size = float(np.mean(departures))
            if np.abs(departures[1:]).max() < 0.3 * abs(departures[0]):
                values[rows[0], column] = np.nan
            elif (departures * size).min() > 0.4 * size**2:
                values[rows[0] :, column] -= size
                offset[column] += size
                shifts.append(shift := Shift(int(rows[0]), column, size))
            else:
                continue
        latest = predictor.predict(values, inputs, asked)
        without, errors = errors, _errors(predictor, values, latest[0])
        retraction = _retraction(without[:, column], errors[:, column], start) if shift else None
        beliefs = [
            _spliced(old, new, offset, start - 1 + horizon)
            for old, new, horizon in zip(beliefs, latest, asked, strict=True)
        ]
    return [beliefs[asked.index(horizon)] for horizon in horizons], shifts


def _errors(predictor: Predictor, values: Array, belief: Belief) -> Array:
    assert belief.variance is not None
    errors = (values - belief.mean) / np.sqrt(belief.variance)
    errors[: predictor.warm_up] = np.nan
    return errors


def _alarm(errors: Array, limits: Array, start: int) -> tuple[np.ndarray, int] | None:
    """The rows and column of the first alarm from `start` on to be settled."""
    sizes = np.abs(errors) / limits
    if (sizes > RUN_SHARE).sum() < RUN and not (sizes > 1).any():
        return None
    alarms = []
    for column in range(errors.shape[1]):
        seen = np.flatnonzero(np.isfinite(errors[:, column]))
        shares = errors[seen, column] / limits[column] / _unrest(errors[seen, column])
        seen, shares = seen[seen >= start], shares[seen >= start]
        if len(large := np.flatnonzero(np.abs(shares[: 1 - ROWS]) > 1)):
            alarms.append((seen[large[0] :][:ROWS], column))
        runs = np.cumsum(np.sign(shares) * (np.abs(shares) > RUN_SHARE))
        if len(ends := np.flatnonzero(np.abs(runs - gaps.delayed(runs, RUN)) == RUN)):
            alarms.append((seen[: ends[0] + 1][-RUN:], column))
    return min(alarms, key=lambda alarm: alarm[0][-1], default=None)


def _retraction(without: Array, followed: Array, start: int) -> int | None:
    """The first row by which a shift has been shown to be false, by Page's cumulative sum."""
    before, after = (np.minimum(one[start:] ** 2, LEAST_LIMIT**2) for one in (without, followed))
    harm = np.nancumsum(after - before)
    rows = np.flatnonzero(harm - np.minimum.accumulate(np.minimum(harm, 0)) > LARGEST_HARM)
    return start + int(rows[0]) if len(rows) else None


def _unrest(errors: Array) -> Array:
    """How much larger than usual the errors had been, before a run that might end at each row."""
    recent = 0.1 * gaps.discounted_sum(np.minimum(errors**2, LEAST_LIMIT**2), 0.9)
    return np.sqrt(np.maximum(gaps.delayed(recent, RUN), 1))


def _departures(
    predictor: Predictor, values: Array, inputs: Array, rows: np.ndarray, column: int
) -> Array:
    """How far those rows are from what was expected before the first of them."""
    hidden = values.copy()
    hidden[rows, column] = np.nan
    return values[rows, column] - predictor.predict(hidden, inputs, [1])[0].mean[rows, column]


def _spliced(old: Belief, new: Belief, offset: Array, row: int) -> Belief:
    """The old belief before `row`, and from there the new one, moved by `offset`."""
    quantiles = None if new.quantiles is None else new.quantiles + offset[:, None]
    later = replace(new, mean=new.mean + offset, quantiles=quantiles)[row:].arrays()
    parts: dict[str, Any] = {
        k: np.concatenate([a, later[k]]) for k, a in old[:row].arrays().items()
    }
    return replace(old, **parts)
