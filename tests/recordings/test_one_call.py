"""From recordings to a live winner, by `compare` and by a study."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from carts import COLUMNS, GIVEN, PLUGIN, Cart, ranking, runs, study
from signalbench.api import comparison
from signalbench.cli import main
from signalbench.evaluation.findings import find
from signalbench.execution.locks import lock_store
from signalbench.execution.store import Store
from signalbench.report.recording_tables import with_column_names
from studies import computed


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Walk(sb.Model):
    """Each reading has its own variance, as an input."""

    state_names = ("level",)
    input_count = 1

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(x, 0.5 * step.dt)

    def observation(self, x, step):
        return sb.Normal(x, step.inputs[0])


def test_sensors_as_they_come_give_the_same_estimates_stored_and_live():
    random, frames = np.random.default_rng(0), {}
    for name in ("x", "y", "z"):
        gaps = random.choice([0, 0.25, 3], 80)
        level, variance = random.normal(0, (0.5 * gaps) ** 0.5).cumsum(), random.uniform(1, 2, 80)
        times = pd.Timestamp("2024-05-01 12:00") + pd.to_timedelta(gaps.cumsum(), "s")
        frame = pd.DataFrame({"time": times, "level": level, "variance": variance})
        frame["reading"] = random.normal(level, 3 * variance**0.5)
        frame.loc[5::7, ["reading", "variance"]] = np.nan
        frames[name] = frame
    options = {"known_inputs": "variance", "states": "level", "test_recordings": ["z"]}
    results = sb.compare(frames, "reading", model=Walk(), methods=["given"], **options)
    scored, run = results.predictions, frames["z"]
    assert set(scored.recording) == {"z"} and scored.row.tolist() == list(range(1, 81))

    seconds = (run.time - run.time[0]).dt.total_seconds().values
    exact = sb.kalman_filter(
        Walk(), run.reading.values, inputs=run["variance"].values, times=seconds
    )
    np.testing.assert_allclose(scored.predicted, exact.filtered().mean[:, 0], rtol=1e-6)
    assert (scored.upper - scored.predicted > 3 * exact.filtered().variance[:, 0] ** 0.5).all()

    for saved in results.folder.glob("model_*.json"):
        saved.unlink()  # the winner holds the model
    reopened = sb.StudyResults(results.folder)
    applied = reopened.apply(pd.concat(frames, names=["recording"]).reset_index(0))
    wanted = scored[["predicted", "upper"]].values
    np.testing.assert_allclose(applied[applied.recording == "z"][["predicted", "upper"]], wanted)
    live = reopened.live()
    beliefs = [live.update(r.reading, [r.variance], r.time) for r in run.itertuples()]
    np.testing.assert_allclose(
        [(b.mean[0], b.upper[0]) for b in beliefs][3:], wanted[3:], rtol=1e-5
    )


def test_the_command_takes_files_and_a_model_and_fills_lost_rows(capsys):
    frame = runs([400] * 3, noise=16).drop([70, 71])
    for name, run in frame.groupby("run"):
        run.drop(columns="run").to_csv(f"{name}.csv", index=False)
    words = (
        "compare a.csv b.csv c.csv --column reading --known-inputs push --states place --out out"
    )
    assert main([*words.split(), "--model", f"{PLUGIN}:Cart", "--methods", "given,tuned"]) == 0
    printed = capsys.readouterr().out
    assert "2 missing rows" in printed and "refitting tuned" in printed
    predictions = sb.StudyResults("out").predictions
    assert predictions.groupby(["label", "recording"]).size().tolist() == [400] * 6
    assert "RMSE of place" in Path("out/report.html").read_text()


def test_recordings_without_truth_are_predicted_each_from_its_own_rows():
    frame = runs([40] * 3).assign(run=np.repeat([7, 8, 9], 40))
    results = sb.compare(frame, "reading", recording="run", methods=["previous_value"])
    both = results.predictions.assign(last=frame.groupby("run").reading.shift())
    assert both.recording.tolist() == frame.run.tolist()
    np.testing.assert_allclose(both.predicted[both.row > 1], both["last"].dropna())
    assert not np.isin(both.predicted[both.row == 1], frame.reading).any()


def test_an_ensemble_that_is_behind_on_every_recording_does_not_win():
    frame = runs([100] * 3)
    methods = ["given", "previous_value", "autoregression", "ensemble"]
    options = {"known_inputs": "push", "recording": "run"}
    assert sb.compare(frame, "reading", model=Cart(), methods=methods, **options).winner == "given"


def test_a_model_of_fixed_steps_overlooks_jitter(capsys):
    frame = runs([50] * 2)
    frame["t"] = frame.t + np.random.default_rng(0).uniform(-0.4, 0.4, 100)
    results = sb.compare(frame, model=Cart(), methods=["given"], **COLUMNS)
    assert len(results.predictions) == 100 and "counts as one step" in capsys.readouterr().out


def test_a_study_takes_a_model_that_is_in_no_file():
    cart = type("Wagon", (Cart,), {"__module__": "notebook"})(noise=2)
    runs().to_csv("runs.csv", index=False)
    methods = [{"method": "kalman", "assume": {"model": cart}, "start": "model"}]
    scenarios = [{"data": "runs.csv", **COLUMNS}]
    results = sb.run_study(
        {"name": "s", "scenarios": scenarios, "methods": methods, "tasks": ["filter"]}
    )
    belief = results.live().update(3.0, [0.0])
    np.testing.assert_allclose(
        belief.mean, sb.kalman_filter(cart, [3.0], inputs=[0.0]).filtered().mean[0]
    )


@pytest.mark.parametrize("held", [".store", ".workflow"])
def test_a_comparison_that_is_refused_the_folder_writes_nothing(monkeypatch, held):
    monkeypatch.setattr(comparison, "_run", lambda *_: None)
    monkeypatch.setattr("signalbench.execution.locks.PATIENCE_SECONDS", 0)

    def compare(seed):
        scenario = comparison.scenario_of("reading", None, {"recording": "run"})
        comparison.run_comparison(runs(seed=seed), scenario, ["mean"], 1, Path("out"), 1, True)

    compare(0)
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    with lock_store(Store(Path("out", held))), pytest.raises(sb.InputError, match="another run"):
        compare(1)
    assert len(before) == 2
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before


def test_a_flag_is_about_the_scored_rows_alone(tmp_path):
    stiff = GIVEN | {"assume": {"model": "cart", "shaking": 1e-4}}
    swing = 300 * np.sin(np.linspace(0, np.pi, 61)) ** 2
    for first, status in ((0, "ok"), (320, "unreliable")):
        frame = runs([400], shaking=1e-4)
        frame.loc[first : first + 60, "reading"] += swing
        assert ranking(tmp_path / status, frame, [stiff]).methods[0].status == status


def test_formulas_are_shown_with_the_names_of_the_columns(tmp_path):
    result = find(computed(tmp_path, **study(tmp_path, runs()))).scenarios[0].last_cells[0]
    assert with_column_names(result, "y = x1 + u*exp(x0)") == "reading = place + push*exp(speed)"
