"""Whether `compare`, with its defaults, gives the right verdict where that is known.

    python benchmarks/compare_verdicts.py [--laser FILE] [--gas-furnace FILE] [--walks 1]

The laser file is set A of the Santa Fe competition, with a column `intensity`. The gas furnace
file is Box and Jenkins' series J, with columns `gas_rate` and `co2_pct`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from comparing import compare, finished, verdict

NETWORKS = ["lstm", "tlfn"]
WALK_ROWS = 3_000


def ranking(title: str, file: Path, out: Path, *options: object) -> pd.DataFrame:
    run = finished(compare(file, out, *options))
    table = pd.read_csv(out / "ranking.csv").set_index("label")
    print(f"{title}: {run.seconds:.0f} CPU seconds\n{table[['mse', 'verdict']]}\n", flush=True)
    return table


def laser(file: Path, folder: Path) -> dict[str, bool]:
    table = ranking("Laser", file, folder / "laser", "--column", "intensity")
    others = table.drop([*NETWORKS, "ensemble"])  # which holds the networks
    clear = (others.verdict == "worse").all() and table.mse[NETWORKS].min() < others.mse.min() / 2
    return {"a network has under half the error of any classical method on the laser": clear}


def walk(seed: int, folder: Path) -> dict[str, bool]:
    steps, noise = np.random.default_rng(seed).normal(size=(2, WALK_ROWS))
    file = folder / f"walk{seed}.csv"
    pd.DataFrame({"y": steps.cumsum() + noise}).to_csv(file, index=False)
    table = ranking(f"Random walk {seed}", file, folder / file.stem, "--column", "y")
    unbeaten = table.verdict["structural"] != "worse" and "best" not in set(table.verdict[NETWORKS])
    return {f"no network is called better than the Kalman filter on random walk {seed}": unbeaten}


def gas_furnace(file: Path, folder: Path) -> dict[str, bool]:
    """On the first 200 rows, since the input no longer helps in the last 96."""
    early = folder / "furnace.csv"
    pd.read_csv(file).head(200).to_csv(early, index=False)
    options = ["--column", "co2_pct", "--methods", "autoregression,structural,hmm,tlfn,lstm"]
    alone = ranking("Gas furnace alone", early, folder / "alone", *options)
    driven = ranking("With its input", early, folder / "driven", *options, "--inputs", "gas_rate")
    ratios = driven.mse / alone.mse
    # The gas acts three to seven rows later, and hmm sees only its latest value.
    checks = {"the gas rate reaches hmm": ratios.pop("hmm") != 1}
    return checks | {f"the gas rate helps {label}": ratio < 1 for label, ratio in ratios.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--laser", type=Path)
    parser.add_argument("--gas-furnace", type=Path)
    parser.add_argument("--walks", type=int, default=1)
    arguments = parser.parse_args()
    checks = {}
    with tempfile.TemporaryDirectory() as name:
        if arguments.laser:
            checks |= laser(arguments.laser, Path(name))
        if arguments.gas_furnace:
            checks |= gas_furnace(arguments.gas_furnace, Path(name))
        for seed in range(arguments.walks):
            checks |= walk(seed, Path(name))
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
