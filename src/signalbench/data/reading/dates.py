"""From a column of text to dates and times, in every reading that the text allows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m))"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|(?:utc|gmt)? ?(?P<sign>[+-])(?P<ahead>\d\d):?(?P<ahead_minutes>\d\d)?|utc|gmt)?"
)
STAMP = re.compile(rf"(?P<day>.*?)(?:(?:^|[t_ ,]+|\ at\ ){CLOCK})?")
# Each rewrites a spelling into one that a format below reads.
SPELLINGS = (
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th)\b", ""),
    (r"\bsept\b", "sep"),
    (r"[-/., ]+", " "),
    (r"^q([1-4]) ?(\d{4})$", r"\2 q\1"),
    (r"^(\d{4}) ?q([1-4])$", lambda match: f"{match[1]} {3 * int(match[2]) - 2}"),
    (r"^(\d{4}) ?w(\d\d)$", r"\1 w\2 1"),
    (r"^(\d{4}) ?m?(\d\d)$", r"\1 \2"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
    (r"^(\d\d?)([a-z]{3})(\d{4})$", r"\1 \2 \3"),
)
FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B", "%b %y", "%G w%V %u"),
)
ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
# Digits among the words that dates are made of: far quicker to check than a full reading.
WORDED = re.compile(
    r"(?=.*\d)(?:[^a-z]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri"
    r"|sat|sun)[a-z]*+|(?:st|nd|rd|th|at|am|pm|utc|gmt|[apmqtwz])(?![a-z]))++"
)
ANY_DAY = "1970 1 1"  # for times of day that come without a date


@dataclass(frozen=True)
class Stamps:
    """One reading of a column."""

    local: NDArray[Any]  # datetime64, as on the wall; NaT where the text is no date
    offset: NDArray[Any] | None  # timedelta64 ahead of UTC, where that is known


def read_dates(texts: Sequence[str]) -> dict[str, Stamps]:
    """The reading for each order of day, month and year."""
    parts = pd.Series([_split(text) for text in texts], dtype=object)
    days, seconds, offsets = (np.array(part, dtype=object) for part in zip(*parts, strict=True))
    codes, distinct = pd.factorize(days)
    spelled = pd.Series(distinct, dtype=object)
    for pattern, replacement in SPELLINGS:
        spelled = spelled.str.replace(pattern, replacement, regex=True).str.strip()
    if list(distinct) == [ANY_DAY]:  # without dates, a jump of the clock is a midnight
        seconds = np.unwrap(seconds.astype(float), period=24 * 3600)
    clock = _duration(seconds)
    zoned = np.isfinite(offsets.astype(float))
    if zoned.any():  # a time without a zone among those with one is no time
        clock[~zoned] = np.timedelta64("NaT")
    plain = _parse(spelled, FORMATS, np.full(len(spelled), "NaT", "datetime64[us]"))
    return {
        order: Stamps(
            _parse(spelled, formats, plain)[codes] + clock,
            _duration(offsets) if zoned.any() else None,
        )
        for order, formats in ORDERS.items()
    }


def are_dates(texts: Sequence[str]) -> NDArray[np.bool_]:
    return np.any([~np.isnat(stamps.local) for stamps in read_dates(texts).values()], axis=0)


def is_time_of_day(text: str) -> bool:
    return bool(re.fullmatch(CLOCK, text.strip().lower()))


def in_zone(stamps: Stamps, zone: str) -> Stamps:
    """With the offsets of `zone`; NaT for a time that its clocks skipped."""
    local = pd.DatetimeIndex(stamps.local)
    # Of a time that occurs twice, the earlier is summer time.
    first = ~local.duplicated(keep="first" if local[0] <= local[-1] else "last")
    instants = local.tz_localize(zone, ambiguous=first, nonexistent="NaT").tz_convert(None)
    offset = stamps.local - instants.to_numpy().astype("datetime64[us]")
    return Stamps(np.where(np.isnat(offset), np.datetime64("NaT"), stamps.local), offset)


def _split(text: str) -> tuple[str, float, float]:
    """The day as text, the seconds into it, and the seconds ahead of UTC (NaN if not given)."""
    match = STAMP.fullmatch(" ".join(text[:80].lower().split()))
    assert match is not None
    if match["hour"] is None:
        return match["day"], 0.0, np.nan
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if hour > (12 if match["half"] else 24) or minute > 59 or second > 60:
        return "", 0.0, np.nan
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    ahead = 3600 * int(match["ahead"] or 0) + 60 * int(match["ahead_minutes"] or 0)
    if ahead >= 24 * 3600:
        return "", 0.0, np.nan
    offset = (-ahead if match["sign"] == "-" else ahead) if match["zone"] else np.nan
    return match["day"] or ANY_DAY, 3600 * hour + 60 * minute + second, offset


def _duration(seconds: NDArray[Any]) -> NDArray[Any]:
    return np.round(seconds.astype(float) * 1e6).astype("timedelta64[us]")


def _parse(spelled: pd.Series, formats: Sequence[str], known: NDArray[Any]) -> NDArray[Any]:
    """`known`, with its NaTs filled in by the first format that fits each."""
    days = known.copy()
    for form in formats:
        left = np.isnat(days)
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
