"""The examples of docs/fitting.md, run as they are printed."""

import re

import pandas as pd
from ruamel.yaml import YAML

from signalbench.evaluation.findings import find
from signalbench.report.write import write_report
from studies import computed
from test_manual import CHECKOUT, blocks


def test_the_python_example_prints_what_its_comments_say(monkeypatch, capsys):
    monkeypatch.chdir(CHECKOUT)
    (code,) = blocks("docs/fitting.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)


def test_the_study_gives_parameters_states_and_rival_likelihoods(tmp_path):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    study = YAML(typ="safe").load(*blocks("docs/fitting.md", "yaml"))
    printed = write_report(find(computed(tmp_path, **study)), out := tmp_path / "out")
    assert "two_regimes fits the training rows best" in " ".join(printed.split())
    table = pd.read_csv(out / "parameters.csv")
    assert table.label.value_counts().to_dict() == {"two_regimes": 5, "drifting_level": 2}
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    states = pd.read_csv(out / "states.csv").query("label == 'two_regimes' and task == 'smooth'")
    assert states.time[states.estimate < 0.5].min() == 1899
