"""A network with no settings on real series, one step ahead, against the best classical peer.

    python benchmarks/network_forecasts.py FOLDER [METHOD]

FOLDER holds NAME.csv files of `time` and `y`, and peers.csv with the columns series, test_rows,
horizon, method and rmse. The peers were told the season, and the best is chosen in hindsight.
"Preparation" is its data path with no network.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import signalbench as sb
from signalbench.data.dataset import load_dataset
from signalbench.data.settings import DataSettings
from signalbench.methods.preparation import Preparation
from signalbench.study.catalog import Catalog

TARGET, LEAST_COVERAGE, SEEDS = 1.2, 0.8, (9000, 9001, 9002)
TASK = sb.Task("predict", 1)


def score(method, series, test_rows, seed):
    """The RMSE and the band's coverage over the last rows."""
    fitted = method.fit(sb.Training(series[:-test_rows], (TASK,), sb.Context(seed)))
    belief = fitted.estimate(series, TASK).observation[-test_rows:]
    truth, (lower, upper) = series.observations[-test_rows:], belief.band()
    return np.sqrt(np.mean((belief.mean - truth) ** 2)), np.mean(
        (lower <= truth) & (truth <= upper)
    )


def main(folder, name="lstm"):
    peers = pd.read_csv(Path(folder, "peers.csv")).query("horizon == 1")
    peers = peers[~peers.method.str.startswith("Chronos")]
    method, ratios = Catalog().method(name)(), []
    met = True
    print("series       RMSE over the best peer's, by seed   coverage   seconds   preparation")
    for (file, test_rows), own in peers.groupby(["series", "test_rows"]):
        settings = DataSettings(data=Path(folder, f"{file}.csv"), column="y")
        series = load_dataset(settings).scenarios[0].whole().test
        start = time.process_time()
        errors, coverages = np.transpose([score(method, series, test_rows, one) for one in SEEDS])
        ratios.append(errors / own.rmse.min())
        seconds = (time.process_time() - start) / len(SEEDS)
        alone = score(Preparation(), series, test_rows, SEEDS[0])[0] / own.rmse.min()
        row = f"{ratios[-1].round(2)!s:36} {coverages.mean():8.0%} {seconds:9.1f} {alone:15.2f}"
        print(f"{file:12} {row}")
        met &= ratios[-1].mean() <= TARGET and coverages.mean() >= LEAST_COVERAGE
    mean = np.exp(np.log(ratios).mean())
    print(f"Geometric mean {mean:.3f}")
    print(f"Targets on every series: {TARGET}, and a coverage of {LEAST_COVERAGE:.0%}")
    return met


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(not main(*sys.argv[1:]))
