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

        return read_frame(self.frame)


def source_of(data: Any) -> Source:
    """The source for a path, a data frame or a pandas series."""
    if isinstance(data, str | os.PathLike):
        return FileSource(Path(data))
    import pandas as pd

    if isinstance(data, pd.DataFrame | pd.Series):
        return FrameSource(pd.DataFrame(data))
    if isinstance(data, Source):
        return data
    raise InputError(f"the data must be a path or a pandas DataFrame, not a {type(data).__name__}")


def save_frame(
    frame: pd.DataFrame | pd.Series, path: Any, names: Sequence[str] | None = None
) -> None:
    """Write a Parquet file, to a path or an open file, that reads exactly as the frame does.

    Given `names`, it holds only the index and those columns.
    """
    import pyarrow
    import pyarrow.parquet

    table = source_of(frame).table((), ReadOptions())
    wanted = {*map(plain, table.names if names is None else names)}
    kept = [i for i, n in enumerate(table.names) if i < table.index_levels or plain(n) in wanted]
    pyarrow.parquet.write_table(pyarrow.table(table.columns, table.names).select(kept), path)
