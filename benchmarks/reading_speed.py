"""Reading 1,000,000 rows against `pandas.read_csv` with its dates parsed, in CPU time.

Targets: at most 4 times as long in each layout, with the same values; and for a long file of many
series, a time for each series that does not grow with their number.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from signalbench.data.dataset import load_dataset
from signalbench.data.reading.options import MOST_ROWS, ReadOptions
from signalbench.data.reading.recording import read
from signalbench.data.settings import DataSettings

TARGET = 4
# How each file is written.
LAYOUTS = {
    "ISO times": {},
    "ISO times in UTC": {"date_format": "%Y-%m-%dT%H:%M:%SZ"},
    "day first, decimal commas": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
}


def timed(call, *arguments, **options):
    """The least CPU time of three calls, and the result."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = call(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def one_series(path, name, layout):
    values = np.random.default_rng(0).normal(size=MOST_ROWS).cumsum().round(4)
    times = pd.date_range("2020-01-01", periods=MOST_ROWS, freq="min")
    pd.DataFrame({"time": times, "y": values}).to_csv(path, index=False, **layout)
    ours, recording = timed(read, path, ["y"], ReadOptions())
    told = layout if "sep" in layout else {}  # pandas is at its fastest finding ISO times itself
    theirs, frame = timed(pd.read_csv, path, parse_dates=["time"], **told)
    assert (recording.columns["y"] == values).all()
    assert (recording.clock.moments() == frame["time"].dt.tz_localize(None)).all()
    print(f"{name}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.1f} times as long")
    return ours / theirs


def many_series(path, count, rows=40):
    quarters = pd.date_range("2000-01-01", periods=rows, freq="QS")
    index = pd.MultiIndex.from_product([range(count), quarters], names=["id", "date"])
    pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(index))}, index).to_csv(path)
    seconds, dataset = timed(load_dataset, DataSettings(data=path, column="y", id="id"))
    assert len(dataset.scenarios) == count
    print(f"{count:,} series of {rows} rows: {1e3 * seconds / count:.2f} ms each")
    return seconds / count


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        ratios = [one_series(path, name, layout) for name, layout in LAYOUTS.items()]
        few, many = many_series(path, 1_000), many_series(path, 10_000)
    if max(ratios) > TARGET or many > 1.5 * few:
        sys.exit(f"missed: the targets are {TARGET} times as long, and time in proportion")


if __name__ == "__main__":
    main()
