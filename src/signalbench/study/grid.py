"""Expanding an entry: its `grid` into every combination, and its settings for each scenario."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from signalbench import limits
from signalbench.errors import InputError


def grid_size(entry: Mapping[str, Any]) -> int:
    return math.prod(len(values) for values in _grid(entry).values())


def combinations(entry: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each point of the grid: the whole entry at that point, and the point alone."""
    grid = _grid(entry)
    fixed = {key: value for key, value in entry.items() if key != "grid"}
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        yield fixed | point, point


def by_scenario(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """A method's entry, or one for each of the settings that its `scenarios` map names to."""
    if not isinstance(given := entry.get("scenarios"), dict) or not given:
        return [entry]
    entries: dict[str, dict[str, Any]] = {}
    for name, settings in given.items():
        if not isinstance(settings, dict) or "scenarios" in settings:
            raise InputError(f"scenarios.{name} must hold settings, as in {{lags: 10}}, or {{}}")
        own: dict[str, Any] = entry | settings | {"scenarios": []}
        entries.setdefault(repr(sorted(own.items(), key=str)), own)["scenarios"].append(name)
    return list(entries.values())


def _grid(entry: Mapping[str, Any]) -> dict[str, list[Any]]:
    if "grid" not in entry:
        return {}
    grid = entry["grid"]
    if not isinstance(grid, dict) or not grid:
        raise InputError("grid is empty or no mapping; write it as grid: {key: [1, 2]}")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"grid.{key} is empty or no list; write it as {key}: [1, 2]")
        if key in entry:
            raise InputError(f"{key} is given both in the grid and outside it; keep one")
        if key in ("name", "label", "data", "grid"):
            raise InputError(f"{key} cannot be in a grid; write an entry for each value")
    if math.prod(map(len, grid.values())) > limits.CELLS:
        raise InputError(f"grid has more combinations than the limit of {limits.CELLS:,} cells")
    return grid
