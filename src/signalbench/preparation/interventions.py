"""Following a level shift, or passing over a spike, that a fitted model has no room for.

An error far beyond those of the training rows raises the question, and the next rows settle it.
If they stay away, the shift is taken off the values and added to the predictions. If they come
back, the spike is left out. A shift that goes on to worsen the predictions is taken back.
Earlier predictions stand as they were made.

All this revises past rows. So the model's memory stays at a row before which nothing can change,
and the rows since then are kept, and run again with the next block.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, joined
from signalbench.core.memory import Memory

ROWS = 3  # that settle what happened
MOST_ALARMS, STRETCH = 12, 10_000  # in a stretch of rows, since each costs further passes over it
LEAST_LIMIT = 5.0  # in root mean square errors
MARGIN = 1.5  # over the third largest training error: a series with many spikes raises no alarm
LARGEST_HARM = 25.0  # the squared standardised errors that a shift may add before it is taken back
FEW_ROWS = 64  # among fewer, three errors can hardly be so far above their root mean square
RUN, RUN_SHARE = 6, 0.35  # so many errors in a row, all past this share of the limit, also do
OPEN_ROWS = 1_000  # after so many, a row is past revision


class Predictor(Protocol):
    """A model fitted to a prepared series."""

    @property
    def warm_up(self) -> int:
        """How many first rows it predicts without the history that it needs."""

    def predict(
        self, values: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> list[Belief]:
        """For each horizon, the next rows of one sequence; NaN where it has nothing to say yet."""


class Shift(NamedTuple):
    row: int
    column: int
    size: float


def error_limits(predictor: Predictor, values: Array, inputs: Array) -> Array:
    """(dim,): the standardised one-step error that raises the alarm, from one training sequence."""
    if len(values) < FEW_ROWS:
        return np.full(values.shape[1], LEAST_LIMIT)
    belief = predictor.predict(values, inputs, [1], Memory())[0]
    errors = _errors(values, belief, predictor.warm_up)
    largest = np.sort(np.nan_to_num(np.abs(errors)), axis=0)[-3:][0]
    return np.maximum(MARGIN * largest, LEAST_LIMIT)


def follow(
    predictor: Predictor,
    values: Array,
    inputs: Array,
    horizons: Sequence[int],
    limits: Array,
    memory: Memory,
) -> tuple[list[Belief], list[Shift]]:
    """The predictor's beliefs at each horizon, and the latest shifts that they follow."""
    asked, parts = sorted({1, *horizons}), []
    for first in range(0, len(values), STRETCH):
        rows = slice(first, first + STRETCH)
        window = _Window(predictor, values[rows], inputs[rows], asked, memory)
        window.settle(limits)
        parts.append([belief[-len(values[rows]) :] for belief in window.beliefs])
    beliefs: Any = parts[0] if len(parts) == 1 else [*map(joined, zip(*parts, strict=True))]
    return [beliefs[asked.index(horizon)] for horizon in horizons], window.shifts()


class _Window:
    """The rows that are still open to revision, and then a new block. Rows count from its start."""

    def __init__(
        self, model: Predictor, values: Array, inputs: Array, horizons: list[int], memory: Memory
    ) -> None:
        self.model, self.horizons, self.memory, kept = model, horizons, memory, memory.kept
        if len(kept.get("closed", ())):
            model.predict(kept["closed"], kept["closed_inputs"], horizons, memory["model"])
        self.first = int(kept.get("first", 0))
        # (row, column, size, the row that settled it) of each alarm; a retraction's is negative.
        self.earlier = kept.get("events", np.empty((0, 4)))
        self.events: list[tuple[int, int, float, int]] = []
        self.offset = kept.get("offset", np.zeros(values.shape[1]))
        self.given = np.vstack([kept.get("open", values[:0]), values])
        self.inputs = np.vstack([kept.get("open_inputs", inputs[:0]), inputs])
        self.values = self.given - self.offset
        beliefs, self.errors = self._run()
        self.beliefs = [_moved(one, self.offset) for one in beliefs] if kept else beliefs

    def settle(self, limits: Array) -> None:
        """Deal with each alarm in turn, and close the rows that no later one can reach."""
        start, shift, retraction, offset = 0, None, None, self.offset.copy()
        spans = []  # the rows over which each alarm acts
        while True:
            if (resumed := self._rested()) > start:
                start, shift, retraction = resumed, None, None
            alarm = self._alarm(limits, start)
            if shift and retraction is not None and (alarm is None or retraction <= alarm[0][-1]):
                start, (row, column, size) = retraction + 1, shift._replace(size=-shift.size)
            elif alarm is None:
                break
            else:
                start, row, column = int(alarm[0][-1]) + 1, int(alarm[0][0]), alarm[1]
                size = self._size(*alarm)
            self.events.append((self.first + row, column, size, self.first + start - 1))
            spans.append((row, start - 1 + self.horizons[-1]))
            if size == 0:
                continue
            if np.isnan(size):
                self.values[row, column] = np.nan
            else:
                self.values[row:, column] -= size
                offset[column] += size
            without, (latest, self.errors) = self.errors[:, column], self._run()
            begins = not np.isnan(size) and not (shift and shift[:2] == (row, column))
            shift = Shift(row, column, size) if begins else None
            retraction = _retraction(without, self.errors[:, column], start, row) if shift else None
            self.beliefs = [
                _spliced(old, _moved(new, offset), start - 1 + horizon)
                for old, new, horizon in zip(self.beliefs, latest, self.horizons, strict=True)
            ]
        self._close([*spans, (shift.row, shift.row + OPEN_ROWS)] if shift else spans)

    def shifts(self) -> list[Shift]:
        sizes: dict[tuple[int, int], float] = {}
        for row, column, size, _ in np.nan_to_num([*self.earlier, *self.events]).tolist():
            sizes[int(row), int(column)] = sizes.get((int(row), int(column)), 0) + size
        return [Shift(*place, size) for place, size in sizes.items() if size]

    def _run(self) -> tuple[list[Belief], Array]:
        memory = self.memory["model"].copy()
        beliefs = self.model.predict(self.values, self.inputs, self.horizons, memory)
        return beliefs, _errors(self.values, beliefs[0], self.model.warm_up - self.first)

    def _rested(self) -> int:
        """The row at which alarms count again, if a stretch has had its share of them."""
        ends = [int(one[3]) // STRETCH + 1 for one in [*self.earlier, *self.events][-MOST_ALARMS:]]
        spent = len(ends) == MOST_ALARMS and ends[0] == ends[-1]
        return ends[0] * STRETCH - self.first if spent else 0

    def _alarm(self, limits: Array, start: int) -> tuple[np.ndarray, int] | None:
        """The rows and column of the first alarm from `start` on to be settled."""
        sizes = np.abs(self.errors) / limits
        if (sizes > RUN_SHARE).sum() < RUN and not (sizes > 1).any():
            return None
        alarms = []
        for column, errors in enumerate(self.errors.T):
            seen = np.flatnonzero(np.isfinite(errors))
            volatility = _volatility(errors[seen], self.memory["volatility"][column].copy())
            shares = (errors[seen] / limits[column] / volatility)[seen >= start]
            seen = seen[seen >= start]
            runs = np.cumsum(np.sign(shares) * (np.abs(shares) > RUN_SHARE))
            large = np.flatnonzero(np.abs(shares[: 1 - ROWS]) > 1)
            long = np.flatnonzero(np.abs(runs - gaps.delayed(runs, RUN)) == RUN) + 1 - RUN
            for firsts, count in ((large, ROWS), (long, RUN)):
                firsts = firsts[seen[firsts + count - 1] - seen[firsts] < OPEN_ROWS]
                alarms += [(seen[first:][:count], column) for first in firsts[:1]]
        return min(alarms, key=lambda alarm: alarm[0][-1], default=None)

    def _size(self, rows: np.ndarray, column: int) -> float:
        """Of the shift in those rows; NaN for a spike, and zero if they show neither."""
        hidden, memory = self.values[: rows[-1] + 1].copy(), self.memory["model"].copy()
        hidden[rows, column] = np.nan
        expected = self.model.predict(hidden, self.inputs[: len(hidden)], [1], memory)[0].mean
        departures = self.values[rows, column] - expected[rows, column]
        size = float(np.mean(departures))
        if np.abs(departures[1:]).max() < 0.3 * abs(departures[0]):
            return np.nan
        return size if (departures * size).min() > 0.4 * size**2 else 0.0

    def _close(self, spans: list[tuple[int, int]]) -> None:
        """Up to a row that no alarm, past or to come, acts across."""
        count, seen = len(self.values), np.isfinite(self.errors)
        latest = (np.flatnonzero(column)[1 - RUN :] for column in seen.T)
        end = max(min(rows.min(initial=count) for rows in latest), count - OPEN_ROWS)
        for first, stop in sorted(spans, reverse=True):
            end = first if first < end < stop else end
        for column, errors in enumerate(self.errors[:end].T):
            _volatility(errors[seen[:end, column]], self.memory["volatility"][column])
        past, offset = [one for one in self.events if one[0] < self.first + end], self.offset.copy()
        for _, column, size, _ in past:
            offset[column] += np.nan_to_num(size)
        self.memory.kept = {
            "first": np.array(self.first + end),
            "events": np.vstack([self.earlier, *past])[-10 * MOST_ALARMS :],
            "offset": offset,
            "closed": self.values[:end],
            "closed_inputs": self.inputs[:end],
            "open": self.given[end:],
            "open_inputs": self.inputs[end:],
        }


def _errors(values: Array, belief: Belief, warm_up: int) -> Array:
    assert belief.variance is not None
    errors = (values - belief.mean) / np.sqrt(belief.variance)
    errors[: max(warm_up, 0)] = np.nan
    return errors


def _retraction(without: Array, followed: Array, start: int, row: int) -> int | None:
    """The first row by which a shift at `row` is shown to be false, by Page's cumulative sum."""
    rows = slice(start, row + OPEN_ROWS)
    before, after = (np.minimum(one[rows] ** 2, LEAST_LIMIT**2) for one in (without, followed))
    harm = np.nancumsum(after - before)
    found = np.flatnonzero(harm - np.minimum.accumulate(np.minimum(harm, 0)) > LARGEST_HARM)
    return start + int(found[0]) if len(found) else None


def _volatility(errors: Array, memory: Memory) -> Array:
    """How much larger than usual the errors had been, before a run that might end at each row."""
    recent = 0.1 * memory.discounted_sum(np.minimum(errors**2, LEAST_LIMIT**2), 0.9)
    return np.sqrt(np.maximum(memory["before"].delayed(recent, RUN), 1))


def _moved(belief: Belief, offset: Array) -> Belief:
    quantiles = None if belief.quantiles is None else belief.quantiles + offset[:, None]
    return replace(belief, mean=belief.mean + offset, quantiles=quantiles)


def _spliced(old: Belief, new: Belief, row: int) -> Belief:
    return joined([old[:row], new[row:]]) or old
