"""Where a data scenario's rows come from: a file or a data frame."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from signalbench.data.reading.header import plain
from signalbench.data.reading.options import ReadOptions
from signalbench.errors import InputError

if TYPE_CHECKING:  # planning a simulated study should not load pandas
    import pandas as pd

    from signalbench.data.reading.table import Table


@runtime_checkable
class Source(Protocol):
    """Hands over its cells. All that gives them meaning is shared by every source."""

    @property
    def name(self) -> str:
        """What messages call it."""

    def table(self, wanted: Sequence[str], options: ReadOptions) -> Table:
        """Its columns, under the header that has the `wanted` names."""


@dataclass(frozen=True)
class FileSource:
    """Delimited text, a workbook or a Parquet file."""

    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def table(self, wanted: Sequence[str], options: ReadOptions) -> Table:
        from signalbench.data.reading.formats import read_file

        return read_file(self.path, wanted, options)


@dataclass(frozen=True, eq=False)
class FrameSource:
    """A pandas data frame, whose index may hold the times and the ids."""

    frame: pd.DataFrame
    name: str = "the data frame"

    def table(self, wanted: Sequence[str], options: ReadOptions) -> Table:
        from signalbench.data.reading.formats import read_frame

        return read_frame(self.frame, wanted)


def source_of(data: Any) -> Source:
    """The source for a path, a data frame or a series."""
    if isinstance(data, str | os.PathLike):
        return FileSource(Path(data))
    if (frame := as_pandas(data)) is not None:
        return FrameSource(frame)
    if isinstance(data, Source):
        return data
    raise InputError(
        f"the data must be a path, or a pandas, Polars or Arrow frame, not a {type(data).__name__}"
    )


def as_pandas(data: Any) -> pd.DataFrame | None:
    """A frame or a series of pandas, Polars or Arrow, without a copy; None for anything else."""
    import pandas as pd
    import pyarrow

    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data)
    for step in ("collect", "to_frame"):  # of a lazy frame, and of a series
        data = getattr(data, step)() if hasattr(data, step) else data
    if isinstance(data, pyarrow.ChunkedArray) or not hasattr(data, "__arrow_c_stream__"):
        return None

    def lazily(kind: pyarrow.DataType) -> pd.ArrowDtype | None:
        plain = pyarrow.types.is_primitive(kind) and not pyarrow.types.is_temporal(kind)
        return pd.ArrowDtype(kind) if plain else None

    return pyarrow.table(data).to_pandas(types_mapper=lazily, date_as_object=False)


def save_frame(
    frame: pd.DataFrame | pd.Series, path: Any, names: Sequence[str] | None = None
) -> None:
    """Write a Parquet file, to a path or an open file, that reads exactly as the frame does.

    Given `names`, it holds only the index and those columns.
    """
    import pyarrow
    import pyarrow.parquet

    everything = [str(name) for name in getattr(as_pandas(frame), "columns", ())]
    table = source_of(frame).table(everything if names is None else names, ReadOptions())
    wanted = {*map(plain, table.names if names is None else names)}
    kept = [i for i, n in enumerate(table.names) if i < table.index_levels or plain(n) in wanted]
    pyarrow.parquet.write_table(pyarrow.table(table.columns, table.names).select(kept), path)
