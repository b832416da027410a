"""scores.csv and ranking.csv, against values worked out apart from the report."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from report.reports import findings_of, results_of, said, sheet
from signalbench.core.tasks import Task
from signalbench.evaluation.findings import find
from signalbench.execution.store import Outcome
from signalbench.report import tables
from signalbench.report.layout import as_markdown
from signalbench.report.sheets import write_sheets
from signalbench.report.summary import summary

PREDICT = Task("predict", 1)
OBSERVED = "target == 'observation'"


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    methods = [
        {"method": "kalman"},
        {"method": "previous_value"},
        {"method": "smoother"},
        {"method": "smoother", "label": "parrot", "gain": 1},
    ]
    study = {"steps": {"train": 200, "test": 10_050}, "replicates": 3, "methods": methods}
    return folder, findings_of(folder, **study, tasks=["predict", "filter", "smooth"])


def test_a_cells_scores_are_those_of_its_rows_after_the_warm_up(walk):
    folder, findings = walk
    cell = next(one for one in findings.results.plan.cells if one.contender.label == "smoother")
    truth = findings.results.split(cell.replicate).test.observations[100:]
    mean = findings.results.outcome(cell).estimates[PREDICT].observation.mean[100:]
    squares, law = (mean - truth)[:, 0] ** 2, stats.norm(mean, np.sqrt(2))
    (row,) = sheet(folder, "scores", f"label == 'smoother' and replicate == 1 and {OBSERVED}").iloc
    assert row.mse == pytest.approx(squares.mean())
    whole_blocks = squares[:9900].reshape(99, 100).mean(axis=1).sum()
    assert row.cmse == pytest.approx(whole_blocks + 0.5 * squares[9900:].mean())
    assert row.log_score == pytest.approx(law.logpdf(truth).mean())
    assert row.coverage == pytest.approx(np.mean(np.abs(law.cdf(truth) - 0.5) <= 0.475))
    assert (json.loads(row.settings)["gain"], row.knows, row.horizon) == (0.6, "observations", 1)


def test_kalman_is_at_the_floor_with_honest_bands(walk):
    rows = sheet(walk[0], "ranking", "label == 'kalman'")
    assert rows.mse.tolist() == pytest.approx([1.618, 2.618, 0.618, 0.4472], rel=0.04)
    assert rows.horizon.tolist() == [1, 1, 0, 0]
    assert rows[["excess", "excess_low", "excess_high"]].abs().max(axis=None) < 1e-9
    assert rows.coverage.tolist() == pytest.approx([0.95] * 4, abs=0.006)


def test_excess_is_a_ratio_of_means_over_replicates(walk):
    scores = sheet(walk[0], "scores", f"label == 'previous_value' and {OBSERVED}")
    (row,) = sheet(walk[0], "ranking", f"label == 'previous_value' and {OBSERVED}").iloc
    assert row.excess == pytest.approx(scores.mse.mean() / scores.floor_mse.mean() - 1)
    assert (row.mse, row.floor_mse) == pytest.approx((3, 2.618), rel=0.04)
    assert row.excess_low < 3 / 2.618 - 1 < row.excess_high < 0.2


def test_a_band_for_the_observation_is_not_scored_against_the_state(walk):
    rows = sheet(walk[0], "scores", "label == 'smoother' and target == 'state'")
    assert rows.mse.notna().all() and rows[["coverage", "log_score"]].isna().all(axis=None)


def test_each_league_has_its_best(walk):
    rows = sheet(walk[0], "ranking", OBSERVED)
    assert dict(zip(rows.label, rows.verdict, strict=True)) == {
        "kalman": "best",
        "smoother": "best",
        "parrot": "worse",
        "previous_value": "worse",
    }
    assert rows["rank"].tolist() == [1, 2, 3, 4] and rows.mse.is_monotonic_increasing


def test_a_network_that_only_repeats_the_last_value_is_said_to(walk):
    folder, findings = walk
    beats = sheet(folder, "ranking", OBSERVED).set_index("label").beats_previous_value
    assert (beats["smoother"], beats["parrot"]) == ("yes", "no")
    words = said(findings)
    assert "parrot does not beat repeating the last value" in words
    assert "smoother does not" not in words and "this series only" not in words


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("nan", "row 118 is nan"), ("inf", "is inf"), ("1e200", "is 1e+200"), ("raise", "luck")],
)
def test_a_method_that_fails_sometimes_is_not_averaged_over_its_survivors(tmp_path, fault, reason):
    methods = [{"method": "kalman"}, {"method": "smoother"}, {"method": "erratic", "fault": fault}]
    findings = findings_of(tmp_path, methods=methods, replicates=6)
    results = findings.results
    lost = sum(results.split(one).test.observations[0, 0] > 0 for one in results.plan.replicates)
    assert 0 < lost < 6
    cells = sheet(tmp_path, "scores", f"label == 'erratic' and {OBSERVED}")
    assert cells.mse.isna().tolist() == (cells.status == "failed").tolist()
    *others, row = sheet(tmp_path, "ranking", OBSERVED).iloc
    assert [other.verdict for other in others] == ["best", "best"]
    assert row.verdict == "failed" and row[["rank", "mse", "cmse", "excess"]].isna().all()
    assert f"failed in {lost} of 6 replicates" in row.reason and reason in row.reason
    *_, tally, why = summary(findings).splitlines()
    assert tally == f"Of 18 cells, {lost} failed."
    assert f"erratic: failed in {lost} of 6 replicates" in why and reason in why


def test_an_unreliable_method_is_ranked_and_marked(tmp_path):
    findings = findings_of(
        tmp_path, methods=[{"method": "erratic", "fault": "doubt"}], replicates=6
    )
    (row,) = sheet(tmp_path, "ranking", OBSERVED).iloc
    assert (row["rank"], row.status) == (1, "unreliable")
    assert "best, unreliable in" in as_markdown(tables.best([findings.headlines[0]]))
    assert summary(findings).rstrip().endswith("the weights collapsed")


def test_the_top_of_a_grid_is_marked_as_picked_afterwards(tmp_path):
    grid = {"method": "smoother", "grid": {"gain": [0.1, 0.3, 0.6, 0.9], "bias": [0, 1]}}
    findings = findings_of(tmp_path, methods=[grid])
    assert "best of 8 settings, picked on the test rows" in said(findings)
    assert "this series only" in said(findings)
    tables.write_tables(findings, tmp_path / "tables")
    title, _, _, _, *rows, _, note = (
        (tmp_path / "tables/top_five_predict_observation_h1.md").read_text().splitlines()
    )
    assert "Predicting the observation 1 step ahead" in title and "picked on the test" in note
    expected = sheet(tmp_path, "ranking", OBSERVED).head(5)
    for line, row in zip(rows, expected.iloc, strict=True):
        cells = line.split(" | ")
        assert float(cells[2]) == json.loads(row.settings)["gain"] and cells[4] == "observations"
        shown = [float(cell) for cell in cells[5:8]]
        assert shown == pytest.approx([row.mse, row.cmse, row.floor_mse], rel=1e-3)


def test_the_order_of_a_studys_entries_changes_no_ranking(tmp_path):
    methods = [{"method": "previous_value"}, {"method": "smoother", "grid": {"gain": [0.5, 1]}}]
    rankings = []
    for order in (methods, methods[::-1]):
        findings_of(tmp_path, methods=order, replicates=2)
        rankings.append((tmp_path / "ranking.csv").read_text())
    assert rankings[0] == rankings[1]


def rewrite_floor(results, change):
    cell = next(iter(results.plan.floors.values()))
    results.store.save_outcome(cell.key, change(results.outcome(cell)))
    return find(results)


def test_an_approximate_floor_is_called_a_reference(tmp_path):
    def approximate(outcome):
        said = {"floor": False, "how": "a guess"}
        estimate = replace(outcome.estimates[PREDICT], diagnostics=said)
        return replace(outcome, estimates={PREDICT: estimate})

    findings = rewrite_floor(results_of(tmp_path, methods=[{"method": "smoother"}]), approximate)
    assert "the reference" in summary(findings) and "floor" not in summary(findings)
    table = as_markdown(tables.best([findings.headlines[0]]))
    assert "Reference MSE" in table and "Floor" not in table


def test_without_its_floor_a_scenario_is_still_ranked(tmp_path):
    results = results_of(tmp_path, methods=[{"method": "smoother"}], replicates=2)
    findings = rewrite_floor(results, lambda _: Outcome(failure="no memory"))
    write_sheets(findings, tmp_path)
    (row,) = sheet(tmp_path, "ranking", OBSERVED).iloc
    assert row.verdict == "best" and row[["floor_mse", "excess", "excess_low"]].isna().all()
    assert "The floor of walk is missing: no memory" in said(findings)
