"""`ensemble` on random series of two competitions, one step ahead, against statsforecast.

    python benchmarks/forecast_sample.py

Each figure is a geometric mean of RMSEs over those of the peer that did best on each series, which
takes hindsight. The ensemble has to beat every peer that is chosen in advance.
"""

import contextlib
import io
import sys
import tempfile

import numpy as np
import pandas as pd

import signalbench as sb
from comparing import verdict
from competitions import ask_statsforecast, load, long_frame

SAMPLES = (("M3", "monthly", 36), ("Tourism", "quarterly", 24))  # with their test rows
SIZE, FEWEST_ROWS = 24, 90


def checks(name: str, kind: str, test_rows: int) -> dict[str, bool]:
    whole = [np.append(*parts) for parts in zip(*load(name, kind), strict=True)]
    whole = [values for values in whole if len(values) >= FEWEST_ROWS]
    sample = [whole[n] for n in np.random.default_rng(0).permutation(len(whole))[:SIZE]]
    errors = pd.DataFrame(ask_statsforecast("rolling_rmse", sample, kind, test_rows=test_rows))
    best, frame = errors.min(axis=1), long_frame(sample, kind)
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        scores = sb.compare(frame, "y", id="id", test_rows=test_rows, out=out, cores=1).scores
    ours = scores.query("label == 'ensemble'").set_index("id").loc[frame.id.unique()]
    errors["ensemble"] = np.sqrt(ours.mse.to_numpy())
    ratios, coverage = errors.div(best, axis=0), ours.coverage.mean()
    means = np.exp(np.log(ratios).mean())
    table = pd.DataFrame({"geometric mean": means, "worst": ratios.max()})
    print(f"{name} {kind}", table.round(3), sep="\n")
    return {
        f"{name}: the best is {means.idxmin()}": means.idxmin() == "ensemble",
        f"{name}: coverage {coverage:.1%}, and {ours.coverage.min():.0%} at least": 0.91
        <= coverage
        <= 0.98,
    }


if __name__ == "__main__":
    sys.exit(verdict({k: held for one in SAMPLES for k, held in checks(*one).items()}))
