"""For the models that take one column at a time."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.core.series import Series

Pieces = list[tuple[Array, Array]]  # a column and the inputs, from each of several sequences


class ColumnModel(Protocol):
    """A fitted model of one column."""

    @property
    def warm_up(self) -> int: ...

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        """Means and variances, (horizons, steps); NaN where it has nothing to say yet."""


class EachColumn:
    """A `Predictor` with a model for each column."""

    columns: tuple[ColumnModel, ...]

    @property
    def warm_up(self) -> int:
        return max(one.warm_up for one in self.columns)

    def predict(
        self, values: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> list[Belief]:
        models = enumerate(self.columns)
        return by_horizon([m.predict(values[:, i], inputs, horizons, memory[i]) for i, m in models])


def by_horizon(columns: Sequence[tuple[Array, Array]]) -> list[Belief]:
    """From each column's means and variances, (horizons, steps)."""
    return [Belief(*pair) for pair in zip(*np.stack(columns, axis=-1), strict=True)]


def standardised_errors(model: ColumnModel, column: Array, inputs: Array) -> Array:
    """One step ahead, in its own standard deviations."""
    (mean,), (variance,) = model.predict(column, inputs, [1], Memory())
    return (column - mean) / np.sqrt(variance)


def latest_pieces(series: Series, index: int, count: int) -> Pieces:
    """A column and the inputs of the last sequences, which hold its latest `count` values.

    Each piece starts and ends with a value.
    """
    pieces = []
    for rows in reversed(series.slices()):
        column = series.observations[rows, index]
        seen = np.flatnonzero(np.isfinite(column))[-count:]
        if len(seen):
            kept = slice(seen[0], seen[-1] + 1)
            pieces.append((column[kept], series.inputs[rows][kept]))
        if (count := count - len(seen)) <= 0:
            break
    return pieces


def bridged(column: Array, period: int) -> Array:
    """Gaps take their phase's usual distance from a line through the neighbouring values.

    It looks ahead, so this is for fitting alone.
    """
    missing = np.isnan(column)
    if (~missing).sum() < 2:
        return np.full(len(column), np.nansum(column))
    if not missing.any():
        return column
    phases, rows = np.arange(len(column)) % period, np.arange(len(column))
    line = np.polyval(np.polyfit(rows[~missing], column[~missing], 1), rows)
    counts = np.maximum(np.bincount(phases[~missing], minlength=period), 1)
    season = (np.bincount(phases[~missing], (column - line)[~missing], period) / counts)[phases]
    return gaps.interpolated(column - season) + season
