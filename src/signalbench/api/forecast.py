"""Applying a stored winner to the rows of a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.api.winner import Winner
from signalbench.core.arrays import Array
from signalbench.core.validation import build
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.numbers import blank_missing_codes
from signalbench.data.reading.recording import read
from signalbench.data.scenario import DataScenario
from signalbench.errors import InputError


@dataclass(frozen=True)
class Forecast:
    """An estimate of each row of a file, and of as many more as the winner's horizon."""

    names: tuple[str, ...]
    times: list[str]  # empty without a time column
    values: Array  # (rows, names, 4): observed, predicted, and the ends of the 95% band
    notes: list[str]


def forecast(winner: Winner, path: Path, options: dict[str, Any]) -> Forecast:
    """`options` on how to read the file replace those that the winner's own file needed."""
    record, ahead = winner.record, winner.record.task.horizon
    data = build(DataScenario, record.data.model_dump() | options)
    needed = data.column + data.inputs + data.known_inputs
    recording = read(path, needed, data, record.step)
    rows = np.pad(
        recording.stack(needed), [(0, ahead), (0, len(data.states))], constant_values=np.nan
    )
    codes = _blank_missing_codes(needed, rows, winner.history)
    earlier = _earlier_rows(winner, rows, recording.clock)
    table = np.vstack([earlier, rows])
    for name, values in zip(needed, table.T, strict=False):
        if np.isnan(values).all():
            raise InputError(f"{path}: column {name!r} has no values")
    belief, doubt = winner.belief(table)
    lower, upper = belief.band() or (belief.mean * np.nan,) * 2
    names = data.states if record.target == "state" else data.column
    observed = table[:, [data.names.index(name) for name in names]]
    values = np.stack([observed, belief.mean, lower, upper], axis=-1)[len(earlier) :]

    tie = ", which had the least error but was tied with others" * (record.verdict == "tied")
    notes = [f"Estimated by {record.label}{tie}.", *recording.notes, *codes]
    if len(earlier):
        notes.append("The file continues the fitted series, whose rows were used as history.")
    else:
        notes.append(
            "No earlier rows are known to precede the file, so its first estimates are rough."
        )
    if ahead and data.known_inputs:
        notes.append(
            "Known inputs were held at their last values past the end; to give others, "
            "add rows that have them and leave the series blank."
        )
    if doubt:
        notes.append(f"Unreliable: {doubt}")
    return Forecast(names, recording.clock.labels(ahead) if recording.clock else [], values, notes)


def _blank_missing_codes(names: tuple[str, ...], rows: Array, history: Array) -> list[str]:
    """A few new rows cannot show that -999 is a code, but the stored ones beside them can."""
    notes = []
    for name, new, stored in zip(names, rows.T, history.T, strict=False):
        both = np.concatenate([stored, new])
        notes += blank_missing_codes(name, both)
        new[:] = both[len(stored) :]
    return notes


def _earlier_rows(winner: Winner, rows: Array, clock: Clock | None) -> Array:
    """The stored rows that come before the file's, where it is seen to be the same series."""
    history, ticks = winner.history, winner.ticks
    if clock is None or not (count := np.searchsorted(ticks, clock.ticks[0] - clock.step.step / 2)):
        return history[:0]
    (steps,) = clock.step.multiples(np.array([ticks[count - 1], clock.ticks[0]]))
    shared = min(len(history) - count, len(rows))
    then, now = history[count : count + shared], rows[:shared]
    differs = np.isfinite(then + now) & ~np.isclose(then, now, atol=0)
    if differs.any() or not steps <= len(history):  # NaN if off the clock
        return history[:0]
    gap = 0 if winner.record.data.gaps == "ignore" else int(steps) - 1
    return np.pad(history[:count], [(0, gap), (0, 0)], constant_values=np.nan)
