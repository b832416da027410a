"""The keys of a data scenario, as study files and stored winners hold them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.data.files import files_of, is_pattern
from signalbench.data.reading.header import plain
from signalbench.data.reading.options import MOST_COLUMNS, MOST_ROWS, Names, ReadOptions
from signalbench.data.reading.spacing import Spacing


class DataSettings(ReadOptions):
    """A file, how to read it, and the part that each of its columns plays."""

    data: Path | Annotated[tuple[Path, ...], Field(min_length=1)]
    """The file: delimited text, xlsx or Parquet. A list or a pattern has a recording in each."""
    column: Names = Field(min_length=1)
    """The observed column, or a list of them."""
    inputs: Names = ()
    """Columns measured alongside. A prediction sees them only as far as it sees the series."""
    known_inputs: Names = ()
    """Columns known in advance, such as a schedule. A prediction sees them for its own row."""
    states: Names = ()
    """Columns of true states, named as in the model's `state_names`. They may have blanks."""
    recording: str | None = None
    """The column that says which run of one system a row belongs to."""
    test_recordings: Names = ()
    """The recordings that are scored; by default each is held out in turn."""
    test_rows: int | None = Field(None, ge=1, le=MOST_ROWS)
    """How many of the last rows are scored; by default 30%."""
    direction_band: float | None = Field(None, ge=0)
    """A change no larger than this counts as staying; by default a third of training rows stay."""

    @model_validator(mode="before")
    @classmethod
    def _sensors_as_they_come(cls, values: Any) -> Any:
        """Forecasters need even steps, but estimating states does not."""
        if isinstance(values, dict) and values.get("states"):
            return {"gaps": "keep"} | values
        return values

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len(self.names) > MOST_COLUMNS:
            raise ValueError(f"at most {MOST_COLUMNS} columns can be used")
        if self.id and self.by_recording:
            raise ValueError(
                "id makes separate problems, and recordings are runs of one; give each problem "
                "with its recordings a scenario of its own"
            )
        names = (*self.names, *self.ids, *filter(None, [self.recording]))
        seen = [plain(name) for name in names]
        for index, name in enumerate(names):
            if seen[index] in seen[:index]:
                raise ValueError(f"column {name!r} is named twice; each can play one part only")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.column, *self.inputs, *self.known_inputs, *self.states)

    @property
    def by_recording(self) -> bool:
        """Whether the data are separate runs, of which no later file is the continuation."""
        return self.recording is not None or isinstance(self.data, tuple)

    @property
    def has_real_times(self) -> bool:
        """Whether methods get the times in their own unit, which for a time of day is seconds."""
        return self.gaps == "keep" or (bool(self.states) and self.by_recording)

    @property
    def stem(self) -> str:
        """A name for the data: the file's, or that of the folder which holds several."""
        if isinstance(self.data, Path) and not is_pattern(self.data):
            return self.data.stem
        return files_of(self.data)[0].absolute().parent.name or "recordings"

    def zero_in_gaps(self, names: Sequence[str]) -> Sequence[str]:
        """An input, such as a price, is held over a gap."""
        return self.column if self.gaps == "zero" else ()

    def without_folders(self) -> Self:
        """As it may be shared."""
        data = self.data
        bare = Path(data.name) if isinstance(data, Path) else tuple(Path(one.name) for one in data)
        return self.model_copy(update={"data": bare})

    def times(self, ticks: Array, step: Spacing) -> Array | None:
        """What a model's `step.dt` is the difference of. None if every row is one step."""
        if self.has_real_times:
            return ticks
        return step.times(ticks) if self.gaps == "ignore" else None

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
        times = epoch = None
        if step and ticks is not None and len(ticks):
            times = self.times(ticks, step)
            epoch = float(ticks[0] / step.step) if step.calendar and not self.uneven else None
        return Series(
            observed.copy(),
            gaps.carry_forward(inputs, first),
            times=times,
            calendar=step.calendar if step else (),
            epoch=epoch,
        )
