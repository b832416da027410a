"""The whole report: its files, names that stay text, and studies that leave little to show."""

import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from report.reports import data_file, findings_of, results_of, walk
from signalbench.evaluation.findings import find
from signalbench.report import text
from signalbench.report.figures import gallery
from signalbench.report.summary import summary
from signalbench.report.sweeps import find_sweeps
from signalbench.report.tables import write_tables
from signalbench.report.write import write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

NAMES = [r"=1+2 $\frac{$ 5% & #1", "_a|b <i>c</i> [d](e) ~^` φσ²Ω", "../up\n\x1b[2J --x"]


def figures(folder):
    names = sorted(path.stem for path in (folder / "figures").glob("*.png"))
    assert names == sorted(path.stem for path in (folder / "figures").glob("*.pdf"))
    for name in names:
        assert np.asarray(Image.open(folder / f"figures/{name}.png").convert("L")).std() > 10
        assert b"/Type3" not in (folder / f"figures/{name}.pdf").read_bytes()  # publishers refuse
    return names


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    methods = [
        {"method": "kalman", "label": NAMES[0]},
        {"method": "smoother", "label": NAMES[1], "grid": {"note": NAMES}},
        {"method": "smoother", "label": NAMES[2], "tune": {"trials": 6}},
    ]
    scenarios = [{"name": NAMES[0], "model": "noisy_ar1"}]
    results = results_of(folder, methods=methods, scenarios=scenarios)
    return folder / "out", write_report(find(results), folder / "out")


def test_every_file_is_written_under_a_plain_name(odd_names):
    folder, _ = odd_names
    top = {"scores.csv", "ranking.csv", "report.html", "tables", "figures"}
    assert {path.name for path in folder.iterdir()} == top
    assert all(re.fullmatch(r"[a-z0-9_]+(\.[a-z]+)?", path.name) for path in folder.rglob("*"))
    kinds = ["cmse", "cost", "estimates", "excess", "map", "series", "settings", "tuning"]
    assert [name.split("_")[0] for name in figures(folder)] == kinds


def test_names_stay_text_in_sheets_markdown_and_the_terminal(odd_names):
    folder, printed = odd_names
    for name in ("scores.csv", "ranking.csv"):
        with (folder / name).open(newline="") as file:
            labels = {row["label"] for row in csv.DictReader(file)}
        assert labels == {"'" + NAMES[0], *NAMES[1:]}
    for path in (folder / "tables").glob("*.md"):
        rows = [line for line in path.read_text().splitlines() if line.startswith("|")]
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
        assert not re.search(r"<i>|(?<!\\)[$`\[]", path.read_text())
    assert "\x1b" not in printed and NAMES[0] in printed and str(folder) not in printed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_tables_compile_and_fit_the_page(odd_names, tmp_path):
    scenario = {"data": data_file(tmp_path, y=walk(300)), "column": "y"}
    methods = [{"method": "previous_value"}, {"method": "smoother"}]
    write_tables(findings_of(tmp_path, scenarios=[scenario], methods=methods), tmp_path / "tables")
    paths = [*(odd_names[0] / "tables").glob("*.tex"), *(tmp_path / "tables").glob("*.tex")]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{array,booktabs,longtable}"
        r"\usepackage[a4paper,margin=2cm]{geometry}\begin{document}"
        + "\n".join(path.read_text() for path in paths)
        + r"\end{document}"
    )
    command = ["pdflatex", "-draftmode", "-no-shell-escape", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "in alignment" not in done.stdout, done.stdout


def test_a_study_in_which_everything_failed_is_still_reported(tmp_path):
    methods = [{"method": "smoother", "bias": 1e300}]
    printed = write_report(find(results_of(tmp_path, methods=methods)), tmp_path)
    assert "every method failed" in printed and "Of 1 cell, 1 failed." in printed
    assert "it diverged" in (tmp_path / "report.html").read_text()
    assert figures(tmp_path) == []


def test_methods_without_error_give_no_winner_and_no_warning(tmp_path):
    scenario = {"data": data_file(tmp_path, y=[*walk(50), *[7.0] * 150]), "column": "y"}
    methods = [
        {"method": "previous_value"},
        {"method": "smoother", "gain": 1},
        {"method": "smoother", "label": "biased", "gain": 1, "bias": 1},
    ]
    results = results_of(tmp_path, scenarios=[scenario], methods=methods)
    printed = write_report(find(results), tmp_path)
    assert "no clear winner" in " ".join(printed.split()) and "nan" not in printed
    assert "direction_data" in figures(tmp_path)


def test_a_single_test_row_is_scored_without_an_interval(tmp_path):
    methods = [{"method": "kalman"}, {"method": "smoother"}, {"method": "previous_value"}]
    results = results_of(tmp_path, steps={"train": 20, "test": 1}, methods=methods)
    printed = write_report(find(results), tmp_path)
    assert "worse" not in printed and "95% interval" not in printed


def test_a_sweep_says_where_the_winner_flips(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "SCENARIOS", 0)
    scenarios = [{"name": "walk", "model": "noisy_ar1", "grid": {"noise_variance": [50, 0.1, 30]}}]
    methods = [{"method": "previous_value"}, {"method": "smoother", "gain": 0.2}]
    results = results_of(tmp_path, scenarios=scenarios, methods=methods, steps=2000)
    (sweep,) = find_sweeps(find(results))
    story = "flips with noise_variance: smoother overtakes previous_value between 0.1 and 30."
    assert sweep.story.endswith(story)
    write_report(find(results), tmp_path)
    assert "sweep_noise_variance_walk" in figures(tmp_path)
    assert story in (tmp_path / "report.html").read_text()


def test_a_large_study_prints_a_line_for_each_scenario(tmp_path):
    scenarios = [{"name": "ar", "model": "noisy_ar1", "grid": {"phi": [n / 8 for n in range(8)]}}]
    methods = [{"method": "previous_value"}, {"method": "smoother"}]
    printed = summary(findings_of(tmp_path, scenarios=scenarios, methods=methods))
    assert len(re.findall(r"ar phi=\S+ +previous_value \(.*smoother \(", printed)) == 8
    assert "more scenario" not in printed


@pytest.mark.parametrize(
    ("write", "value", "expected"),
    [
        (text.number, 2674.3127, "2674"),
        (text.number, 2.5, "2.500"),
        (text.number, 1.23456e-9, "1.235e-09"),
        (text.percent, -1e-7, "0.00%"),
        (text.percent, 0.009999, "1.0%"),
        (text.percent, 26.5, "2650%"),
        (text.gap, 0.5, "50.0%"),
        (text.gap, 441.1, "440 times"),
        (text.gap, 1.04, "2.0 times"),
        (
            text.without_folders,
            "no '/home/a b/x/y.csv' in 1/2 or a/b/c",
            "no 'y.csv' in 1/2 or a/b/c",
        ),
        (text.duration, 0.0123, "12 ms"),
        (text.spreadsheet, " @SUM(A1)", "' @SUM(A1)"),
        (text.spreadsheet, -1.5, -1.5),
    ],
)
def test_how_values_are_written(write, value, expected):
    assert write(value) == expected
