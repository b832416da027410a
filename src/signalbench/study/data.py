"""A scenario whose series comes from a file."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.errors import InputError
from signalbench.inference import gaps
from signalbench.inference.regression import shifted
from signalbench.methods.base import Array, Series
from signalbench.study.reading.header import plain
from signalbench.study.reading.options import MOST_COLUMNS, MOST_ROWS, Names, ReadOptions
from signalbench.study.split import Split

if TYPE_CHECKING:
    from signalbench.study.reading.recording import Recording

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
        from signalbench.study.reading.recording import read  # imports pandas

        return read(self.data, self.names, self)

    def splits(self, replicates: int, horizon: int) -> list[Split]:
        """Up to `replicates` rolling origins, whose scored stretches make up the test rows."""
        series, states = self.series(self.recording.stack(self.names), horizon), self._states()
        rows = len(series)
        test_rows = self.test_rows or max(1, round(TEST_SHARE * rows))
        # What is fitted must not have seen more than the first prediction may.
        unseen = max(horizon - 1, 0)
        self._check_training(rows - test_rows - unseen, f", once {test_rows} are held out")
        scored = np.isfinite(self.recording.stack(self.column + self.states))
        for count in range(min(replicates, max(1, test_rows // LEAST_ROWS_PER_ORIGIN)), 0, -1):
            size = test_rows if self.test_rows else test_rows - test_rows % count
            stretches = list(pairwise(rows - size + size * i // count for i in range(count + 1)))
            if all(scored[start:stop].any(axis=0).all() for start, stop in stretches):
                return [
                    _split(series, states, start - unseen, start, stop) for start, stop in stretches
                ]
        raise InputError(
            f"{self.data}: a column has no value in the last {test_rows} rows, so nothing can be "
            "scored; remove the empty rows or hold out more with test_rows"
        )

    def whole(self, horizon: int) -> Split:
        """Every row for training, and none scored."""
        rows = len(self.recording)
        self._check_training(rows, "")
        return _split(
            self.series(self.recording.stack(self.names), horizon), self._states(), rows, rows, rows
        )

    def series(self, table: Array, horizon: int) -> Series:
        """What methods are given of a table whose columns are `names`.

        Measured inputs come `horizon` rows late, and known ones on time.
        """
        observed, inputs, _ = np.hsplit(
            table, [len(self.column), len(self.names) - len(self.states)]
        )
        first = np.take_along_axis(inputs, np.isfinite(inputs).argmax(axis=0)[None], axis=0)
        measured, known = np.hsplit(gaps.carry_forward(inputs, first), [len(self.inputs)])
        return Series(observed.copy(), np.hstack([shifted(measured, horizon), known]))

    def band(self, training: Array, horizon: int) -> Array:
        """For each observed column, the largest change over `horizon` rows that counts as none."""
        if self.direction_band is not None:
            return np.full(training.shape[1], self.direction_band)
        changes = np.abs(training[horizon:] - training[:-horizon])
        seen = [column[np.isfinite(column)] for column in changes.T]
        return np.array([np.quantile(column, 1 / 3) if len(column) else 0.0 for column in seen])

    def _states(self) -> Array | None:
        return self.recording.stack(self.states) if self.states else None

    def _check_training(self, rows: int, when: str) -> None:
        for name, values in self.recording.columns.items():
            count = np.isfinite(values[: max(rows, 0)]).sum()
            if count < LEAST_TRAINING_VALUES:
                raise InputError(
                    f"{self.data}: column {name!r} has {count} values to train on in its "
                    f"{len(values)} rows{when}; at least {LEAST_TRAINING_VALUES} are needed"
                )


def _split(series: Series, states: Array | None, trained: int, start: int, stop: int) -> Split:
    known = (None, None) if states is None else (states[:trained], states[:stop])
    return Split(series[:trained], series[:stop], known[0], known[1], first_scored=start)
