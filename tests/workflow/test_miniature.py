"""A miniature study through every rule of the real DAG."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from ruamel.yaml import YAML

from projects import CHECKOUT, Project, scores_in

STUDY = YAML(typ="safe").load(CHECKOUT / "tests" / "miniature.yaml") | {"name": "small"}


def test_a_miniature_study(tmp_path):
    project = Project.new(tmp_path, **STUDY)
    done = project.run(cores=2)
    for rule in ("simulate", "classical", "particle_filter", "pmmh", "train_network"):
        assert list((project.results / ".workflow" / "done").glob(f"{rule}-*")), rule
    assert re.search(r"^(\d+) of \1 cells done", done.stdout, re.MULTILINE)
    assert "Select jobs" not in done.stderr
    assert "kalman" in done.stdout.rpartition(" s\n")[2]
    assert done.stdout.rstrip().endswith("Results are in results/small; start with report.html.")

    scores = project.scores()
    assert set(scores.status) == {"ok"}
    exact = scores[scores.label == "kalman"]
    assert exact.mse.tolist() == pytest.approx(exact.floor_mse.tolist())
    assert scores.cmse.tolist() == pytest.approx((scores.mse * (300 - 60) / 100).tolist())
    for pattern in ("ranking.csv", "tables/*.md", "tables/*.tex", "figures/*.png", "figures/*.pdf"):
        assert list(project.results.glob(pattern)), pattern

    record = json.loads((project.results / "run.json").read_text())
    assert record["cpu"]
    assert {"signalbench", "numpy", "torch"} <= record["packages"].keys()
    assert record["scenarios"]["noisy_ar1 phi=0.9"]["noise_variance"] == 1

    project.run("--report", "snakemake.html")
    assert "ranking.csv" in (project.folder / "snakemake.html").read_text()


def test_scores_do_not_depend_on_cores_batching_or_order(tmp_path):
    study = STUDY | {"replicates": 1}
    project = Project.new(tmp_path, **study)
    project.run(cores=1)

    backwards = {
        "scenarios": [{"model": "noisy_ar1", "grid": {"phi": [1, 0.9]}}],
        "methods": STUDY["methods"][::-1],
        "batch_size": 2,
    }
    project.write(**study | backwards)
    project.command("run", "study.yaml", "--cores", "4", "--out", "again")
    again = scores_in(project.folder / "again" / "small")
    pd.testing.assert_frame_equal(again, project.scores(), check_exact=True)


def test_nothing_but_training_imports_torch(tmp_path):
    project = Project.new(tmp_path, **STUDY)
    script = """
import sys
from pathlib import Path

import signalbench
assert "snakemake" not in sys.modules

from signalbench.dag import jobs
from signalbench.report import write
from signalbench.execution import compute, store
from signalbench.study import file, plan

cells = plan.make_plan(file.read_study(Path("study.yaml"))).cells
assert "scipy.optimize" not in sys.modules
for cell in cells[:6]:
    if cell.contender.method.rule != "train_network":
        compute.compute(cell, cell.replicate.simulate(), store.Store(Path("store")))
assert "torch" not in sys.modules
"""
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=project.folder, env=project.environment, check=True)
