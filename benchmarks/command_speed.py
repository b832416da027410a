"""What the commands cost beside their methods' own work, in imports of pandas and pyplot.

That import took 0.83 s where the targets were set: 0.18 s for `--help`, four imports for two
baselines, and 10 s beyond the methods' own time for the default line-up.
"""

import compileall
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import signalbench
from comparing import verdict

NILE = Path(__file__).parents[1] / "examples" / "nile.csv"
HELP, TWO_BASELINES, ONE_CELL, LINE_UP = 0.22, 4, 4, 12
STUDY = {
    "name": "small",
    "steps": 200,
    "scenarios": [{"model": "noisy_ar1"}],
    "methods": [{"method": "kalman"}],
}


def seconds(*words: object, runs: int = 3) -> tuple[float, float]:
    """The least CPU time of Python in an empty folder, and that of the cells that it computed."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = [sys.executable, *map(str, words)]
            printed = subprocess.run(
                command, cwd=folder, check=True, capture_output=True, text=True
            )
            total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        lines = [line.split() for line in printed.stdout.splitlines() if ", replicate " in line]
        times.append((total, sum(float(line[-2]) for line in lines if "ensemble," not in line)))
    return min(times)


def main() -> int:
    compileall.compile_dir(Path(signalbench.__file__).parent, quiet=1)  # as installing it does
    unit, _ = seconds("-c", "import pandas, matplotlib.pyplot")
    program = ("-m", "signalbench")
    helping, _ = seconds(*program, "--help")
    methods = ("--methods", "previous_value,autoregression")
    two, _ = seconds(*program, "compare", NILE, "--column", "flow", *methods)
    cell, _ = seconds("-c", f"import signalbench as sb; sb.run_study({STUDY})")
    with tempfile.TemporaryDirectory() as folder:
        months, noise = np.arange(144), np.random.default_rng(0).normal(0, 0.03, 144)
        sales = np.exp(5 + months / 100 + 0.2 * np.sin(months * np.pi / 6) + noise)
        dates = pd.period_range("2010-01", periods=144, freq="M")
        pd.DataFrame({"month": dates, "y": sales}).to_csv(file := f"{folder}/y.csv", index=False)
        whole, own = seconds(*program, "compare", file, "--column", "y", runs=2)
    print(f"Importing pandas and pyplot takes {unit:.2f} s")
    print(f"The default line-up on 144 rows takes {whole:.1f} s, of which the cells take {own:.1f}")
    return verdict(
        {
            f"{what}: {took / unit:.2f} imports, of at most {most}": took <= most * unit
            for what, took, most in (
                ("--help", helping, HELP),
                ("compare on the Nile with two baselines", two, TWO_BASELINES),
                ("sb.run_study on one small cell", cell, ONE_CELL),
                ("the default line-up, beyond its cells", whole - own, LINE_UP),
            )
        }
    )


if __name__ == "__main__":
    sys.exit(main())
