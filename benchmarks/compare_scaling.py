"""How the time and memory of `compare` grow from 20,000 rows to 200,000.

    python benchmarks/compare_scaling.py [any option of compare]

The series has a stamp every minute, an hourly season, a wandering level and noise.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from comparing import compare, finished, verdict
from signalbench.data.reading.options import MOST_ROWS

SMALL, LARGE = 20_000, 200_000
LONGEST_SILENCE = 1 / 3  # of the run
REFUSAL_SECONDS = 3


def write(rows: int, folder: Path) -> Path:
    steps, noise = np.random.default_rng(0).normal(size=(2, rows))
    values = 3 * np.sin(2 * np.pi * np.arange(rows) / 60) + 0.1 * steps.cumsum() + noise
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=rows, freq="min"), "y": values})
    frame.round({"y": 4}).to_csv(folder / f"{rows}.csv", index=False)
    return folder / f"{rows}.csv"


def main() -> int:
    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows in (SMALL, LARGE, MOST_ROWS + MOST_ROWS // 10):
            run = compare(write(rows, folder), folder / str(rows), "--column", "y", *sys.argv[1:])
            runs.append(run if rows > MOST_ROWS else finished(run))
            print(f"{rows:>9,} rows: {run.seconds:6.1f} CPU s, {run.megabytes:5.0f} MB", flush=True)
    small, large, huge = runs
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    refused = huge.status == 2 and "past the limit" in huge.lines[-1]
    return verdict(
        {
            f"time grows {time:.1f} times": time <= LARGE / SMALL,
            f"memory grows {memory:.1f} times": memory <= LARGE / SMALL,
            f"the longest silence is {large.silence:.0%} of the run": large.silence
            <= LONGEST_SILENCE,
            "a file past the limit is refused at once": refused and huge.seconds < REFUSAL_SECONDS,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
