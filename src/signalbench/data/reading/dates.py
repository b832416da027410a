"""From a column of text to dates and times, in every reading that the text allows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from signalbench.data.reading.cells import Cells, converted, distinct, matches, mostly, replaced

CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|utc|gmt)?"
    r" ?(?:(?P<sign>[+-])(?P<ahead>\d\d?):?(?P<ahead_minutes>\d\d)?)?"
    r" ?(?P<name>[(\[]?[a-z][a-z_/]+[)\]]?)?"
)
TIME_OF_DAY = r"\d\d?(?::\d\d| ?[ap]\.?m\b).*"
STAMP = rf"(?s)^(?P<day>.*?)(?:(?:^|t|[_ ,]+|,? at )(?P<clock>{TIME_OF_DAY}))?$"
WEEK = re.compile(r"(\d{4})([-_/ ]?w ?|[-_ ]?ew ?)?(\d\d|(?<=w)\d)")
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
# Each rewrites a spelling into one that a format below reads.
SPELLINGS = (
    (rf"^({WEEKDAYS})[a-z]*\b|(?<=\d)(st|nd|rd|th)\b", ""),
    (r"\bsept\b", "sep"),
    (r"[-/.,\s年月日]+", " "),
    (r"^q([1-4]) ?(\d{4})$", r"\2 q\1"),
    (r"^(\d{4}) ?q([1-4])$", lambda match: f"{match[1]} {3 * int(match[2]) - 2}"),
    (r"^(\d{4}) ?m?(\d\d)$", r"\1 \2"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"^(\d\d?)([a-z]{3})(\d{4})$", r"\1 \2 \3"),
)
FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B", "%b %y", "%G w%V %u"),
    *("%Y %B %d", "%Y d%j", "%B %y"),
)
ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
ANY_DAY = "1970 1 1"  # for times of day that come without a date


@dataclass(frozen=True)
class Stamps:
    """One reading of a column."""

    local: NDArray[Any]  # datetime64, as on the wall; NaT where the text is no date
    offset: NDArray[Any] | None  # timedelta64 ahead of UTC, where that is known

    def __getitem__(self, rows: NDArray[Any]) -> "Stamps":
        return Stamps(self.local[rows], None if self.offset is None else self.offset[rows])


def plain_times(cells: Cells) -> Stamps | None:
    """The times, if all are in ISO 8601 form and alike."""
    for zone, length in (("", 0), ("z", 1), (r"[+-]\d\d:\d\d", 6)):
        if mostly(cells, rf"\d{{4}}-\d\d-\d\d([t ][\d:.]+)?{zone}"):
            times = converted(cells, pa.timestamp("us", "UTC" if zone else None))
            if times is None or not zone:
                return None if times is None else Stamps(times, None)
            walls = pc.binary_replace_slice(cells, -length, 100, "")
            local = converted(walls, pa.timestamp("us"))
            return None if local is None else Stamps(local, local - times)
    return None


def read_dates(texts: Cells) -> dict[str, Stamps]:
    """The reading for each order of day, month and year."""
    parts = pc.extract_regex(pc.utf8_lower(_with_years(texts)), STAMP)
    (day_of, days), (clock_of, clocks) = map(distinct, parts.flatten())
    seconds, offsets, named = np.array([_read_clock(clock) for clock in clocks]).T[:, clock_of]
    if days == [""]:  # without dates, a jump of the clock is a midnight
        days, known = [ANY_DAY], np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=24 * 3600)
    # A name such as CST does not say which zone it is, so those times go by the wall clock.
    zoned = np.isfinite(offsets).any() and not named.any()
    if zoned:  # a time without a zone among those with one is no time
        seconds[np.isnan(offsets)] = np.nan
    spelled = pd.Series(days, dtype=object)
    for pattern, replacement in SPELLINGS:
        spelled = spelled.str.replace(pattern, replacement, regex=True).str.strip()
    plain = _parse(spelled, FORMATS, _weeks(days))
    clock, offset = _duration(seconds), _duration(offsets) if zoned else None
    return {
        order: Stamps(_parse(spelled, formats, plain)[day_of] + clock, offset)
        for order, formats in ORDERS.items()
    }


def in_zone(stamps: Stamps, zone: str) -> Stamps:
    """With the offsets of `zone`; NaT for a time that its clocks skipped."""
    local = pd.DatetimeIndex(stamps.local)
    # Of a time that occurs twice, the earlier is summer time.
    first = ~local.duplicated(keep="first" if local[0] <= local[-1] else "last")
    instants = local.tz_localize(zone, ambiguous=first, nonexistent="NaT").tz_convert(None)
    offset = stamps.local - instants.to_numpy().astype("datetime64[us]")
    return Stamps(np.where(np.isnat(offset), np.datetime64("NaT", "us"), stamps.local), offset)


def _weeks(texts: list[str]) -> NDArray[Any]:
    """The first day of each numbered week, such as 2024-W05, or 202405 if some pass 12; else NaT.

    Week 1 holds January 4. Weeks start on Monday, unless they only follow each other when they
    start on Sunday, as those of US epidemiology do.
    """
    days = np.full(len(texts), "NaT", "datetime64[us]")
    found = {i: match for i, text in enumerate(texts) if (match := WEEK.fullmatch(text))}
    if sum(not match[2] and int(match[3]) > 12 for match in found.values()) < min(2, len(texts)):
        found = {i: match for i, match in found.items() if match[2]}
    if not found:
        return days
    years, weeks = np.array([(int(match[1]), int(match[3])) for match in found.values()]).T
    years, day = (years - 1970).astype("datetime64[Y]"), np.timedelta64(1, "D")

    def starts(weekday: str) -> NDArray[Any]:
        start = np.busday_offset(years + 3 * day, 0, "backward", weekday) + 7 * (weeks - 1) * day
        within = (start + 3 * day).astype(years.dtype) == years
        return np.where(within, start, np.datetime64("NaT", "D"))

    def faults(start: NDArray[Any]) -> tuple[Any, Any]:
        return np.isnat(start).sum(), np.count_nonzero(np.diff(np.unique(start)).astype(int) != 7)

    days[list(found)] = min(starts("Mon"), starts("Sun"), key=faults)
    return days


def _read_clock(text: str) -> tuple[float, float, bool]:
    """Seconds into the day, seconds ahead of UTC, and whether a zone is given by name alone."""
    if not (match := CLOCK.fullmatch(" ".join(text.split()) or "0")):
        return np.nan, np.nan, False
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    ahead = 3600 * int(match["ahead"] or 0) + 60 * int(match["ahead_minutes"] or 0)
    if hour > (12 if match["half"] else 24) or minute > 59 or second > 60 or ahead >= 24 * 3600:
        return np.nan, np.nan, False
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    stated = match["zone"] or match["sign"]
    offset = (-ahead if match["sign"] == "-" else ahead) if stated else np.nan
    return 3600 * hour + 60 * minute + second, offset, bool(match["name"] and not stated)


def _with_years(texts: Cells) -> Cells:
    """Jan 01, Jan 02 are days that lack a year. In Jan 01, Feb 01 the number is the year."""
    month = rf"(?:{MONTHS})[a-z]*"
    if not mostly(texts, rf"{month}\W+\d\d?|\d\d?\W+{month}"):
        return texts
    months = pc.utf8_lower(pc.utf8_slice_codeunits(replaced(texts, r"\PL", ""), 0, 3))
    months = np.asarray(pc.index_in(months, pa.array(MONTHS.split("|"))).fill_null(0))
    numbers, _ = distinct(replaced(texts, r"\D", ""))
    if np.count_nonzero(np.diff(numbers)) <= np.count_nonzero(np.diff(months)):
        return texts
    years = np.unwrap(months, period=12) // 12
    leap = matches(texts, r"feb\pL*\W+29|29\W+feb\pL*")
    years += 2000 - years[leap][0] if leap.any() else 2001 - years.min()
    return pc.binary_join_element_wise(texts, pa.array(years.astype(int)).cast(pa.string()), " ")


def _duration(seconds: NDArray[Any]) -> NDArray[Any]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _parse(spelled: pd.Series, formats: Sequence[str], known: NDArray[Any]) -> NDArray[Any]:
    """`known`, with its NaTs filled in by the first format that fits each."""
    days = known.copy()
    for form in formats:
        if not (left := np.isnat(days)).any():
            break
        days[left] = pd.to_datetime(spelled[left], format=form, errors="coerce").to_numpy()
        if "%y" in form and (read := left & ~np.isnat(days)).any():
            days[read] = _in_one_run(days[read])
    return days


def _in_one_run(days: NDArray[Any]) -> NDArray[Any]:
    """Two-digit years go from 2068 to 1969. Move back the centuries of rows that precede that."""
    months = days.astype("datetime64[M]")
    counts = months.astype(int)
    moves = np.unwrap(counts, period=1200) - counts
    return months + (moves - moves.max()) + (days - months)
