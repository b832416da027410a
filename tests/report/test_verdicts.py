"""Verdicts and winners in whole studies: seeds, units, leagues, other metrics and sequences."""

import numpy as np
import pytest
from scipy import stats

from report.reports import data_file, findings_of, said, sheet, walk
from signalbench.core.tasks import Task
from signalbench.core.validation import build
from signalbench.evaluation.findings import find
from signalbench.evaluation.winner import choose_winners
from signalbench.report.page import shared
from signalbench.report.prose import rankings
from signalbench.study.file import Study
from signalbench.study.plan import make_plan
from studies import computed

OBSERVED = "target == 'observation'"
TRACKER = {
    "name": "track",
    "model": "linear_gaussian",
    "transition_matrix": [[1, 1], [0, 1]],
    "observation_matrix": [[1, 0]],
    "process_covariance": [[0.1, 0.15], [0.15, 0.3]],
    "noise_covariance": [[4]],
    "initial_mean": [0, 0],
    "initial_covariance": [[1, 0], [0, 1]],
}


def on_file(folder, columns, methods, scenario=(), **study):
    entry = {"data": data_file(folder, **columns), "column": list(columns), **dict(scenario)}
    return findings_of(folder, scenarios=[entry], methods=methods, **study)


@pytest.mark.parametrize(("network_fits", "spread"), [(3, 1.0), (1, 0.25)])
def test_one_fits_luck_earns_no_verdict(tmp_path, network_fits, spread):
    twins = [{"method": "lucky", "label": name, "note": name, "spread": spread} for name in "ab"]
    scenarios = [{"model": "noisy_ar1", "grid": {"phi": [1 - n / 100 for n in range(12)]}}]
    study = {"scenarios": scenarios, "steps": 2000, "network_fits": network_fits}
    findings = findings_of(tmp_path, methods=twins, **study)
    assert {len(cells) for cells in findings.results.plan.reseeded.values()} <= {network_fits - 1}
    rows = sheet(tmp_path, "ranking", f"{OBSERVED} and rank == 2")
    assert (rows.gap > 0.05).sum() >= 6
    assert (rows.verdict == "worse").sum() <= 1


def test_further_fits_of_a_real_network_differ(tmp_path):
    values = [0.3]
    for _ in range(120):
        values.append(4 * values[-1] * (1 - values[-1]))
    (ranking,) = on_file(tmp_path, {"y": values}, [{"method": "tlfn"}]).headlines
    assert len(set(ranking.ranked[0].errors().luck.fits)) == 3


def test_replicates_need_no_further_fits(tmp_path):
    findings = findings_of(tmp_path, methods=[{"method": "lucky"}], replicates=2)
    assert not findings.results.plan.reseeded


@pytest.mark.parametrize("test_rows", [8, 24, 300])
def test_a_method_is_worse_just_when_its_interval_is_above_zero(tmp_path, test_rows):
    values = walk(600)
    values[-5] += 500  # one row holds most of every method's error
    methods = [{"method": "plain", "grid": {"bias": [0, 1, 30, 3000]}}, {"method": "smoother"}]
    on_file(tmp_path, {"y": values}, methods, {"test_rows": test_rows})
    rows = sheet(tmp_path, "ranking")
    assert (rows.verdict == "worse").tolist() == (rows.gap_low > 0).tolist()
    assert (rows.verdict.iloc[-1] == "worse") == (test_rows > 8)


@pytest.mark.parametrize("rank_by", ["mse", "mae", "crps"])
def test_units_do_not_choose_the_winner(tmp_path, rank_by):
    methods = [
        {"method": "columnwise", "label": "a", "shares": [0, 3]},
        {"method": "columnwise", "label": "b", "shares": [1, 0]},
    ]
    tables = []
    for unit in (1, 1000):
        on_file(tmp_path, {"x": unit * walk(500), "y": walk(500, 1)}, methods, rank_by=rank_by)
        tables.append(sheet(tmp_path, "ranking"))
        assert tables[-1].label.tolist() == ["b", "a"]
        assert tables[-1].verdict.tolist() == ["best", "worse"]
    columns = ["score", "gap", "gap_low", "gap_high", "mase"]
    np.testing.assert_allclose(tables[0][columns], tables[1][columns])
    assert tables[1].mse[0] > tables[1].mse[1] and tables[1].ranked_by[0] == f"scaled {rank_by}"
    parts = sheet(tmp_path, "components", "label == 'a'")
    assert parts.component.tolist() == ["x", "y"]
    assert parts.mse.mean() == pytest.approx(tables[1].mse[1])


def test_a_wild_training_value_does_not_silence_its_column(tmp_path):
    methods = [
        {"method": "previous_value"},
        {"method": "smoother", "gain": 1, "bias": 0.2},
    ]
    scores = []
    for wild in (0, 1e6):
        x = walk(500)
        x[40] += wild
        on_file(tmp_path, {"x": x, "y": walk(500, 1)}, methods)
        scores.append(sheet(tmp_path, "ranking").score)
    np.testing.assert_allclose(*scores, rtol=0.02)


@pytest.mark.parametrize(
    ("rank_by", "first"), [("mse", "smoother"), ("rmse", "smoother"), ("mae", "previous_value")]
)
def test_a_study_ranks_by_the_metric_that_it_names(tmp_path, rank_by, first):
    spikes = np.where(np.arange(900) % 10 == 0, 10.0, 0)  # repeating one doubles its error
    methods = [{"method": "previous_value"}, {"method": "smoother", "gain": 0.1, "bias": 1}]
    on_file(tmp_path, {"y": spikes}, methods, rank_by=rank_by)
    rows = sheet(tmp_path, "ranking")
    assert (rows.label[0], rows.verdict[1]) == (first, "worse")
    assert rows.score.tolist() == pytest.approx(rows[rank_by].tolist())
    assert rows.gap[1] == pytest.approx(rows[rank_by][1] / rows[rank_by][0] - 1)


@pytest.mark.parametrize("season", [1, 12])
def test_errors_match_the_predictions(tmp_path, season):
    values = walk(120)
    months = np.datetime64("2000-01") + np.arange(120)
    data = data_file(tmp_path, y=values, **({"month": months.astype(str)} if season > 1 else {}))
    scenario = {"data": data, "column": "y", "test_rows": 20}
    findings_of(tmp_path, scenarios=[scenario], methods=[{"method": "smoother"}])
    (row,), rows = sheet(tmp_path, "scores").iloc, sheet(tmp_path, "predictions")
    error = rows.observed - rows.predicted
    naive = np.abs(values[season:100] - values[: 100 - season]).mean()
    draws = stats.norm(0, np.sqrt(2)).ppf((np.arange(999) + 0.5) / 999)
    crps = (
        np.abs(draws - error.to_numpy()[:, None]).mean() - np.abs(draws - draws[:, None]).mean() / 2
    )
    found = row[["rmse", "mae", "mase", "nees", "crps"]].tolist()
    mse, mae = np.mean(error**2), error.abs().mean()
    assert found == pytest.approx([mse**0.5, mae, mae / naive, mse / 2, crps], rel=1e-3)
    assert row.family == "network"


def test_a_method_given_true_states_has_a_league_of_its_own(tmp_path):
    methods = [{"method": "tutored"}, {"method": "previous_value"}, {"method": "kalman"}]
    findings = findings_of(tmp_path, methods=methods, steps=2000, replicates=3)
    rows = sheet(tmp_path, "ranking", "target == 'state'")
    assert rows.league.tolist() == ["knows_parameters", "learns_from_states", "learns"]
    assert rows.knows.tolist() == ["parameters", "states", "observations"]
    assert set(rows.verdict) == {"best"}
    assert "tutored is the only one of the methods given true states" in said(findings)


@pytest.mark.parametrize("entered", [[], [{"method": "mean"}]])
def test_a_task_that_a_constant_does_as_well_is_said_to_separate_nothing(tmp_path, entered):
    scenarios = [
        {"name": name, "model": "noisy_ar1", "phi": phi}
        for name, phi in (("weak", 0.1), ("strong", 0.9))
    ]
    methods = [{"method": "kalman"}, *entered]
    study = {"scenarios": scenarios, "methods": methods, "tasks": ["predict", "filter"]}
    words = said(findings_of(tmp_path, steps=5000, **study))
    assert "Predicting the state 1 step ahead separates nothing in weak: a constant" in words
    assert "nothing in strong" not in words and "Filtering the state separates" not in words


@pytest.mark.parametrize(("bias", "winner"), [(0.1, "blend"), (9, "plain")])
def test_the_ensemble_wins_unless_it_is_shown_to_be_worse(tmp_path, bias, winner):
    values = walk(300)
    trend = np.sign(np.mean(np.diff(values[209:])))  # a bias against it can only do harm
    methods = [{"method": "plain"}, {"method": "blend", "bias": -trend * bias}]
    (choice,) = choose_winners(on_file(tmp_path, {"y": values}, methods))
    assert sheet(tmp_path, "ranking").label[0] == "plain" and choice.contender.label == winner


def test_tracks_are_scored_on_the_chosen_states_with_intervals_across_sequences(tmp_path):
    scenario = TRACKER | {"test_sequences": 30, "test_steps": 50, "scored_states": [1]}
    wrong = {"method": "kalman", "label": "wrong", "assume": {"noise_covariance": [[40]]}}
    methods = [{"method": "kalman"}, wrong]
    results = findings_of(tmp_path, scenarios=[scenario], methods=methods, tasks=["filter"]).results
    squares = {}
    for cell in results.plan.cells:
        error = results.outcome(cell).estimates[Task("filter")].state.mean
        error = error - results.split(cell.replicate).test_states
        squares[cell.contender.label] = error.reshape(30, 50, 2)[:, 10:] ** 2  # after the warm-up
    right, row = sheet(tmp_path, "ranking").iloc
    assert row.mse == pytest.approx(squares["wrong"][..., 1].mean())
    parts = sheet(tmp_path, "components", "label == 'wrong'")
    assert parts.mse.tolist() == pytest.approx(squares["wrong"].mean(axis=(0, 1)))
    assert parts.scored.tolist() == ["no", "yes"]
    assert right.nees == pytest.approx(1, abs=0.15)

    ours, floors = (squares[label][..., 1].mean(axis=1) for label in ("wrong", "kalman"))
    residuals = (ours - (1 + row.excess) * floors) / floors.mean()
    width = np.ptp(stats.ttest_1samp(residuals, 0).confidence_interval())
    assert row.excess_high - row.excess_low == pytest.approx(width, rel=0.05)


def test_an_angles_error_is_taken_the_short_way_round(tmp_path):
    study = {"scenarios": [{"model": "bearing"}], "methods": [{"method": "smoother", "gain": 1}]}
    results = findings_of(tmp_path, **study).results
    angles = results.split(results.plan.replicates[0]).test.observations[23:, 0]
    assert np.ptp(angles) > 6
    (row,) = sheet(tmp_path, "scores", OBSERVED).iloc
    assert row.mse == pytest.approx(np.mean(np.diff(np.unwrap(angles)) ** 2))
    assert row.coverage == 1 and row.floor_mse < row.mse


def test_a_hybrid_is_a_side_of_its_own_and_a_torch_plugin_is_not_classical(tmp_path):
    (tmp_path / "own.py").write_text(
        "import signalbench as sb\n"
        "class Own(sb.Method):\n"
        "    def estimate(self, fitted, series, task):\n"
        "        return sb.Estimate(observation=sb.Belief(0 * series.observations))\n"
        "    def unused(self):\n"
        "        import torch\n"
        "class Mixed(Own):\n"
        "    family = 'hybrid'\n"
    )
    methods = [{"method": name} for name in ("own", "mixed", "previous_value")]
    found = find(computed(tmp_path, plugins=["own.py"], methods=methods))
    ranking = next(one for one in found.scenarios[0].rankings if len(one.ranked) == 3)
    sides = {one.label: one.side for one in ranking.ranked}
    assert sides == {"own": "network", "mixed": "hybrid", "previous_value": "classical"}
    said = " ".join(rankings.about_contests(ranking))
    assert "the best hybrid, mixed" in said and "the best network, own" in said


@pytest.mark.parametrize(("phi", "serious"), [(0.9, False), (0.1, True)])
def test_a_side_is_not_beaten_while_it_does_as_well_without_the_states(tmp_path, phi, serious):
    flawed = {"assume": {"phi": 0.3}}
    methods = [
        {"method": "learned_filter", **flawed},
        {"method": "kalman", "label": "tuned", "fit_to": "states", **flawed},
        {"method": "kalman", "label": "untuned", "assume": {"phi": phi}},
    ]
    study = {"scenarios": [{"model": "noisy_ar1", "phi": 0.9}], "steps": 2000, "methods": methods}
    sentence = rankings.about_contests(find(computed(tmp_path, **study)).headlines[0])[0]
    assert "classical method, tuned" in sentence and "the difference is real" in sentence
    assert ("no serious entry" not in sentence) == serious


def test_a_network_with_settings_by_scenario_has_one_preparation(tmp_path):
    scenarios = [{"name": name, "model": "noisy_ar1"} for name in "ab"]
    settings = {"a": {"assume": {"phi": 0.5}}, "b": {"assume": {"phi": 0.7}}}
    methods = [{"method": "lstm", "learns_from": "simulator", "scenarios": settings}]
    cells = make_plan(build(Study, {"name": "s", "scenarios": scenarios, "methods": methods})).cells
    added = [one for one in cells if one.contender.method_name == "preparation"]
    assert {one.contender.label for one in added} == {"preparation_from_simulator_assumed"}
    assert {one.scenario.name: one.pairing.model.phi for one in added} == {"a": 0.5, "b": 0.7}


def test_a_method_with_no_model_is_told_which_states_are_angles(tmp_path):
    (tmp_path / "own.py").write_text(
        "import signalbench as sb\n"
        "class Compass(sb.NoisyAR1):\n"
        "    def transition(self, x, step):\n"
        "        return sb.WrappedNormal(x, 0.1)\n"
        "class Told(sb.Method):\n"
        "    @property\n"
        "    def needs(self):\n"
        "        return sb.Needs(states=True)\n"
        "    def learn(self, training):\n"
        "        raise sb.InputError(f'a turn is {training.periods[0]:.2f}')\n"
        "    def estimate(self, fitted, series, task): ...\n"
    )
    keys = {"scenarios": [{"model": "compass"}], "methods": [{"method": "told"}]}
    (told,) = find(computed(tmp_path, plugins=["own.py"], **keys)).headlines[0].methods
    assert told.reason.endswith("a turn is 6.28")


@pytest.mark.parametrize(("rivals", "alerts"), [([], 1), ([{"method": "kalman"}], 0)])
def test_an_unreliable_method_opens_the_page_as_a_warning_only_if_it_leads(
    tmp_path, rivals, alerts
):
    findings = findings_of(tmp_path, methods=[{"method": "sis", "particles": 50}, *rivals])
    assert [one.label for one in findings.flagged] == ["sis"]
    assert len(shared.alert(findings)) == alerts


@pytest.mark.parametrize(("signal", "alerts"), [("ricker", 0), ("noisy_ar1", 1)])
def test_a_gaussian_filter_that_diverges_is_a_warning_only_on_a_linear_signal(
    tmp_path, signal, alerts
):
    exploding = {"model": "noisy_ar1", "phi": 1e200}
    methods = [{"method": "extended_kalman", "assume": exploding}, {"method": "mean"}]
    findings = findings_of(tmp_path, scenarios=[{"model": signal}], methods=methods)
    assert [one.status for one in findings.flagged] == ["failed"]
    assert len(shared.alert(findings)) == alerts


def test_a_network_gets_no_credit_for_its_preparation(tmp_path):
    rng = np.random.default_rng(0)
    y = 100 * 1.03 ** np.arange(300) * rng.lognormal(0, 0.01, 300)
    scenarios = [{"data": data_file(tmp_path, y=y), "column": "y"}]
    methods = [{"method": "previous_value"}, {"method": "tlfn", "rounds": 1}]
    (ranking,) = findings_of(tmp_path, scenarios=scenarios, methods=methods).headlines
    assert {one.label: one.verdict for one in ranking.ranked}["tlfn"] != "best"
    assert "that of its preparation alone" in " ".join(rankings.about(ranking))
