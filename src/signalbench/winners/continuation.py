"""The rows that a winner predicts from: a new file's, after any stored ones that it continues."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.validation import build
from signalbench.data.dataset import read_recordings
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.header import plain
from signalbench.data.reading.numbers import blank_missing_codes
from signalbench.data.reading.recording import Recording, read, read_each
from signalbench.data.reading.spacing import Spacing
from signalbench.data.reading.timeline import LONGEST_HOLIDAY, skips_holidays
from signalbench.data.settings import DataSettings
from signalbench.data.sources import Source
from signalbench.errors import InputError
from signalbench.models.tracing import trace
from signalbench.winners.unranked import unranked_winner
from signalbench.winners.winner import Winner


@dataclass(frozen=True)
class Rows:
    """A table whose columns are the winner's `data.names`."""

    table: Array
    clock: Clock | None  # of the rows after the `earlier` ones
    earlier_ticks: Array  # the times of the leading rows, which come from the winner's history
    offset: int = 0  # how many rows of the series precede the table
    recording: str = ""  # its name, in a file of several runs

    @classmethod
    def stored(cls, winner: Winner) -> "Rows":
        record, history = winner.record, winner.history
        clock = (
            Clock.restored(record.step, winner.ticks, record.time_style) if record.step else None
        )
        return cls(history, clock, np.empty(0), (record.rows or len(history)) - len(history))

    @property
    def earlier(self) -> int:
        return len(self.earlier_ticks)

    def extended(self, steps: int) -> tuple[Array, Array]:
        """The table with that many blank rows after it, and the times of all."""
        ticks = np.append(self.earlier_ticks, self.clock.ticks_to(steps) if self.clock else [])
        return np.pad(self.table, [(0, steps), (0, 0)], constant_values=np.nan), ticks


def read_rows(
    winners: Sequence[Winner],
    source: Source,
    options: dict[str, Any],
    notes: list[str],
    fits_new: bool = False,
) -> Iterator[tuple[Winner, Rows]]:
    """Each winner with its series in the source. `options` replace those of its own file.

    With `fits_new`, a series that has no winner gets one from its own rows.
    """
    data = build(DataSettings, winners[0].record.data.model_dump() | options)
    model = winners[0].estimator.context.model
    if data.gaps == "keep" and model is not None and not trace(model, timed=True).uses_dt:
        data = data.model_copy(update={"gaps": "missing"})  # its rows must be whole steps apart
    needed = data.column + data.inputs + data.known_inputs
    if winners[0].record.id is None:
        if data.id:
            raise InputError("this winner is of one series; give it a file of that series alone")
        for name, recording in _runs(source, needed, data, winners[0].record.step).items():
            rows = _rows(winners[0], recording, data, source.name, notes)
            yield winners[0], replace(rows, recording=name)
        return
    by_id = {winner.record.id: winner for winner in winners}
    steps = {
        name: winner.record.step for name, winner in by_id.items() if name and winner.record.step
    }
    for name, found in read_each(source, needed, data, steps).items():
        try:
            if isinstance(found, InputError):
                raise found
            if name not in by_id:
                if not fits_new or data.states:
                    raise InputError("no winner is stored for it")
                by_id[name] = unranked_winner(winners[0], name, found)
            yield by_id[name], _rows(by_id[name], found, data, source.name, notes)
        except InputError as error:
            notes.append(f"Series {name!r} is left out: {error}")


def _runs(
    source: Source, needed: Sequence[str], data: DataSettings, step: Spacing | None
) -> dict[str, Recording]:
    """A file without the column of recordings is one run."""
    if data.recording and plain(data.recording) in map(plain, source.table(needed, data).names):
        return read_recordings(data, source, needed, step)
    return {"": read(source, needed, data, step)}


def _rows(
    winner: Winner, recording: Recording, data: DataSettings, file: str, notes: list[str]
) -> Rows:
    needed = list(recording.columns)
    new = np.pad(recording.stack(needed), [(0, 0), (0, len(data.states))], constant_values=np.nan)
    notes += recording.notes
    if not data.keep_codes:
        notes += _blank_missing_codes(needed, new, winner.history)
    earlier, ticks = earlier_rows(winner, new, recording.clock)
    table = np.vstack([earlier, new])
    for name, values in zip(needed, table.T, strict=False):
        if np.isnan(values).all() and not data.by_recording:  # a run may lack a sensor
            raise InputError(f"{file}: column {name!r} has no values")
    if len(earlier):
        notes.append("The file continues the fitted series, whose rows were used as history.")
    return Rows(table, recording.clock, ticks)


def _blank_missing_codes(names: Sequence[str], rows: Array, history: Array) -> list[str]:
    """A few new rows cannot show that -999 is a code, but the stored ones beside them can."""
    notes = []
    for name, new, stored in zip(names, rows.T, history.T, strict=False):
        both = np.concatenate([stored, new])
        notes += blank_missing_codes(name, both)
        new[:] = both[len(stored) :]
    return notes


def earlier_rows(winner: Winner, rows: Array, clock: Clock | None) -> tuple[Array, Array]:
    """The stored rows that come before the file's, and their times, if it is the same series."""
    history, ticks, data = winner.history, winner.ticks, winner.record.data
    if clock is None or data.by_recording:  # every recording starts afresh
        return history[:0], ticks[:0]
    uneven, step = data.uneven, clock.step.step
    count = np.searchsorted(ticks, clock.ticks[0] - (0 if uneven else step / 2))
    if not count or _disagree(history[count:, : len(data.column)], rows[:, : len(data.column)]):
        return history[:0], ticks[:0]
    ends = np.array([ticks[count - 1], clock.ticks[0]])
    (steps,) = np.diff(ends) / step if uneven else clock.step.multiples(ends)
    if not steps <= (winner.record.rows or len(history)):  # NaN if off the clock
        return history[:0], ticks[:0]
    holiday = skips_holidays(clock.step, data) and steps <= LONGEST_HOLIDAY + 1
    gap = 0 if uneven or holiday else int(steps) - 1
    between = ticks[count - 1] + step * np.arange(1, gap + 1)
    padded = np.pad(history[:count], [(0, gap), (0, 0)], constant_values=np.nan)
    if data.gaps == "zero":
        padded[count:, : len(data.column)] = 0
    return padded, np.append(ticks[:count], between)


def _disagree(then: Array, now: Array) -> bool:
    """Whether the rows that both have differ by more than a revision of some. Zeros show little."""
    then, now = then[: len(now)], now[: len(then)]
    same = np.isclose(then, now, atol=0)
    return bool(np.sum(np.isfinite(then + now) & ~same) >= max(np.sum(same & (then != 0)), 1))
