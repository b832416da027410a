"""The 756 quarterly series of M3 as one long file, against statsforecast's four-model median.

    python benchmarks/forecast_many.py [--peer-series N] [--growth]

Our time is that of `signalbench compare` and `signalbench forecast`, with all their processes.
statsforecast's leaves out its imports. With --peer-series it is timed on a random sample of that
size, and scaled up. --growth measures 100 and 1,000 series instead.
"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from comparing import compare, finished, measured, verdict
from competitions import ask_statsforecast, load, long_frame

KIND, SEASON, STEPS = "quarterly", 4, 8
TARGET_MASE = 1.087  # of the peer on all the series
SMALL, LARGE = 100, 1_000


def ours(series: list[np.ndarray]) -> tuple[pd.DataFrame, float, float]:
    """The forecasts, the CPU seconds and the megabytes."""
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name, "long.csv"), Path(name, "results")
        long_frame(series, KIND).to_csv(file, index=False)
        ranking = finished(compare(file, out, "--column", "y", "--id", "id"))
        forecast = finished(measured(Path(name), "forecast", out, "--steps", STEPS))
    table = "\n".join(line for line in forecast.lines if line.count(",") == 4 and " " not in line)
    seconds, megabytes = (
        ranking.seconds + forecast.seconds,
        max(ranking.megabytes, forecast.megabytes),
    )
    print(f"{len(series):,} series: {seconds:.0f} CPU s, {megabytes:.0f} MB", flush=True)
    return pd.read_csv(io.StringIO(table)), seconds, megabytes


def mases(training: list[np.ndarray], truth: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
    scales = [np.abs(y[SEASON:] - y[:-SEASON]).mean() for y in training]
    return np.abs(forecasts - truth).mean(axis=1) / scales


def against_the_peer(sample_size: int | None) -> int:
    training, test = load("M3", KIND)
    frame, seconds, _ = ours(training)
    ids, truth = [f"s{n}" for n in range(len(training))], np.array(test)
    by_id = frame.set_index("id").loc[ids]
    predicted, lower, upper = (
        by_id[name].to_numpy().reshape(-1, STEPS) for name in ("predicted", "lower", "upper")
    )
    own = mases(training, truth, predicted)
    print(f"The 95% bands cover {np.mean((lower <= truth) & (truth <= upper)):.1%}")
    sample = np.random.default_rng(0).permutation(len(training))[:sample_size]
    sampled = [training[n] for n in sample]
    peer = ask_statsforecast("four_model_median", sampled, KIND, steps=STEPS)
    theirs = mases(sampled, truth[sample], np.array(peer["forecasts"])).mean()
    print(f"MASE on {len(sample)} series: the peer's {theirs:.3f}, ours {own[sample].mean():.3f}")
    peer_seconds = peer["seconds"] * len(training) / len(sample)
    return verdict(
        {
            f"MASE {own.mean():.3f}, for a target of {TARGET_MASE}": own.mean() <= TARGET_MASE,
            f"{seconds / peer_seconds:.2f} of the peer's {peer_seconds:.0f} CPU s": 2 * seconds
            <= peer_seconds,
        }
    )


def growth() -> int:
    pool = [*load("M3", KIND)[0], *load("M1", KIND)[0], *load("Tourism", KIND)[0]][:LARGE]
    (_, *small), (_, *large) = ours(pool[:: LARGE // SMALL]), ours(pool)
    ratios = zip(("time", "memory"), np.divide(large, small), strict=True)
    return verdict({f"{name} grows {one:.1f} times": one <= LARGE / SMALL for name, one in ratios})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--peer-series", type=int)
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    sys.exit(growth() if options.growth else against_the_peer(options.peer_series))
