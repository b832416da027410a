"""A competition's series as one long file, against the median of statsforecast's four models.

    python benchmarks/forecast_many.py [M3-quarterly ...] [--every K] [--peer-series N]
    python benchmarks/forecast_many.py --growth | --inputs

The times are numbered and no season is given, while the peer is told it. Both forecast the
competition's own horizon. Our time is that of `signalbench compare` and `signalbench forecast`,
with all their processes; statsforecast's leaves out its imports. --every takes each K-th series.
With --peer-series the peer runs on a random sample of those, and its time is scaled up. The
methods were tuned on some odd-numbered monthly series, so --every 2 leaves those out.

--growth measures 100 and 1,000 series instead, and --inputs 4 and 40 measured inputs.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import signalbench as sb
from comparing import compare, finished, measured, verdict
from competitions import SEASONS, ask_statsforecast, load

SETS = ("M3-quarterly", "M3-monthly", "Tourism-quarterly", "Tourism-monthly")
SMALL, LARGE = 100, 1_000


def ours(series: list[np.ndarray], steps: int) -> tuple[pd.DataFrame, float, float]:
    """The forecasts, the CPU seconds and the megabytes."""
    parts = (pd.DataFrame({"id": n, "t": range(len(y)), "y": y}) for n, y in enumerate(series))
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name, "long.csv"), Path(name, "results")
        pd.concat(parts).to_csv(file, index=False)
        ranking = finished(compare(file, out, "--column", "y", "--id", "id"))
        forecast = finished(measured(Path(name), "forecast", out, "--steps", steps))
    table = "\n".join(line for line in forecast.lines if line.count(",") == 4 and " " not in line)
    seconds, megabytes = (
        ranking.seconds + forecast.seconds,
        max(ranking.megabytes, forecast.megabytes),
    )
    print(f"{len(series):,} series: {seconds:.0f} CPU s, {megabytes:.0f} MB", flush=True)
    return pd.read_csv(io.StringIO(table)).sort_values(["id", "time"]), seconds, megabytes


def mases(
    training: list[np.ndarray], truth: np.ndarray, forecasts: np.ndarray, season: int
) -> np.ndarray:
    scales = [np.abs(y[season:] - y[:-season]).mean() for y in training]
    return np.abs(forecasts - truth).mean(axis=1) / scales


def against_the_peer(label: str, every: int, sample_size: int | None) -> dict[str, bool]:
    name, kind = label.split("-")
    training, test = (part[::every] for part in load(name, kind))
    truth, season = np.array(test), SEASONS[kind]
    frame, seconds, _ = ours(training, truth.shape[1])
    predicted, lower, upper = (
        frame[column].to_numpy().reshape(truth.shape) for column in ("predicted", "lower", "upper")
    )
    own = mases(training, truth, predicted, season)
    first, last = np.mean((lower <= truth) & (truth <= upper), axis=0)[[0, -1]]
    checks = {
        f"{label}: MASE {own.mean():.3f}; the bands hold {first:.1%} at the first step and "
        f"{last:.1%} at the last": 0.92 <= min(first, last) <= max(first, last) <= 0.97
    }
    if not len(sample := np.random.default_rng(0).permutation(len(training))[:sample_size]):
        return checks
    sampled = [training[n] for n in sample]
    peer = ask_statsforecast("four_model_median", sampled, kind, steps=truth.shape[1])
    theirs = mases(sampled, truth[sample], np.array(peer["forecasts"]), season).mean()
    ratio, peer_seconds = own[sample].mean() / theirs, peer["seconds"] * len(truth) / len(sample)
    share = seconds / peer_seconds
    return checks | {
        f"{label}: on {len(sample)} series, {ratio:.3f} of the peer's {theirs:.3f}": ratio <= 1,
        f"{label}: {share:.2f} of the peer's {peer_seconds:.0f} CPU s": share <= 0.5,
    }


def growth() -> dict[str, bool]:
    pool = [y for name in ("M3", "M1", "Tourism") for y in load(name, "quarterly")[0]][:LARGE]
    (_, *small), (_, *large) = ours(pool[:: LARGE // SMALL], 8), ours(pool, 8)
    ratios = zip(("time", "memory"), np.divide(large, small), strict=True)
    return {f"{name} grows {one:.1f} times": one <= LARGE / SMALL for name, one in ratios}


def many_inputs() -> dict[str, bool]:
    """Of 1,000 rows, in which three of the inputs move the series."""
    seconds = []
    for count in (4, 40):
        noise = np.random.default_rng(0).normal(size=(1_000, count + 1))
        frame = pd.DataFrame(lfilter([1], [1, -0.8], noise[:, 1:], axis=0)).add_prefix("u")
        frame["y"] = frame.iloc[:, :3].sum(axis=1).shift(fill_value=0) + noise[:, 0]
        settings = {"inputs": list(frame)[:-1], "methods": ["autoregression"], "test_rows": 100}
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
            results = sb.compare(frame, "y", out=out, cores=1, **settings)
            start = time.process_time()
            results.forecast(20)
            seconds.append(time.process_time() - start)
    ratio = seconds[1] / seconds[0]
    return {f"ten times the inputs take {ratio:.1f} times as long": ratio <= 10}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--peer-series", type=int)
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--inputs", action="store_true")
    options = parser.parse_args()
    if options.growth or options.inputs:
        sys.exit(verdict(growth() if options.growth else many_inputs()))
    found = (against_the_peer(one, options.every, options.peer_series) for one in options.sets)
    sys.exit(verdict({claim: held for checks in found for claim, held in checks.items()}))
