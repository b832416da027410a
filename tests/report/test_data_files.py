"""What differs when the series comes from a file."""

import numpy as np
import pytest
from scipy import stats

from report.reports import data_file, findings_of, sheet, walk
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.data.split import Split
from signalbench.evaluation import direction
from signalbench.evaluation.winner import choose_winners
from signalbench.report.prose import series
from signalbench.report.summary import summary

METHODS = [{"method": "previous_value"}, {"method": "smoother", "label": "=s", "gain": 0.3}]


def printed(findings):
    return " ".join(summary(findings).split())


def compare(folder, values, replicates=1, methods=METHODS, **keys):
    data = data_file(folder, t=np.arange(len(values)) + 1900, y=values)
    scenario = {"data": data, "column": "y", "time": "t", **keys}
    return findings_of(folder, scenarios=[scenario], methods=methods, replicates=replicates)


def test_predictions_cover_the_test_rows_and_blanks_are_not_scored(tmp_path):
    values = walk(1000)
    values[[650, 651, 999]] = np.nan
    findings = compare(tmp_path, values, replicates=4, test_rows=400)
    rows = sheet(tmp_path, "predictions", "label == 'previous_value'")
    assert rows.row.tolist() == list(range(601, 1001)) == (rows.time - 1899).tolist()
    np.testing.assert_allclose(rows.observed, values[600:])
    np.testing.assert_allclose(rows.predicted[:51], values[599:650])
    assert ((rows.lower < rows.predicted) & (rows.predicted < rows.upper)).all()
    scores = sheet(tmp_path, "scores", "label == 'previous_value'")
    assert scores.rows.tolist() == [98, 100, 100, 99]
    by_origin = ((rows.observed - rows.predicted) ** 2).groupby(rows.replicate).mean()
    np.testing.assert_allclose(scores.mse, by_origin)

    ranking = sheet(tmp_path, "ranking")
    assert ranking.verdict.tolist() == ["best", "worse"]
    assert ranking[["floor_mse", "excess"]].isna().all(axis=None)
    assert 0 < ranking.gap_low[1] < ranking.mse[1] / ranking.mse[0] - 1 < ranking.gap_high[1]
    assert "The verdicts cover this series only." in printed(findings)
    (winner,) = choose_winners(findings)
    assert (winner.contender.label, winner.task, winner.verdict) == (
        "=s",
        Task("predict", 1),
        "best",
    )


def test_too_few_rows_name_no_winner(tmp_path):
    methods = [{"method": "previous_value"}, {"method": "smoother", "bias": 20}]
    findings = compare(tmp_path, walk(60), methods=methods, test_rows=8)
    assert sheet(tmp_path, "ranking").verdict.tolist() == ["tied", "tied"]
    assert "no clear winner" in printed(findings)
    assert "8 scored rows are too few" in printed(findings)


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [({"method": "autoregression"}, "tied"), ({"method": "smoother", "gain": 0.31}, "best")],
)
def test_a_winner_must_beat_every_method_of_the_other_kind(tmp_path, rival, verdict):
    compare(tmp_path, walk(1000), methods=[*METHODS, rival])
    assert sheet(tmp_path, "ranking").verdict.tolist() == [verdict, "tied", "worse"]


@pytest.mark.parametrize("won", range(0, 40, 3))
def test_beating_the_majority_class_takes_a_sign_test(won):
    counts = np.array([[won, 50 - won, 0], [10, 90, 0], [0, 0, 0]])
    chance = stats.binomtest(won, won + 10).pvalue
    expected = "no" if won <= 10 else "yes" if chance < 0.05 else "unclear"
    assert direction.beats_majority(counts, horizon=1) == expected
    assert direction.beats_majority(4 * counts, horizon=4) == expected


def test_directions_are_scored_against_the_majority_class(tmp_path):
    findings = compare(tmp_path, np.tile([0, 0, 5, 10, 15], 40), test_rows=50, direction_band=1)
    (result,) = findings.scenarios
    naive = next(one for one in result.headline.methods if one.is_previous_value)
    assert naive.confusion.tolist() == [[0, 10, 0], [0, 10, 0], [0, 30, 0]]
    (row,) = sheet(tmp_path, "ranking", "label == 'previous_value'").iloc
    assert (row.direction_accuracy, row.direction_majority) == (0.2, 0.6)
    said = series.about_direction(result, result.headline)
    assert "at most 1.000" in said and "No method" in said and "“rise”" in said


@pytest.mark.parametrize(
    ("horizon", "expected"),
    [(1, [[0, 0, 0], [0, 1, 0], [1, 0, 0]]), (2, [[0, 1, 0], [0, 0, 0], [0, 0, 1]])],
)
def test_a_move_needs_both_ends_and_may_reach_the_band(horizon, expected):
    observed = np.array([[20.2], [20.3], [21.0], [np.nan], [20.0]])
    predicted = np.array([[0], [20.1], [20.1 if horizon == 1 else 22], [9], [21.0]])
    rows = Series(observed, np.empty((5, 0)))
    split = Split(rows, rows, None, None, first_scored=0)
    assert direction.confusion(split, predicted, horizon, np.array([0.1])).tolist() == expected


def test_with_true_states_the_headline_is_estimating_them(tmp_path):
    demand = walk(200)
    scenario = {"column": "demand", "states": "price"}
    scenario["data"] = data_file(tmp_path, demand=demand, price=2 * demand + 0.5)
    methods = [{"method": "doubler"}, *METHODS]
    findings = findings_of(
        tmp_path, scenarios=[scenario], methods=methods, tasks=["predict", "filter"]
    )
    (winner,) = choose_winners(findings)
    assert (winner.contender.label, winner.task, winner.target) == (
        "doubler",
        Task("filter"),
        "state",
    )
    rows = sheet(tmp_path, "predictions", "label == 'doubler'")
    assert set(rows.column) == {"price"}
    np.testing.assert_allclose(rows.observed - rows.predicted, 0.5)
    assert "the last 60 were tested on. The winner is “doubler”" in printed(findings)
