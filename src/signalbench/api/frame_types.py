"""Ids and times in the types that a caller's data frame has, so that results join it."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from signalbench.data.reading.header import plain
from signalbench.data.sources import as_pandas


@dataclass(frozen=True)
class FrameTypes:
    """By default, those of a file: text, apart from times that are numbers."""

    numbered: tuple[str, ...] = ()  # the results' columns of ids that are numbers
    dates: Any = None  # the dtype of the times, if they are datetimes

    @classmethod
    def of(cls, data: Any, id: Any, time: Any) -> Self:
        """`time` is None where the column was looked for."""
        if (frame := as_pandas(data)) is None:
            return cls()
        index = map(frame.index.get_level_values, range(frame.index.nlevels))
        columns = [*(values for _, values in frame.items()), *index]

        def types(name: Any) -> list[Any]:
            named = (c for c in columns if name is None or plain(str(c.name)) == plain(str(name)))
            return [getattr(one.dtype, "categories", one).dtype for one in named]

        ids = [] if id is None else list(id) if isinstance(id, list | tuple) else [id]
        numbered = tuple(name for name in ids if any(one.kind in "iuf" for one in types(name)))
        dates = next((one for one in types(time) if one.kind == "M"), None)
        return cls(("id", "recording") if numbered and not ids[1:] else numbered, dates)

    def with_ids(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in (name for name in self.numbered if name in frame):
            ids = pd.to_numeric(frame[name].astype("string").str.lstrip("'"))
            frame = frame.assign(**{name: ids if ids.hasnans else ids.to_numpy()})
        return frame

    def times(self, texts: pd.Series, unit: str) -> pd.Series:
        """`unit` is that of their clock's step."""
        numbers = pd.to_numeric(texts, errors="coerce")
        if numbers.notna().all() and (unit == "number" or numbers.dtype.kind == "i"):
            return numbers
        if self.dates is None:
            return texts
        zone = getattr(getattr(self.dates, "pyarrow_dtype", self.dates), "tz", None)
        by_instant = zone is not None and unit == "second"  # days and longer go by the wall clock
        written = texts if by_instant else texts.str.replace(r"[+-]\d\d:\d\d$", "", regex=True)
        times = pd.to_datetime(written, format="ISO8601", utc=by_instant, errors="coerce")
        if times.hasnans:  # they are from another column
            return texts
        if by_instant:
            return times.dt.tz_convert(zone)
        return times.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
