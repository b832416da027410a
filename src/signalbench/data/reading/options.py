"""What the user may state about a file, and the sizes past which a file is refused."""

import zoneinfo
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator

from signalbench.errors import InputError

MOST_ROWS = 1_000_000
MOST_BYTES = 250_000_000  # a workbook counts unpacked
MOST_COLUMNS = 50  # in use; the file may have more
MOST_FILE_COLUMNS = 16_384  # as in a spreadsheet
MOST_CELLS = 60_000_000  # of a text file
MOST_SERIES = 15_000
MOST_FILLED_VALUES = 5 * MOST_ROWS  # in the rows that fill gaps, over all series and used columns

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v,))
]


class ReadOptions(BaseModel):
    """How to read a file. Each is needed only where the file leaves it open."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    id: str | tuple[str, ...] | None = None
    """The column that says which series a row belongs to, or a list of them."""
    time: Literal[False] | str | None = None
    """The column of times. By default one is looked for; false takes the rows as they stand."""
    gaps: Literal["refuse", "missing", "zero", "ignore", "keep"] = "refuse"
    """What a gap in the times means: an error, missing values, zeros, or nothing, as on trading
    days. With keep, rows may also share a time, as in a log of several sensors."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates such as 01/02/03."""
    timezone: str | None = None
    """The zone of local times, such as Europe/Oslo, so that clock changes are understood."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in numbers such as 1,234."""
    missing: Names = ()
    """Further spellings of a missing value."""
    keep_codes: bool = False
    """Take numbers such as -999 as values, however much they look like codes for missing."""
    sheet: str | None = None
    """The sheet of a workbook, if several have the column."""
    encoding: str | None = None
    """The encoding of a text file; by default it is detected."""

    @field_validator("id")
    @classmethod
    def _one_spelling(cls, names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return (
            (names[0] if len(names) == 1 else names or None) if isinstance(names, tuple) else names
        )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in zoneinfo.available_timezones():
            raise ValueError(f"unknown time zone {zone!r}; use a name such as Europe/Oslo")
        return zone

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id or ()

    @property
    def uneven(self) -> bool:
        """Whether each row is a step, whatever its time."""
        return self.gaps in ("ignore", "keep")

    def zero_in_gaps(self, names: Sequence[str]) -> Sequence[str]:
        """Of the columns that are read, those in which an absent row means zero."""
        return names if self.gaps == "zero" else ()


def option(name: str, value: str) -> str:
    """How to set an option, for the remedy in a message."""
    return f"--{name.replace('_', '-')} {value} (in a study, `{name}: {value}`)"


NO_TIME = "--no-time (in a study, `time: false`)"
KEEP_CODES = "--keep-codes (in a study, `keep_codes: true`)"


def check_size(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"it is past the limit of {limit:,} {unit}; use a part, or thin it out")
