"""Computing a study for these tests, and reading what the report makes of it."""

from pathlib import Path

import numpy as np
import pandas as pd

from signalbench.evaluation.findings import find
from signalbench.report.prose import rankings, study
from signalbench.report.sheets import write_sheets
from studies import computed

RIVALS = Path(__file__).with_name("rivals.py")


def results_of(folder, **keys):
    return computed(folder, **{"plugins": [RIVALS], "tasks": ["predict"]} | keys)


def findings_of(folder, **keys):
    """The findings, with their CSV files written to the folder."""
    findings = find(results_of(folder, **keys))
    write_sheets(findings, folder)
    return findings


def said(findings):
    """The sentences of a study's page, outside its detail."""
    about = (words for one in findings.headlines for words in rankings.about(one))
    return " ".join([*study.opening(findings), *study.notes(findings), *about])


def sheet(folder, name, query=None):
    table = pd.read_csv(folder / f"{name}.csv")
    return table.query(query) if query else table


def data_file(folder, **columns):
    pd.DataFrame(columns).to_csv(folder / "data.csv", index=False)
    return "data.csv"


def walk(rows, seed=0):
    """A random walk in noise of three times its step."""
    steps, noise = np.random.default_rng(seed).standard_normal((2, rows))
    return steps.cumsum() + 3 * noise
