"""The examples in the pages on models and filters, run as they are printed."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from signalbench.execution.compute import compute
from signalbench.execution.store import Store
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan

LABELS = ("extended_kalman", "bootstrap", "small_net")
ROOT = Path(__file__).parents[2]


def blocks(page, language=r"\w+"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The how-to's files, each under the name on its first line."""
    for block in blocks("own-model.md"):
        (tmp_path / block.split()[1]).write_text(block)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("pendulum", None)


def test_every_filter_follows_the_pendulum(folder, capsys):
    series = runpy.run_path(str(folder / "try_it.py"))["series"]
    errors = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == 3
    assert max(errors) < 1.1 * min(errors) < 0.3 * series.states.var(axis=0).mean()


def test_the_study_runs_the_plug_ins(folder):
    plan, errors = make_plan(read_study(folder / "study.yaml")), {}
    split = plan.replicates[0].simulate()
    for cell in (one for one in plan.cells if one.contender.label in LABELS):
        predicted = compute(cell, split, Store(folder / "store")).estimates[cell.pairing.tasks[0]]
        gaps = predicted.observation.mean - split.test.observations
        errors[cell.contender.label] = np.mean(gaps**2)
    assert errors["bootstrap"] == pytest.approx(errors["extended_kalman"], rel=0.1)
    assert errors["small_net"] < 0.7 * split.test.observations.var()


def test_the_trackers_study_is_valid(tmp_path):
    (tmp_path / "tracks.yaml").write_text(*blocks("tracker.md", "yaml"))
    plan = make_plan(read_study(tmp_path / "tracks.yaml"))
    labels = {cell.contender.label for cell in plan.cells}
    assert {"extended_kalman", "iterated_kalman", "lstm"} <= labels


EXAMPLES = {
    **{page: "".join(blocks(page, "python")) for page in ("epidemic.md", "tracker.md")},
    **{code.split()[1]: code for code in blocks("own-model.md") if re.search("print.*  # ", code)},
    **{
        f"{page}-{number}": code
        for page in ("models.md", "filters.md")
        for number, code in enumerate(blocks(page, "python"))
    },
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_its_comments_say(name, capsys):
    exec(code := EXAMPLES[name], {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)
