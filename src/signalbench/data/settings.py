"""The keys of a data scenario, as study files and stored winners hold them."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.data.reading.header import plain
from signalbench.data.reading.options import MOST_COLUMNS, MOST_ROWS, Names, ReadOptions
from signalbench.data.reading.spacing import Spacing


class DataSettings(ReadOptions):
    """A file, how to read it, and the part that each of its columns plays."""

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
        names = (*self.names, self.id) if self.id else self.names
        seen = [plain(name) for name in names]
        for index, name in enumerate(names):
            if seen[index] in seen[:index]:
                raise ValueError(f"column {name!r} is named twice; each can play one part only")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.column, *self.inputs, *self.known_inputs, *self.states)

    def series(
        self, table: Array, ticks: Array | None = None, step: Spacing | None = None
    ) -> Series:
        """A table whose columns are `names`, with each missing input held at its last value.

        `ticks` and `step` are those of the rows' clock, if they have one.
        """
        observed, inputs, _ = np.hsplit(
            table, [len(self.column), len(self.names) - len(self.states)]
        )
        first = np.take_along_axis(inputs, np.isfinite(inputs).argmax(axis=0)[None], axis=0)
        uneven = self.gaps == "ignore"
        return Series(
            observed.copy(),
            gaps.carry_forward(inputs, first),
            times=step.times(ticks) if step and ticks is not None and uneven else None,
            calendar=step.calendar if step else (),
        )
