"""The thesis study from nothing: its time and memory, a rerun's time, and its tables.

python benchmarks/thesis.py DIR
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from comparing import verdict

STUDY = Path(__file__).parents[1] / "config" / "thesis.yaml"
SETTINGS = ("optimizer", "optimizer_steps", "learning_rate", "lags", "layers")
PUBLISHED = {  # the best CMSE of each scenario in Table 4.2, with its settings
    "sn0p2_phi0p1": (2674.3, ("adagrad", 10, 0.1, 5, 1)),
    "sn0p5_phi0p1": (504.9, ("ftrl", 10, 0.1, 10, 1)),
    "sn1_phi0p1": (202.7, ("ftrl", 10, 0.1, 5, 2)),
    "sn0p2_phi1": (3909.5, ("ftrl", 100, 0.5, 5, 3)),
    "sn0p5_phi1": (916.6, ("adagrad", 100, 0.5, 10, 3)),
    "sn1_phi1": (432.1, ("ftrl", 100, 0.5, 5, 3)),
}


def minutes_to_run(study: Path, out: Path) -> float:
    start = time.monotonic()
    command = [sys.executable, "-m", "signalbench", "run", study, "--cores", "2", "--out", out]
    subprocess.run(command, check=True)
    return (time.monotonic() - start) / 60


def beside_the_thesis(scores: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for name, (published, settings) in PUBLISHED.items():
        ours = scores.query("scenario == @name and target == 'observation'")
        grid = ours.query("label == 'lstm_online'")
        points = [tuple(json.loads(text)[key] for key in SETTINGS) for text in grid.settings]
        cmse = pd.Series(dict(zip(points, grid.cmse, strict=True)))
        rows[name] = {
            "thesis": published,
            "ours, same settings": cmse[settings],
            "ours, best": cmse.min(),
            "its settings": cmse.idxmin(),
            "ours, median": cmse.median(),
            "previous_value": ours.query("label == 'previous_value'").cmse.item(),
            "floor": 100 * grid.floor_mse.iloc[0],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def over_many_series(out: Path) -> pd.DataFrame:
    """The thesis's best settings on 20 series of each stationary scenario, at two widths."""
    study = YAML(typ="safe").load(STUDY)
    scenarios = [scenario for scenario in study["scenarios"] if scenario["phi"] < 1]
    methods = [
        {"method": "lstm", "label": name, "scenarios": [name], "grid": {"hidden_units": [10, 16]}}
        | {"training": "online", "scaling": "none"}
        | dict(zip(SETTINGS, PUBLISHED[name][1], strict=True))
        for name in (scenario["name"] for scenario in scenarios)
    ]
    changes = {"name": "repeated", "replicates": 20, "tasks": ["predict"]}
    path = out / "repeated.yaml"
    path.write_text(json.dumps(study | changes | {"scenarios": scenarios, "methods": methods}))
    minutes_to_run(path, out)
    scores = pd.read_csv(out / "repeated" / "scores.csv").query("target == 'observation'")
    scores["units"] = [json.loads(settings)["hidden_units"] for settings in scores.settings]
    return scores.groupby(["units", "scenario"]).cmse.agg(["mean", "std"])


def main(out: Path) -> int:
    out.mkdir()
    minutes = minutes_to_run(STUDY, out)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    rerun = 60 * minutes_to_run(STUDY, out)
    repeated = over_many_series(out)

    scores = pd.read_csv(out / "thesis" / "scores.csv")
    table = beside_the_thesis(scores)
    print(table.round(1).to_string(), end="\n\n")
    print("CMSE with the thesis's best settings, over 20 series")
    print(repeated.round(1).to_string(), end="\n\n")
    states = scores.query("target == 'state'").assign(excess=lambda s: s.mse / s.floor_mse - 1)
    excess = states.pivot_table("excess", ["task", "label"], "scenario", aggfunc="min")
    print("Excess over the floor, against the state, in per cent")
    print((100 * excess[[*PUBLISHED]]).round(1).to_string(), end="\n\n")

    print(f"{minutes:.1f} minutes on two cores, {sum(usage[:2]) / 60:.1f} of CPU")
    print(f"Largest process {megabytes:.0f} MB; rerun {rerun:.1f} s")
    ratios = (repeated["mean"][16] / table["thesis"]).dropna()
    near = ratios.between(0.95, 1.05).all()
    return verdict(
        {
            "no job needs over 1 GB": megabytes <= 1000,
            "a rerun takes seconds": rerun < 30,
            "over 20 series, the stationary CMSEs are within 5% of the thesis's": near,
        }
    )


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("usage: thesis.py DIR, a folder that does not exist yet")
    sys.exit(main(Path(sys.argv[1])))
