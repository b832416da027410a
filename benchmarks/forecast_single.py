"""`compare` with no settings on real series, one step ahead, against the best classical peer.

    python benchmarks/forecast_single.py FOLDER

FOLDER holds NAME.csv files of `time` and `y`, and peers.csv with the columns series, test_rows,
horizon, method and rmse. The peers were told the season, and the best is chosen in hindsight.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import signalbench as sb
from comparing import verdict


def ranking(file: Path, test_rows: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        results = sb.compare(file, "y", test_rows=test_rows, out=out, cores=1)
    return results.ranking.query("headline == 'yes'").set_index("label")


def main(folder: str) -> int:
    peers = pd.read_csv(Path(folder, "peers.csv")).query("horizon == 1")
    peers = peers[~peers.method.str.startswith("Chronos")]
    ratios, coverage = pd.DataFrame(), pd.Series(dtype=float)
    for (name, test_rows), own in peers.groupby(["series", "test_rows"]):
        ranked = ranking(Path(folder, f"{name}.csv"), int(test_rows))
        ratios[name], coverage[name] = ranked.mse**0.5 / own.rmse.min(), ranked.coverage["ensemble"]
    worst = ratios.loc["ensemble"].max()
    ratios["geometric mean"] = np.exp(np.log(ratios).mean(axis=1, skipna=False))
    print(
        "RMSE over the best peer's",
        ratios.sort_values("geometric mean").round(3).to_string(),
        sep="\n",
    )
    print("The ensemble's coverage", coverage.round(3).to_string(), sep="\n")
    ensemble, lstm = ratios["geometric mean"][["ensemble", "lstm"]]
    return verdict(
        {
            f"ensemble {ensemble:.3f}, for a target of 1": ensemble <= 1,
            f"at worst {worst:.3f}, for a target of 1.15": worst <= 1.15,
            f"mean coverage {coverage.mean():.1%}": 0.91 <= coverage.mean() <= 0.98,
            f"least coverage {coverage.min():.1%}": coverage.min() >= 0.8,
            f"lstm {lstm:.3f}, for a target of 1.2": lstm <= 1.2,
        }
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
