"""What stored winners predict: each row of new data, or the steps after the data end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from signalbench import limits
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.data.reading.ids import parts_of
from signalbench.data.sources import Source
from signalbench.errors import InputError
from signalbench.execution.results import belief_about
from signalbench.winners.continuation import Rows, read_rows
from signalbench.winners.unranked import UNRANKED
from signalbench.winners.winner import Winner

FIGURE_FORMATS = (".png", ".pdf", ".svg")
BAND_FALSE_ALARMS = 1e-3  # the chance that honest 95% bands are said to have failed
NO_HISTORY = "No earlier rows are known to precede the file"


@dataclass(frozen=True)
class Predictions:
    frame: pd.DataFrame
    notes: list[str]


def apply(winners: Sequence[Winner], source: Source, options: dict[str, Any]) -> Predictions:
    """Estimate each row of the source, and as many more as the winner's horizon."""
    notes = _introduction(winners)
    parts = [_applied(*one, notes) for one in read_rows(winners, source, options, notes)]
    return _predictions(parts, notes)


def forecast(
    winners: Sequence[Winner],
    steps: int,
    source: Source | None,
    options: dict[str, Any],
    figure: Path | None = None,
) -> Predictions:
    """Every step from 1 to `steps` after the source, or after the rows that they were fitted on."""
    if (
        isinstance(steps, bool)
        or not isinstance(steps, int | np.integer)
        or not 1 <= steps <= limits.HORIZON
    ):
        raise InputError(f"steps must be a whole number from 1 to {limits.HORIZON:,}")
    if figure and figure.suffix.lower() not in FIGURE_FORMATS:
        raise InputError(f"{figure}: a figure's name ends in {' or '.join(FIGURE_FORMATS)}")
    notes, parts, forecasts = _introduction(winners), [], []
    series: Iterable[tuple[Winner, Rows]] = ((one, Rows.stored(one)) for one in winners)
    for winner, rows in read_rows(winners, source, options, notes, True) if source else series:
        if reason := lacks_known_inputs(winner, rows, steps):
            if winner.record.id is None:
                raise InputError(reason)
            notes.append(f"Series {winner.record.id!r} is left out: {reason}")
            continue
        if winner.record.verdict == UNRANKED:
            notes.append(f"{_whose(winner)}It was not compared, and is forecast by an ensemble.")
        belief, times = forecast_rows(winner, rows, steps)
        last = rows.offset + _known_rows(winner, rows) - rows.earlier
        keys = _run(rows, steps) | {"time": times or np.arange(last + 1, last + steps + 1)}
        parts.append(_columns(winner, keys, {"predicted": belief.mean, **_band(belief)}))
        if not rows.earlier and len(rows.table) < len(winner.history):
            notes.append(f"{NO_HISTORY}, so the forecast rests on its own rows alone.")
        notes += _held_inputs(winner, rows.table, _known_rows(winner, rows) + steps)
        if reason := belief.unreliable or _held_at_zero(belief, rows.table):
            notes.append(f"{_whose(winner)}Unreliable: {reason}")
        forecasts.append((winner, rows, belief))
    if figure and forecasts:
        _draw(forecasts, figure)
    return _predictions(parts, notes)


def lacks_known_inputs(winner: Winner, rows: Rows, steps: int) -> str:
    """Why those steps cannot be forecast, or nothing."""
    names, given = winner.record.data.known_inputs, len(rows.table) - _known_rows(winner, rows)
    if not names or given >= steps or winner.record.holds_known_inputs:
        return ""
    return (
        f"the known input {names[0]!r} is given for {given} of the {steps} steps; give a file that "
        "ends with a row for each step, with its known inputs and the series left blank"
    )


def forecast_rows(winner: Winner, rows: Rows, steps: int) -> tuple[Belief, list[str]]:
    """The belief about the steps after the data, and their times if there is a clock."""
    known = _known_rows(winner, rows)
    added = max(known + steps - len(rows.table), 0)
    table, ticks = rows.extended(added)
    times = rows.clock.labels(added)[known - rows.earlier :][:steps] if rows.clock else []
    return winner.forecast(table[: known + steps], ticks[: known + steps], known), times


def _held_at_zero(belief: Belief, table: Array) -> str:
    """A series that has never come to zero has not shown whether it stops there."""
    held = (belief.mean == 0) & ~(table[:, : belief.mean.shape[1]] <= 0).any(axis=0)
    if not held.any():
        return ""
    return (
        f"from step {held.any(axis=1).argmax() + 1} the forecast is held at zero, since no value "
        "has been negative; if one could be, shift the series until one is, and compare again"
    )


def _draw(forecasts: Sequence[tuple[Winner, Rows, Belief]], path: Path) -> None:
    from signalbench.report.figures.forecast import save_forecast  # Matplotlib is slow to import

    panels = []
    for winner, rows, belief in forecasts:
        known, band = _known_rows(winner, rows), _band(belief)
        end = known + len(belief.mean)
        times = np.arange(rows.earlier, end) + rows.offset + 1 - rows.earlier
        if rows.clock:
            times = rows.clock.moments(max(end - len(rows.table), 0))[: end - rows.earlier]
        for index, column in enumerate(winner.record.data.column):
            mean, lower, upper = (part[:, [index]] for part in (belief.mean, *band.values()))
            own = Belief(mean, lower=lower, upper=upper)
            title = f"{_whose(winner)}{column}, forecast by {winner.record.label}"
            panels.append((title, rows.table[rows.earlier : known, index], own, times))
    save_forecast(panels, path)


def _known_rows(winner: Winner, rows: Rows) -> int:
    """Where the data end. Last rows that hold only known inputs are the future."""
    data = winner.record.data
    if not data.known_inputs:
        return len(rows.table)
    return max(_observed_rows(winner, rows.table), rows.earlier)


def _observed_rows(winner: Winner, table: Array) -> int:
    seen = np.isfinite(table[:, : len(winner.record.data.column)]).any(axis=1)
    return int(np.flatnonzero(seen)[-1]) + 1


def _applied(winner: Winner, rows: Rows, notes: list[str]) -> dict[str, Any]:
    record, ahead = winner.record, winner.record.task.horizon
    table, ticks = rows.extended(ahead)
    if not (rows.earlier or record.data.by_recording):
        notes.append(f"{NO_HISTORY}, so its first estimates are rough.")
    notes += _held_inputs(winner, rows.table, len(table))
    estimate = winner.estimate(table, ticks)
    belief = belief_about(estimate, record.target)
    values = {"predicted": belief.mean, **_band(belief)}
    if winner.one_step:  # rows past the data get all of it, not just what lies `ahead` rows back
        known = _observed_rows(winner, table)
        future = winner.forecast(table, ticks, known)
        later = {"predicted": future.mean, **_band(future)}
        values = {name: np.vstack([values[name][:known], later[name]]) for name in values}
    names = record.data.states if record.target == "state" else record.data.column
    values = {"observed": table[:, [record.data.names.index(name) for name in names]], **values}
    values = {name: part[rows.earlier :] for name, part in values.items()}
    count = len(table) - rows.earlier
    keys = _run(rows, count) | {"row": np.arange(1, count + 1)}
    if rows.clock:
        keys["time"] = rows.clock.labels(ahead)
    remarks = [f"Unreliable: {estimate.unreliable}"] if estimate.unreliable else []
    for shift in estimate.diagnostics.get("level_shifts", ()):
        row = shift["row"] + 1 - rows.earlier
        if row > 0:
            remarks.append(
                f"The level shifted by {shift['size']:.4g} at row {row}, and was followed."
            )
    notes += (_whose(winner) + remark for remark in (*remarks, *_left_bands(values, ahead)))
    return _columns(winner, keys, values)


def _left_bands(values: dict[str, Array], horizon: int) -> list[str]:
    """A note if some stretch of rows lies outside its bands far more often than one in twenty."""
    from scipy.special import bdtrc

    observed = values["observed"]
    outside = np.sum((observed < values["lower"]) | (observed > values["upper"]), axis=1) > 0
    chance, counts = 1 - 0.95 ** observed.shape[1], np.append(0, outside.cumsum())
    lengths = 2 ** np.arange(1, int(np.log2(len(outside))) + 1)
    for length in lengths:
        misses = counts[length:] - counts[:-length]
        stretches = len(lengths) * len(misses)
        # The errors of so many neighbouring rows overlap, and count as one.
        missed, tried = -(-np.array([misses.max(), length]) // max(horizon, 1))
        if bdtrc(missed - 1, tried, chance) * stretches < BAND_FALSE_ALARMS:
            first = len(misses) - misses[::-1].argmax()
            return [
                f"The series has left its 95% bands: {misses.max()} of the {length} rows from row "
                f"{first} lie outside them. If it has changed for good, run the comparison again."
            ]
    return []


def _introduction(winners: Sequence[Winner]) -> list[str]:
    record, labels = winners[0].record, dict.fromkeys(one.record.label for one in winners)
    tie = ", which was tied with others" if record.verdict == "tied" and len(winners) == 1 else ""
    return [f"Estimated by {', '.join(labels)}{tie}."]


def _held_inputs(winner: Winner, table: Array, needed: int) -> list[str]:
    """A note if the table lacks the known inputs of some of the `needed` rows."""
    if not winner.record.data.known_inputs or needed <= len(table):
        return []
    return [
        "Known inputs were held at their last values past the end; to give others, "
        "add rows that have them and leave the series blank."
    ]


def _run(rows: Rows, count: int) -> dict[str, Any]:
    return {"recording": np.full(count, rows.recording)} if rows.recording else {}


def _whose(winner: Winner) -> str:
    return "" if winner.record.id is None else f"Series {winner.record.id!r}: "


def _band(belief: Belief) -> dict[str, Array]:
    lower, upper = belief.band() or (belief.mean * np.nan,) * 2
    return {"lower": lower, "upper": upper}


def _columns(winner: Winner, keys: dict[str, Any], values: dict[str, Array]) -> dict[str, Any]:
    """A line for each row and estimated column."""
    record, (rows, width) = winner.record, values["predicted"].shape
    columns = {} if record.id is None else {"id": np.full(rows * width, record.id)}
    if record.id is not None and len(record.data.ids) > 1:  # each part too, so that it joins
        parts = zip(record.data.ids, parts_of(record.id), strict=True)
        taken = ("id", "column", *keys, *values)
        columns |= {name: np.full(rows * width, part) for name, part in parts if name not in taken}
    columns |= {name: np.repeat(part, width) for name, part in keys.items()}
    if width > 1:
        names = record.data.states if record.target == "state" else record.data.column
        columns["column"] = np.tile(names, rows)
    return columns | {name: part.ravel() for name, part in values.items()}


def _predictions(parts: list[dict[str, Any]], notes: list[str]) -> Predictions:
    if not parts:
        raise InputError(f"no series could be predicted. {notes[-1]}")
    frame = pd.DataFrame({name: np.concatenate([one[name] for one in parts]) for name in parts[0]})
    return Predictions(frame, list(dict.fromkeys(notes)))
