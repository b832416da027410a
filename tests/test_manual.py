"""The manual's links, and every example in it.

Each page is followed from top to bottom in an empty folder, as a reader would follow it:

- A block whose first line is a comment with a file's name is saved as that file.
- Other Python runs in one namespace, and a `print` with a comment must print that comment.
- Each line of a shell block is run, unless its kind is in NOT_RUN.
- Other YAML is part of a study. It is completed, made small, and computed.
- CSV must be the start of a file in examples/.
"""

import io
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from signalbench.cli import main
from signalbench.evaluation.findings import find
from signalbench.report.sheets import write_sheets
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from studies import computed

CHECKOUT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(CHECKOUT))
    for path in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("[a-z]*/*.md")]
)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

NOT_RUN = {
    "installs packages": r"pip install |source \.venv/",
    "needs Slurm, as in tests/workflow/test_slurm.py": r".* --workflow-profile profiles/slurm",
    "is this suite": r"make test",
    "takes minutes, so its study is only planned": r"make run|signalbench run config/",
}


def text_of(page):
    return (CHECKOUT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", text_of(page)))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = Path(page).parent / name if name else page
        assert (CHECKOUT / target).exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(target)).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", text_of("README.md")))
    assert linked == {page.name for page in CHECKOUT.glob("docs/*.md")}


def test_the_pages_that_code_names_exist():
    for pattern in ("src/**/*.py", "config/**/*.yaml", "benchmarks/**/*.py"):
        for path in CHECKOUT.glob(pattern):
            assert set(re.findall(r"docs/[\w-]+\.md", text_of(path))) <= set(PAGES), path


@pytest.mark.parametrize("page", PAGES)
def test_no_example_is_indented_in_place_of_a_block(page):
    assert not re.search(r"\n\n {4}\S|^ +```", BLOCK.sub("", text_of(page)), re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))])
def test_a_page_runs_as_printed(page, tmp_path, monkeypatch, capfd):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # The numbers are the same without Snakemake, which is slow to start.
    monkeypatch.setattr("signalbench.api.studies.is_small", lambda plan: True)
    monkeypatch.setattr("signalbench.api.comparison.fits_in_process", lambda plan, store: True)
    names, studies = {}, []
    for language, code in BLOCK.findall(text_of(page)):
        if file := re.match(r"(?:#|//) (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            run_python(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run_command(line, monkeypatch)
        elif language == "yaml":
            studies.append(run_small_study(YAML(typ="safe").load(code)))
        else:
            assert language == "csv", f"there is no way to run a block of {language!r}"
            assert any(path.read_text().startswith(code) for path in Path("examples").glob("*.csv"))
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
    if check := CHECKS.get(page):
        check(SimpleNamespace(**names, studies=studies, printed=capfd.readouterr().out))


def run_python(code, names):
    printed = {}

    def record(*values):
        printed[sys._getframe(1).f_lineno] = " ".join(map(str, values))
        print(*values)

    names["print"] = record
    exec(code, names)
    for number, line in enumerate(code.splitlines(), start=1):
        if promised := re.match(r"print.*  # (.*)", line):
            assert printed[number] == promised[1]


def run_command(line, monkeypatch):
    if any(re.match(pattern, line) for pattern in NOT_RUN.values()):
        if re.match(r"make run|signalbench run config/", line):
            named = re.search(r"config/\w+\.yaml", line)
            study = read_study(CHECKOUT / (named[0] if named else "config/config.yaml"))
            # Planning Chronos would fetch its weights.
            assert "chronos" in str(study.methods) or make_plan(study).cells
        return
    program, *words = shlex.split(line, comments=True)
    if program == "signalbench":
        if "<" in words:
            *words, _, source = words
            monkeypatch.setattr(
                "sys.stdin", io.TextIOWrapper(io.BytesIO(Path(source).read_bytes()))
            )
        assert main(words) == 0, line
    elif program == "python":
        runpy.run_path(*words)
    else:
        subprocess.run(line, shell=True, check=True)


def run_small_study(part):
    """The scores of a study with these keys, on short series and with little training."""
    for entry in part["methods"]:
        if entry.get("learns_from") == "simulator":
            entry["updates"] = 20
        elif entry["method"] == "lstm" and entry.get("training") != "online":
            entry["rounds"] = 2
        if "tune" in entry:
            entry["tune"]["trials"] = 2
        if "grid" in entry:
            entry["grid"] = {key: values[:1] for key, values in entry["grid"].items()}
    small = {"steps": 300, "tasks": ["predict"], "network_fits": 1}
    write_sheets(find(computed(Path.cwd(), **small | part)), Path.cwd())
    scores = pd.read_csv("scores.csv")
    barely_trained = (scores.family == "network") & (scores.status == "unreliable")
    assert ((scores.status == "ok") | barely_trained).all()
    assert set(scores.label) >= {entry.get("label", entry["method"]) for entry in part["methods"]}
    return scores.query("target == 'observation'").set_index("label")


# What a page's prose says of its examples. `page` has the names that its Python defined, the scores
# of its small `studies`, and all that it `printed`.


def the_readme(page):
    assert "\n2019," in page.printed and Path("rover/study.yaml").exists()


def comparing_on_a_simulation(page):
    assert (page.results.ranking.status == "ok").all()
    excess = pd.read_csv("results/example/ranking.csv").groupby("label").excess
    assert excess.max()["fitted"] < 0.05 < excess.min()["wrong_phi"]


def comparing_on_recordings(page):
    results, belief = page.results, page.belief
    ranking = results.ranking.set_index("label")
    assert {"given", "robust", "tuned", "mended", "identified", "lstm"} <= set(ranking.index)
    assert ranking.mse[results.winner] < 0.25 * ranking.mse["given"]
    assert 0.9 < ranking.coverage[results.winner] < 0.99
    scored = results.predictions.query("label == @results.winner and recording == 'run5'")
    last = scored[scored.row == scored.row.max()]
    np.testing.assert_allclose([belief.mean[:2], belief.upper[:2]], [last.predicted, last.upper])
    assert Path("rover_filter/filter.h").exists()
    figures = {path.name for path in results.folder.glob("figures/*")}
    assert {"errors_data.png", "path_data.png"} <= figures
    assert "\nrun5,400," in page.printed


def forecasting_a_file(page):
    assert "\n1980," in page.printed and Path("nile.png").exists()
    assert (pd.read_csv("results/nile/ranking.csv").status == "ok").all()
    assert (page.results.ranking.status == "ok").all()
    assert (page.ahead.lower < page.ahead.predicted).all() and page.ahead.time.iloc[-1] == 1980


def writing_a_model(page):
    errors = [float(one) for one in re.findall(r"_filter (\S+)", page.printed)]
    assert len(errors) == 3
    assert max(errors) < 1.1 * min(errors) < 0.3 * page.series.states.var(axis=0).mean()
    (scores,) = page.studies
    assert scores.mse["bootstrap"] == pytest.approx(scores.mse["extended_kalman"], rel=0.1)


def fitting_a_model(page):
    assert "two_regimes fits the training rows best" in " ".join(page.printed.split())
    table = pd.read_csv("results/nile/parameters.csv")
    assert table.label.value_counts().to_dict() == {"two_regimes": 5, "drifting_level": 2}
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    states = pd.read_csv("results/nile/states.csv")
    states = states.query("label == 'two_regimes' and task == 'smooth'")
    assert states.time[states.estimate < 0.5].min() == 1899


def running_live(page):
    estimates = re.findall(r"^-?[\d.]+ -?[\d.]+$", page.printed, re.MULTILINE)
    assert len(estimates) == 8 and estimates[:4] == estimates[4:]  # from Python, and from C
    assert "Passed" in page.printed and "\nrun5,400," in page.printed
    assert Path("rover_c/rover.h").exists()


def entering_a_method(page):
    assert "signalbench." not in Path("danse.py").read_text()  # only public names are needed
    table = pd.read_csv("results/outside/scores.csv").set_index("label")
    assert (table.status == "ok").all()
    assert table[["crps", "coverage", "log_score", "nees"]].notna().all(axis=None)
    assert table.mse["danse"] < 1.1 * table.mse["kalman"] < table.mse["danse_wrong_sensor"]
    assert table.mse["small_net"] < 1.1 * table.mse["kalman"]
    assert table.coverage["danse"] == pytest.approx(0.95, abs=0.03)
    assert 1 < table.mse["theirs"] / table.mse["kalman"] < 1.2
    assert "causality" in Path("results/outside/report.html").read_text()


def filtering(page):
    bootstrap, twisted = page.run.log_likelihood, page.twisted
    assert abs(bootstrap - twisted) < 4 * (bootstrap.error + twisted.error) < 4
    assert page.guided.ess.min() > 100


def mending(page):
    assert page.found.equations[1].startswith("y ~ Poisson(exp(2.")
    knows = page.studies[0].knows.to_dict()
    expected = {"from_states": "form and states", "from_observations": "form", "no_model": "states"}
    assert knows == expected


def rerunning(page):
    assert re.search(r"starter: \d+ cells to compute", page.printed)


def adding_a_filter(page):
    blanked = page.sb.kalman_filter(page.sb.NoisyAR1(), [1, np.nan, 2])
    np.testing.assert_allclose(page.run.smooth().mean, blanked.smooth().mean)
    for reading in page.problem.y:
        page.stepper.update(reading, np.empty(0), 1.0)
    np.testing.assert_allclose(page.stepper.filtered().mean, blanked.mean[-1])


CHECKS = {
    "README.md": the_readme,
    "docs/studies.md": comparing_on_a_simulation,
    "docs/recordings.md": comparing_on_recordings,
    "docs/forecasting.md": forecasting_a_file,
    "docs/models.md": writing_a_model,
    "docs/fitting.md": fitting_a_model,
    "docs/live.md": running_live,
    "docs/own-method.md": entering_a_method,
    "docs/filters.md": filtering,
    "docs/mending.md": mending,
    "docs/running.md": rerunning,
    "docs/development.md": adding_a_filter,
}


def test_every_check_has_its_page():
    assert all(BLOCK.search(text_of(page)) for page in CHECKS)
