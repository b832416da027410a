"""A scenario whose series comes from a file."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.data.reading.header import plain
from signalbench.data.reading.options import MOST_COLUMNS, MOST_ROWS, Names, ReadOptions
from signalbench.data.split import Split, training_rows
from signalbench.errors import InputError

if TYPE_CHECKING:
    from signalbench.data.reading.recording import Recording

TEST_SHARE = 0.3
LEAST_TRAINING_VALUES = 10
LEAST_ROWS_PER_ORIGIN = 100


class DataScenario(ReadOptions):
    """A file, and the part that each of its columns plays."""

    data: Path
    """The file: delimited text, xlsx or Parquet."""
    column: Names = Field(min_length=1)
    """The observed column, or a list of them."""
    inputs: Names = ()
    """Columns measured alongside. A prediction sees them only as far as it sees the series."""
    known_inputs: Names = ()
    """Columns known in advance, such as a schedule. A prediction sees them for its own row."""
    states: Names = ()
    """Columns of true states, or those to be estimated from the observed ones."""
    test_rows: int | None = Field(None, ge=1, le=MOST_ROWS)
    """How many of the last rows are scored; by default 30%."""
    direction_band: float | None = Field(None, ge=0)
    """A change no larger than this counts as staying; by default a third of training rows stay."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len(self.names) > MOST_COLUMNS:
            raise ValueError(f"at most {MOST_COLUMNS} columns can be used")
        seen = [plain(name) for name in self.names]
        for index, name in enumerate(self.names):
            if seen[index] in seen[:index]:
                raise ValueError(f"column {name!r} is named twice; each can play one part only")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.column, *self.inputs, *self.known_inputs, *self.states)

    @cached_property
    def recording(self) -> Recording:
        from signalbench.data.reading.recording import read  # imports pandas

        return read(self.data, self.names, self)

    def splits(self, replicates: int, horizon: int) -> list[Split]:
        """Up to `replicates` rolling origins, whose scored stretches make up the test rows."""
        series = self.series(self.recording.stack(self.names))
        rows = len(series)
        test_rows = self.test_rows or max(1, round(TEST_SHARE * rows))
        self._check_training(
            training_rows(rows - test_rows, horizon, rows), f", once {test_rows} are held out"
        )
        scored = np.isfinite(self.recording.stack(self.column + self.states))
        for count in range(min(replicates, max(1, test_rows // LEAST_ROWS_PER_ORIGIN)), 0, -1):
            size = test_rows if self.test_rows else test_rows - test_rows % count
            stretches = list(pairwise(rows - size + size * i // count for i in range(count + 1)))
            if all(scored[start:stop].any(axis=0).all() for start, stop in stretches):
                return [self._split(series, horizon, start, stop) for start, stop in stretches]
        raise InputError(
            f"{self.data}: a column has no value in the last {test_rows} rows, so nothing can be "
            "scored; remove the empty rows or hold out more with test_rows"
        )

    def whole(self) -> Split:
        """Every row for training, and none scored."""
        rows = len(self.recording)
        self._check_training(rows, "")
        return self._split(self.series(self.recording.stack(self.names)), 0, rows, rows)

    def series(self, table: Array) -> Series:
        """A table whose columns are `names`, with each missing input held at its last value."""
        observed, inputs, _ = np.hsplit(
            table, [len(self.column), len(self.names) - len(self.states)]
        )
        first = np.take_along_axis(inputs, np.isfinite(inputs).argmax(axis=0)[None], axis=0)
        return Series(observed.copy(), gaps.carry_forward(inputs, first))

    def band(self, training: Array, horizon: int) -> Array:
        """For each observed column, the largest change over `horizon` rows that counts as none."""
        if self.direction_band is not None:
            return np.full(training.shape[1], self.direction_band)
        changes = np.abs(training[horizon:] - training[:-horizon])
        seen = [column[np.isfinite(column)] for column in changes.T]
        return np.array([np.quantile(column, 1 / 3) if len(column) else 0.0 for column in seen])

    def _split(self, series: Series, horizon: int, start: int, stop: int) -> Split:
        trained, states = training_rows(start, horizon, stop), self.recording.stack(self.states)
        learned, scored = (states[:trained], states[:stop]) if self.states else (None, None)
        return Split(series[:trained], series[:stop], learned, scored, start, len(self.inputs))

    def _check_training(self, rows: int, when: str) -> None:
        for name, values in self.recording.columns.items():
            count = np.isfinite(values[: max(rows, 0)]).sum()
            if count < LEAST_TRAINING_VALUES:
                raise InputError(
                    f"{self.data}: column {name!r} has {count} values to train on in its "
                    f"{len(values)} rows{when}; at least {LEAST_TRAINING_VALUES} are needed"
                )
