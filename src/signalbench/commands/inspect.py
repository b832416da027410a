"""Show what is read from a data file."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from signalbench.commands.file_options import add_file_options, given
from signalbench.core.validation import build
from signalbench.data.reading.options import ReadOptions
from signalbench.errors import InputError

if TYPE_CHECKING:
    from signalbench.data.reading.recording import Recording

SHOWN = 5  # rows at each end


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    parser.add_argument("--column", required=True, metavar="NAME", help="the column to read")
    parser.add_argument("--json", action="store_true", help="print every value, as JSON")


def run(arguments: argparse.Namespace) -> None:
    from signalbench.data.reading.recording import read, read_each

    column, options = arguments.column, build(ReadOptions, given(arguments))
    if options.id is None:
        found = _facts(read(arguments.file, [column], options), column)
        print(json.dumps(found) if arguments.json else _describe(column, found))
        return
    series = {
        key: {"refused": str(one)} if isinstance(one, InputError) else _facts(one, column)
        for key, one in read_each(arguments.file, [column], options).items()
    }
    print(json.dumps(series) if arguments.json else _describe_each(column, series))


def _facts(recording: Recording, column: str) -> dict[str, Any]:
    values, clock = recording.columns[column], recording.clock
    return {
        "rows": len(values),
        "missing": int(np.isnan(values).sum()),
        "time": clock and clock.name,
        "step": clock and str(clock.step),
        "notes": recording.notes,
        "times": clock and clock.labels(),
        "values": [None if np.isnan(value) else value for value in values.tolist()],
    }


def _describe_each(column: str, series: dict[str, dict[str, Any]]) -> str:
    notes = dict.fromkeys(note for found in series.values() for note in found.get("notes", ()))
    lines = [f"Column {column!r}: {len(series):,} series.", *notes, ""]
    for key, found in series.items():
        if "refused" in found:
            lines.append(f"{key}: refused: {found['refused']}")
            continue
        times = found["times"]
        span = f", from {times[0]} to {times[-1]} in steps of {found['step']}" if times else ""
        lines.append(f"{key}: {found['rows']:,} rows, {found['missing']:,} missing{span}")
    return "\n".join(lines)


def _describe(column: str, found: dict[str, Any]) -> str:
    rows, values, times = found["rows"], found["values"], found["times"]
    lines = [f"Column {column!r}: {rows:,} rows, {found['missing']:,} missing."]
    if seen := [value for value in values if value is not None]:
        lines.append(f"From {min(seen):.12g} to {max(seen):.12g}, with mean {np.mean(seen):.12g}.")
    if times:
        lines.append(f"Times in {found['time']!r}, in steps of {found['step']}.")
    lines += [*found["notes"], ""]
    for row in range(rows):
        if row < SHOWN or row >= rows - SHOWN:
            value = "missing" if values[row] is None else f"{values[row]:.15g}"
            lines.append(f"{row + 1:>8}  {times[row] + '  ' if times else ''}{value}")
        elif row == SHOWN:
            lines.append(f"{'...':>8}")
    return "\n".join(lines)
