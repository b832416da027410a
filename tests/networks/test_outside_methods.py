"""Estimates that come in as files."""

import re

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.cli import main
from signalbench.evaluation.findings import find
from signalbench.report.sheets import write_sheets
from studies import computed, write_study

THEIRS = {"method": "imported", "estimates": "theirs/{scenario}_{replicate}.csv"}
TRACKS = {"name": "a/b", "model": "coordinated_turn", "train_sequences": 2, "test_sequences": 3}
STUDY = {"scenarios": [TRACKS], "steps": 30, "tasks": ["filter"]}


def scores(folder, **study):
    write_sheets(find(computed(folder, **study)), folder)
    return pd.read_csv(folder / "scores.csv").set_index("label")


@pytest.fixture
def estimates(tmp_path):
    """The extended filter's, made from the test file alone, and the path that they belong at."""
    assert main(["splits", str(write_study(tmp_path, **STUDY)), "--out", str(tmp_path)]) == 0
    test = pd.read_csv(tmp_path / "a%2Fb_1_test.csv", dtype=str).astype(float)
    assert list(test) == ["sequence", "row", "y1", "y2", "scored"]
    assert pd.read_csv(tmp_path / "a%2Fb_1_train.csv").shape == (60, 9)
    runs = [
        sb.extended_kalman_filter(sb.CoordinatedTurn(), rows[["y1", "y2"]].to_numpy())
        for _, rows in test.groupby("sequence")
    ]
    table = test[["sequence", "row"]].copy()
    table[[f"x{k}" for k in range(5)]] = np.vstack([run.mean for run in runs])
    table[[f"covariance{k}" for k in range(25)]] = np.vstack([r.covariance for r in runs]).reshape(
        90, -1
    )
    (tmp_path / "theirs").mkdir()
    return table, tmp_path / "theirs" / "a%2Fb_1.csv"


def test_imported_estimates_score_as_the_same_filter_within_and_follow_their_file(
    tmp_path, estimates
):
    table, path = estimates
    methods = [{"method": "extended_kalman"}, THEIRS | {"knows": "parameters"}]
    missing = scores(tmp_path, **STUDY, methods=methods).loc["imported"]
    assert missing.status == "failed" and "no such file" in missing.reason
    table.to_csv(path, index=False)
    found = scores(tmp_path, **STUDY, methods=methods)[["mse", "crps", "coverage", "nees"]]
    np.testing.assert_allclose(found.loc["imported"], found.loc["extended_kalman"], rtol=1e-9)
    table.assign(x0=table.x0 + 1e3).to_csv(path, index=False)
    assert scores(tmp_path, **STUDY, methods=methods).mse["imported"] > 1e5


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda table: table[:-1], "29 rows for test sequence 3"),
        (lambda table: table[:30].drop(columns="sequence"), "several test sequences"),
        (lambda table: table[::-1], "does not count from 1"),
        (lambda table: table.iloc[:, :6], r"shape \(90, 4\), not \(90, 5\)"),
        (lambda table: table.iloc[:, :-1], "25 of covariance, not 24"),
        (lambda table: table.assign(covariance0=-1), "negative variance"),
        (lambda table: table.assign(x1="=1+1"), "line 2 is not 32 numbers"),
        (lambda table: table.assign(x1=np.nan), "is nan"),
    ],
)
def test_a_misshapen_file_fails_its_cell_with_the_reason(tmp_path, estimates, spoil, reason):
    spoil(estimates[0]).to_csv(estimates[1], index=False)
    found = scores(tmp_path, **STUDY, methods=[THEIRS]).loc["imported"]
    assert found.status == "failed" and re.search(reason, found.reason)


def test_a_data_files_predictions_come_in_with_no_header(tmp_path):
    values = np.random.default_rng(0).normal(size=100).cumsum()
    pd.DataFrame({"row": values}).to_csv(tmp_path / "walk.csv", index=False)
    study = {"scenarios": [{"name": "walk", "data": "walk.csv", "column": "row"}]}
    study["methods"] = [{"method": "previous_value"}, THEIRS]
    words = ["splits", str(write_study(tmp_path, **study)), "--out", str(tmp_path / "theirs")]
    assert main(words) == main(words) == 0
    test = pd.read_csv(tmp_path / "theirs" / "walk_1_test.csv")
    assert test.scored.sum() == 30
    np.savetxt(tmp_path / "theirs" / "walk_1.csv", test.row_.shift(1))
    found = scores(tmp_path, **study)
    assert found.mse["imported"] == pytest.approx(found.mse["previous_value"])
    (tmp_path / "theirs" / "walk_1_train.csv").write_text("my own notes")
    assert main(words) == 2
