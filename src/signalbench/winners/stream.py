"""A stored winner that answers each line of delimited text as it arrives."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.stepping import LiveBelief
from signalbench.core.validation import build
from signalbench.data.reading import ids, timecolumn
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.header import plain, position
from signalbench.data.reading.numbers import NumberColumn, blank_missing_codes
from signalbench.data.reading.table import Table, grid_of, tabulate
from signalbench.data.reading.timeline import Timeline
from signalbench.data.settings import DataSettings
from signalbench.errors import InputError
from signalbench.methods.bases.assumed import state_columns
from signalbench.winners.continuation import earlier_rows
from signalbench.winners.running import live_winner, timing_of
from signalbench.winners.winner import Winner, one_of

DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Reading:
    y: Array
    inputs: Array
    time: float | None


class Stream:
    """Gives the columns of `apply`. A winner that predicts adds its belief about the next row."""

    def __init__(self, winners: Sequence[Winner], header: str, options: dict[str, Any]) -> None:
        self._winners, record = winners, winners[0].record
        self._data = data = build(DataSettings, record.data.model_dump() | options)
        self._delimiter = max(DELIMITERS, key=header.count)
        self._header = self._cells(header)
        self._needed = data.column + data.inputs + data.known_inputs
        self._used = [position(self._header, name) for name in self._needed]
        recorded = data.recording and plain(data.recording) in map(plain, self._header)
        keys = data.ids or ((data.recording,) if data.recording and recorded else ())
        self._keys = [position(self._header, key) for key in keys]
        self._time = position(self._header, data.time) if data.time else None
        self._timed = record.step is not None and data.time is not False
        self._runs: dict[str, _Run] = {}
        self._line = 1
        self._names = data.states if record.target == "state" else data.column
        ends = ["predicted", "lower", "upper"]
        self.columns = [
            *(["id" if data.id else "recording"] if keys else []),
            *(["row", "time"] if self._timed else ["row"]),
            *(["column"] if self._names[1:] else []),
            *("observed", *ends),
            *(f"next_{end}" for end in ends if record.target == "observation"),
        ]

    def answer(self, lines: Sequence[str]) -> Iterator[list[object] | InputError | str]:
        """The output for those lines. A refused line gives an error, and a remark is text."""
        try:
            table = self._table(lines)
            numbers = [
                NumberColumn(table, name, index, self._data)
                for name, index in zip(self._needed, self._used, strict=True)
            ]
            timeline = self._timeline(table)
        except InputError as error:
            if len(lines) == 1:
                self._line += 1
                yield error
            else:  # so that one bad line costs no other
                yield from self.answer(lines[: len(lines) // 2])
                yield from self.answer(lines[len(lines) // 2 :])
            return
        self._line += len(lines)
        for row in range(len(table.lines)):
            try:
                yield from self._row(table, np.array([row]), numbers, timeline)
            except InputError as error:
                place = f"line {table.lines[row]}"
                yield error if str(error).startswith(place) else InputError(f"{place}: {error}")

    def _cells(self, line: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self._delimiter))]

    def _table(self, lines: Sequence[str]) -> Table:
        """An empty line is a missing reading if there is one column, and otherwise nothing."""
        width, rows = len(self._header), {}
        for number, line in enumerate(lines, self._line + 1):
            if cells := self._cells(line) or [""] * (width == 1):
                rows[number] = cells
                if len(cells) != width:
                    raise InputError(f"line {number} has {len(cells)} cells, not {width}")
        table = tabulate(self._header, grid_of(iter(rows.values())), np.array([*rows], int))
        return replace(table, delimiter=self._delimiter)

    def _timeline(self, table: Table) -> Timeline | None:
        if not self._timed or not len(table.lines):
            return None
        if self._time is None:
            spare = [i for i in range(len(self._header)) if i not in (*self._used, *self._keys)]
            self._time = timecolumn.find(table, spare, several=True)
        if self._time is None:
            raise InputError(f"line {table.lines[0]} has no time; give --time NAME or --no-time")
        return Timeline(table, self._time, self._data)

    def _row(
        self, table: Table, row: np.ndarray, numbers: list[NumberColumn], timeline: Timeline | None
    ) -> Iterator[list[object] | str]:
        named = [table.columns[index].take(row) for index in self._keys]
        key = next(iter(ids.rows_by_id(named))) if named else ""
        run = self._runs.get(key)
        winner = run.winner if run else one_of(self._winners, key if self._data.id else None)
        values = np.concatenate([column.take(row) for column in numbers])
        for place, name in enumerate(() if self._data.keep_codes else self._needed):
            beside = np.append(winner.history[:, place], values[place])
            yield from blank_missing_codes(name, beside)
            values[place] = beside[-1]
        clock = timeline.place(row, winner.record.step)[0] if timeline else None
        run = run or _Run(winner, values, clock)
        was, beliefs = run.unreliable, run.take(values, clock.ticks[0] if clock else None)
        self._runs[key] = run
        keys = [
            *([key] if named else []),
            run.rows,
            *(clock.labels() if clock else []),
        ]
        for name, column in zip(self._names, run.columns, strict=True):
            observed = values[column] if winner.record.target == "observation" else np.nan
            figures = (part[column] for one in beliefs for part in (one.mean, *one.band()))
            yield [*keys, *([name] if self._names[1:] else []), *map(float, (observed, *figures))]
        if run.unreliable and not was:
            yield f"Unreliable from line {table.lines[row[0]]}: {run.unreliable}"


class _Run:
    """One series or recording, after any stored rows that its first reading continues."""

    def __init__(self, winner: Winner, first: Array, clock: Clock | None) -> None:
        record, timing = winner.record, timing_of(winner)
        self.winner, self.rows, self._dates = winner, 0, timing.dates
        self._live = live_winner(winner, replace(timing, dates=None))
        self._horizon, self._observed = record.task.horizon, len(record.data.column)
        # Predicts each row from those up to its horizon before it, with that row's known inputs.
        self._behind = self._horizon and live_winner(winner, replace(timing, dates=None))
        self._unseen: deque[Reading] = deque()
        self.columns = list(range(self._observed))
        if record.target == "state":
            self.columns = state_columns(winner.estimator.context.model, record.data.states)
        for values, tick in zip(*earlier_rows(winner, first[None], clock), strict=True):
            self.take(values[: len(first)], tick)
        self.rows = 0

    @property
    def unreliable(self) -> str:
        return self._live.unreliable

    def take(self, values: Array, tick: float | None) -> list[LiveBelief]:
        time = tick if tick is None or not self._dates else float(self._dates.times(np.array(tick)))
        reading = Reading(values[: self._observed], values[self._observed :], time)
        latest = self._live.update(reading.y, reading.inputs, time)
        self.rows += 1
        if not self._behind:
            return [latest]
        self._unseen.append(reading)
        inputs = np.array([one.inputs for one in self._unseen])
        try:
            own: LiveBelief = self._behind.predict(len(self._unseen), inputs, time)
        except InputError:  # a plug-in cannot predict before its first reading
            own = LiveBelief(Belief(latest.mean * np.nan))
        if len(self._unseen) == self._horizon:
            oldest = self._unseen.popleft()
            self._behind.update(oldest.y, oldest.inputs, oldest.time)
        return [own, latest] if self.winner.record.target == "observation" else [own]
