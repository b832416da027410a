"""The calendar that a file's times keep to, in a form that JSON can hold, and its next times."""

from collections import Counter
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.data.reading.spacing import Spacing

DAY = 24 * 3600
RECENT = pd.Timedelta(weeks=8)  # which show the opening hours
MOST_OPENINGS = 1_440  # in a day


def calendar_of(local: NDArray[Any], step: Spacing, uneven: bool) -> dict[str, Any]:
    """A pandas `offset` or a weekly `timetable`, where whole steps would not continue the times."""
    if step.unit == "month" or (uneven and step.unit == "day" and step.step > 7):
        return _offset(pd.DatetimeIndex(local[-24:]), round(step.step))
    daily = (step.unit, step.step) == ("day", 1) or (step.unit == "second" and step.step < DAY)
    if not (uneven and daily):
        return {}
    return _timetable(pd.DatetimeIndex(local[local > local[-1] - RECENT.to_numpy()]).unique())


def next_times(calendar: dict[str, Any], count: int) -> pd.DatetimeIndex | None:
    """On the wall clock; None where they simply follow in whole steps."""
    if "last" not in calendar:
        return None
    last = pd.Timestamp(calendar["last"])
    if "offset" in calendar:
        return pd.date_range(last, periods=count + 1, freq=calendar["offset"])[1:]
    timetable = calendar["timetable"]
    open_days = pd.offsets.CustomBusinessDay(weekmask=[bool(one) for one in timetable])
    fewest = min(len(one) for one in timetable if one)
    days = pd.date_range(last.normalize(), periods=count // fewest + 2, freq=open_days)
    parts = [day + pd.to_timedelta(timetable[day.day_of_week], "s") for day in days]
    times = parts[0].append(parts[1:])
    return times[times > last][:count]


def zone_of(instants: Array, offsets: Array) -> str | None:
    """A zone whose clocks changed as these offsets from UTC do, if they do. Both are in seconds.

    Of several, it is one with the commonest changes in the year that follows.
    """
    order = np.argsort(instants)
    changes = np.flatnonzero(np.diff(offsets[order]))[-4:]
    rows = order[np.union1d(changes, changes + 1)]
    return _zone(tuple(zip(instants[rows], offsets[rows], strict=True))) if len(rows) else None


@cache
def _zone(known: tuple[tuple[float, float], ...]) -> str | None:
    def offset(name: str, instant: float) -> float:
        found = datetime.fromtimestamp(instant, ZoneInfo(name)).utcoffset()
        return found.total_seconds() if found else 0.0

    names = [n for n in sorted(available_timezones()) if all(offset(n, t) == o for t, o in known)]
    futures = {n: tuple(offset(n, known[-1][0] + 7 * DAY * k) for k in range(53)) for n in names}
    counts = Counter(futures.values())
    return max(names, key=lambda name: counts[futures[name]], default=None)


def _offset(times: pd.DatetimeIndex, months: int) -> dict[str, Any]:
    if len(times) < 4 or times.is_month_end.all() or times.day.nunique() == 1:
        return {}
    weekday, week = times[0].day_name()[:3].upper(), min((times[0].day + 6) // 7, 4)
    for offset in (f"{months}BME", f"{months}BMS", "SME", "SMS", f"WOM-{week}{weekday}"):
        if (pd.date_range(times[0], periods=len(times), freq=offset) == times).all():
            return {"offset": offset, "last": str(times[-1])}
    return {}


def _timetable(times: pd.DatetimeIndex) -> dict[str, Any]:
    """For each weekday, the seconds at which it had a row at least half of the time.

    The first and last days may be cut short. A weekday with no other day is like the rest.
    """
    days, seconds = times.normalize(), (times - times.normalize()).total_seconds()
    whole = pd.date_range(days[0], days[-1])
    whole = whole[1:-1] if len(whole) > 2 and seconds.nunique() > 1 else whole

    def usual(chosen: pd.DatetimeIndex) -> list[float]:
        counts = seconds[days.isin(chosen)].value_counts()
        return sorted(counts.index[2 * counts >= len(chosen)])

    weekdays = [whole[whole.day_of_week == day] for day in range(7)]
    timetable = [usual(own if len(own) else whole[whole.isin(days)]) for own in weekdays]
    kept = sum(seconds[times.day_of_week == day].isin(timetable[day]).sum() for day in range(7))
    if len(whole) < 2 or kept < 0.9 * len(times) or max(map(len, timetable)) > MOST_OPENINGS:
        return {}
    return {"timetable": timetable, "last": str(times[-1])}
