"""No stale number, and no cell paid for twice. Each test starts without .snakemake/."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from projects import Project

WALK = {"name": "walk", "model": "noisy_ar1"}
FADING = {"name": "fading", "model": "noisy_ar1", "phi": 0.5}
KALMAN = {"method": "kalman"}
BOOTSTRAP = {"method": "bootstrap", "particles": 200}
SHRUNK = {"method": "shrunk", "grid": {"share": [0.5, 1]}}
BASE = {"scenarios": [WALK], "methods": [KALMAN, BOOTSTRAP, SHRUNK], "tasks": ["predict"]}
CELLS = 4  # and a floor


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.new(tmp_path_factory.mktemp("finished"), **BASE)
    assert len(project.run().computed) == CELLS + 1
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "a project")


def labels_computed(done):
    """From the lines of progress, such as `  walk, shrunk share=0.5, replicate 1: 0.01 s`."""
    lines = [line for line in done.stdout.splitlines() if line.endswith(" s")]
    labels = sorted(line.split(", ")[1] for line in lines if ", replicate " in line)
    assert len(labels) == len(done.computed)
    return labels


def test_a_finished_study_is_left_alone(finished):
    shutil.rmtree(finished.folder / ".snakemake")
    shutil.rmtree(finished.results / ".workflow" / "done")  # other cores would make other batches
    written = (finished.results / "report.html").stat().st_mtime_ns
    done = finished.run()
    assert not done.computed
    assert f"0 cells to compute, {CELLS} reused" in done.stdout
    assert "start with report.html" in done.stdout
    assert (finished.results / "report.html").stat().st_mtime_ns == written


def test_additions_compute_only_new_cells_and_removing_them_computes_none(project, finished):
    methods = [KALMAN, BOOTSTRAP, SHRUNK | {"grid": {"share": [0.5, 1, 0.375]}}]
    methods.append({"method": "previous_value", "label": "newcomer"})
    project.write(**BASE | {"methods": methods, "scenarios": [WALK, FADING], "replicates": 2})
    dry = project.run("--dry-run")
    assert not dry.computed
    assert f"{6 * 4 - CELLS} cells to compute, {CELLS} reused" in dry.stdout

    done = project.run()
    assert done.computed.isdisjoint(finished.cells())
    assert len(done.computed) == (6 + 1) * 4 - (CELLS + 1)
    old = project.scores().merge(finished.scores(), on=["scenario", "settings", "label", "mse"])
    assert len(old) == len(finished.scores())
    assert "newcomer" in (project.results / "report.html").read_text()

    project.write(**BASE)
    assert not project.run().computed
    pd.testing.assert_frame_equal(project.scores(), finished.scores())
    assert listing(project) == listing(finished)
    for name in listing(project):
        if name.suffix in (".csv", ".md", ".tex", ".html", ".json"):
            text = (project.results / name).read_text()
            assert "newcomer" not in text and "fading" not in text, name

    said = project.command("clean", stdin=subprocess.DEVNULL).stdout
    assert f"{len(done.computed)} cells, 3 series" in said
    assert len(project.cells()) == (6 + 1) * 4
    project.command("clean", "--yes")
    assert project.cells().keys() == finished.cells().keys()


def listing(project):
    paths = (path.relative_to(project.results) for path in project.results.rglob("*"))
    return {path for path in paths if ".workflow" not in path.parts}


def test_reordering_and_relabelling_compute_nothing(project, finished):
    methods = [
        SHRUNK | {"grid": {"share": [1.0, 0.5]}},
        {"particles": 200, "method": "bootstrap"},
        KALMAN | {"label": "exact"},
    ]
    project.write(**BASE | {"methods": methods, "scenarios": [WALK | {"name": "drift", "phi": 1}]})
    assert not project.run().computed
    scores = project.scores()
    assert set(scores.scenario) == {"drift"}
    assert set(scores.label) == {"exact", "bootstrap", "shrunk"}
    assert sorted(scores.mse) == sorted(finished.scores().mse)


def test_swapping_two_values_is_a_change(project):
    for share, jitter in ((0.5, 0.01), (0.01, 0.5)):
        project.write(
            **BASE | {"methods": [{"method": "shrunk", "share": share, "jitter": jitter}]}
        )
        to_compute = int(share != 0.5)
        assert f"{to_compute} cells to compute" in project.run("--dry-run").stdout


def test_editing_a_plugin_recomputes_its_cells_and_reverting_computes_none(project, finished):
    project.edit("plugin.py", "mean + self.jitter", "mean - self.jitter")
    assert labels_computed(project.run()) == ["shrunk share=0.5", "shrunk share=1.0"]
    changed = project.scores().mse != finished.scores().mse
    assert (changed == (project.scores().label == "shrunk")).all()

    project.edit("plugin.py", "mean - self.jitter", "mean + self.jitter")
    assert not project.run().computed
    pd.testing.assert_frame_equal(project.scores(), finished.scores())


@pytest.mark.parametrize(
    ("file", "recomputed"),
    [
        ("filters/particles/step.h", ["bootstrap"]),
        (
            "models/library/noisy_ar1.py",
            ["bootstrap", "kalman", "shrunk share=0.5", "shrunk share=1.0"],
        ),
        ("report/write.py", []),
    ],
)
def test_editing_code_recomputes_what_depends_on_it(project, file, recomputed):
    path = project.checkout / "src" / "signalbench" / file
    assert path.exists()
    with path.open("a") as source:
        source.write("\nlong edited;\n" if path.suffix == ".h" else "\nEDITED = 1\n")
    written = (project.results / "ranking.csv").stat().st_mtime_ns
    assert set(labels_computed(project.run())) - {"floor"} == set(recomputed)
    assert (project.results / "ranking.csv").stat().st_mtime_ns > written


@pytest.mark.parametrize(
    ("options", "count"), [(["--forceall"], CELLS + 1), (["--forcerun", "particle_filter"], 1)]
)
def test_forcing_really_recomputes(project, finished, options, count):
    assert len(project.run(*options).computed) == count
    pd.testing.assert_frame_equal(project.scores(), finished.scores())


def test_forcing_one_study_renews_the_reports_that_share_its_cells(project):
    other = project.folder / "other.yaml"
    other.write_text((project.folder / "study.yaml").read_text().replace('"small"', '"other"'))
    project.command("run", other, "--cores", "1", "--", "--forcerun", "particle_filter")
    project.run()
    ours, theirs = (project.results.with_name(name) / "scores.csv" for name in ("small", "other"))
    assert ours.read_text() == theirs.read_text()  # the times included


def test_swapped_files_swap_their_scores_and_a_winner_can_be_forced(tmp_path):
    scenarios = [{"data": f"{name}.csv", "column": "y"} for name in "ab"]
    project = Project.new(tmp_path, scenarios=scenarios, methods=[{"method": "shrunk"}])
    # It shares its name with one of the workflow's scripts.
    (tmp_path / "compute.py").write_text("GAIN = 1")
    project.edit("plugin.py", "import os\n", "import os\nfrom compute import GAIN\n")
    series, scores = np.random.default_rng(0).normal(size=(2, 60)), []
    for names in ("ab", "ba"):
        for name, values in zip(names, series, strict=True):
            pd.DataFrame({"y": values}).to_csv(tmp_path / f"{name}.csv", index=False)
        project.run()
        scores.append(project.scores().mse.tolist())
    assert scores[0] == scores[1][::-1] != scores[1]
    assert "refitting" in project.run("--forcerun", "fit_winner").stdout
    assert len(list(project.results.glob("winners/*.json"))) == 2


def test_nothing_of_the_default_study_leaks_into_another(tmp_path):
    project = Project.new(tmp_path)
    project.edit("checkout/config/config.yaml", "seed: 1", "seed: 99\nwarm_up: 7")
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--configfile", "../study.yaml"]
    subprocess.run(command, cwd=project.checkout, env=project.environment, check=True)
    study = json.loads((project.checkout / "results/small/run.json").read_text())["study"]
    assert (study["seed"], study["warm_up"], study["replicates"]) == (1, 100, 1)
    assert (study["scenarios"], study["methods"]) == ([WALK], [KALMAN])


def test_damaged_files_are_made_again_and_the_users_own_are_left(project, finished):
    mine = project.results / "figures" / "mine.png"
    mine.write_text("a figure of my own")
    cell = next((project.folder / "results/.store/cells").iterdir())
    for path in (cell, project.results / ".workflow/plan.json"):
        path.write_bytes(path.read_bytes()[:200])
    assert "run its study again" in project.command("clean", "--yes", status=2).stderr
    done = project.run()
    assert done.computed == {cell.stem} and "was damaged" in done.stdout
    pd.testing.assert_frame_equal(project.scores(), finished.scores())
    assert mine.read_text() == "a figure of my own"
    assert "Nothing to remove" in project.command("clean", "--yes").stdout


def test_the_old_report_stays_until_the_new_one_is_whole(project):
    before = {name: (project.results / name).stat().st_mtime_ns for name in listing(project)}
    with (project.checkout / "src/signalbench/report/page/render.py").open("a") as source:
        source.write("\ndef write_page(*_):\n    raise ZeroDivisionError\n")
    project.run(status=1)
    assert {
        name: (project.results / name).stat().st_mtime_ns for name in listing(project)
    } == before


def test_a_deleted_result_is_written_again(project):
    (project.results / "ranking.csv").unlink()
    assert not project.run().computed
    assert (project.results / "ranking.csv").exists()


def test_the_results_hold_no_absolute_path(finished):
    for path in (finished.folder / "results").rglob("*"):
        assert path.is_dir() or str(finished.folder).encode() not in path.read_bytes(), path
