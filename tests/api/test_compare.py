import io
import json

import numpy as np
import pandas as pd
import pytest

from fitting import NILE
from signalbench.api.lineup import lineup
from signalbench.data.dataset import load_dataset
from signalbench.data.settings import DataSettings
from signalbench.execution.compute import compute
from signalbench.execution.store import Store
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from studies import signalbench

STUDY = "results/nile_flow/study.yaml"


def walk(rows, seed=0):
    steps, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return steps.cumsum() + noise


@pytest.fixture
def plan(command, tmp_path, unrun):
    """The plan of the study that `compare` writes."""

    def plan(path, *options):
        command("compare", path, "--column", "y", "--out", "out", *options)
        return make_plan(read_study(tmp_path / "out/study.yaml"))

    return plan


def estimates(plan, folder):
    outcomes = [compute(cell, cell.replicate.read, Store(folder)) for cell in plan.cells]
    return {
        cell.contender.label: next(iter(outcome.estimates.values()))
        for cell, outcome in zip(plan.cells, outcomes, strict=True)
    }


def with_future_changed(values, row):
    """A gap that ends at `row`, counted from 1, with and without 1000 added after it."""
    values[row - 3 : row] = np.nan
    return values, values + 1000 * (np.arange(len(values)) >= row)


def test_inspect_shows_what_was_read(command, save):
    path = save(day=["2024-01-03", "2024-01-02", "2024-01-01"], y=[3.5, None, 1])
    found = json.loads(command("inspect", path, "--column", "Y", "--json").out)
    assert (found["rows"], found["missing"], found["values"]) == (3, 1, [1, None, 3.5])
    shown = command("inspect", path, "--column", "y").out
    assert "newest first" in shown and "2  2024-01-02  missing" in shown


def test_the_default_line_up(plan, save):
    labels = [one.label for one in plan(save(y=walk(50))).contenders]
    assert {
        "mean",
        "previous_value",
        "autoregression",
        "structural",
        "tlfn",
        "lstm",
        "ensemble",
    } <= set(labels)


def test_no_held_out_row_is_trained_on(plan, save):
    (replicate,) = plan(save(y=walk(1000)), "--test-rows", 401).replicates
    assert (replicate.steps, replicate.read.first_scored) == ((599, 1000), 599)


def test_its_own_study_is_replaced_but_an_edited_one_never(command, tmp_path, unrun):
    command("compare", NILE, "--column", "flow")
    command("compare", NILE, "--column", "flow", "--methods", "hmm")
    edited = (tmp_path / STUDY).read_text() + "seed: 2\n"
    assert "hmm" in edited
    for content in (edited, "name: mine\n"):
        (tmp_path / STUDY).write_text(content)
        refusal = command("compare", NILE, "--column", "flow", status=2).err
        assert f"signalbench run {STUDY}" in refusal
        assert (tmp_path / STUDY).read_text() == content


@pytest.mark.parametrize("earlier_run", [False, True])
def test_results_never_replace_the_data(command, save, tmp_path, earlier_run):
    path = save("scores.csv", y=walk(50))
    if earlier_run:
        (tmp_path / ".workflow").mkdir()
    assert "scores.csv" in command("compare", path, "--column", "y", "--out", ".", status=2).err
    assert not (tmp_path / "study.yaml").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "lsmt"], "did you mean 'lstm'?"),
        (["--test-rows", "0"], "test_rows: should be greater than or equal to 1"),
        (["--horizon", "0"], "should be greater than or equal to 1"),
        (["--inputs", "flow"], "'flow' is named twice"),
        (["--from", "year", "--methods", "structural"], "cannot estimate one series from others"),
        (["--timezone", "Mars"], "unknown time zone"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(command, tmp_path, options, message):
    assert message in command("compare", NILE, "--column", "flow", *options, status=2).err
    assert not list(tmp_path.iterdir())


def test_awkward_names_survive_the_study_file(command, save, tmp_path, unrun):
    names = ["2024", "no", "a, {b}: #c"]
    path = save("{my} file: 1.csv", **{name: walk(50, i) for i, name in enumerate(names)})
    command("compare", path, "--column", "2024", "--inputs", 'no,"a, {b}: #c"')
    (study,) = tmp_path.glob("results/*/study.yaml")
    assert list(make_plan(read_study(study)).scenarios[0].data.names) == names


def test_uneven_times_and_clock_changes_are_named(save, tmp_path):
    for times, message in (
        ([0, 1, 11], "lines 3 and 4, column 'time': there is a gap of 10 steps"),
        (
            [f"2024-10-27 0{hour}:00" for hour in (0, 1, 1)],
            "lines 3 and 4, column 'time': the time",
        ),
    ):
        words = ("compare", save(time=times, y=[1, 2, 3]), "--column", "y", "--time", "time")
        assert message in signalbench(*words, cwd=tmp_path, status=2).stderr


def test_the_whole_command_on_working_days_never_sees_the_future(save, tmp_path):
    days, tables = pd.bdate_range("2024-01-01", periods=80), []
    for values in with_future_changed(walk(80), 70):
        path = save(date=days, y=values)
        options = ["--time", "date", "--test-rows", 20, "--out", "out", "--cores", 1]
        options += ["--methods", "previous_value,autoregression,structural"]
        signalbench("compare", path, "--column", "y", *options, cwd=tmp_path)
        table = pd.read_csv(tmp_path / "out/predictions.csv")
        tables.append(table.pivot(index="row", columns="label", values="predicted"))
    before, after = tables
    assert (before.index.min(), before.index.max(), before.shape[1]) == (61, 80, 3)
    pd.testing.assert_frame_equal(after.loc[:71], before.loc[:71], check_exact=True)
    assert (after.loc[73] != before.loc[73]).all()

    applied = pd.read_csv(io.StringIO(signalbench("apply", "out", path, cwd=tmp_path).stdout))
    assert (applied.row.iloc[-1], applied.time.iloc[-1]) == (81, "2024-04-22")
    assert applied.lower.iloc[-1] < applied.predicted.iloc[-1] < applied.upper.iloc[-1]


def test_networks_and_assumed_models_never_see_the_future(plan, save, tmp_path):
    options = ("--test-rows", 20, "--methods", "tlfn,lstm,hmm,kalman,sis,pmmh")
    plans = [plan(save(y=values), *options) for values in with_future_changed(walk(80), 70)]
    assert plans[0].study.methods == plans[1].study.methods
    before, after = (estimates(one, tmp_path) for one in plans)
    assert len(before) == 7  # with the networks' preparation
    for label in before:
        means = [one[label].observation.mean[:71] for one in (before, after)]
        np.testing.assert_array_equal(*means, err_msg=label)


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e5, 1e9)])
def test_pmmh_is_scaled_to_the_data(plan, save, tmp_path, scale, offset):
    values = offset + scale * walk(200)
    found = estimates(plan(save(y=values), "--methods", "structural,pmmh"), tmp_path)
    errors = {
        k: np.mean((e.observation.mean[140:, 0] - values[140:]) ** 2) for k, e in found.items()
    }
    assert not found["pmmh"].unreliable
    assert errors["pmmh"] == pytest.approx(errors["structural"], rel=0.05)


def test_inputs_reach_every_method_that_can_use_them(plan, save, tmp_path):
    cause, noise = np.random.default_rng(1).normal(size=(2, 400))
    values = 3 * np.roll(cause, 1) + noise
    options = ("--inputs", "u", "--methods", "autoregression,structural,hmm,tlfn,lstm")
    for label, estimate in estimates(plan(save(y=values, u=cause), *options), tmp_path).items():
        error = np.mean((estimate.observation.mean[280:, 0] - values[280:]) ** 2)
        assert error < 0.25 * values.var(), label  # a tenth is noise


def test_one_series_is_estimated_from_another_alone(plan, save, tmp_path):
    demand, noise = np.random.default_rng(2).normal(size=(2, 400))
    price = 50 + 3 * demand + noise
    planned = plan(save(y=price, demand=demand), "--from", "demand")
    np.testing.assert_allclose(planned.replicates[0].read.test.observations[:, 0], demand)
    found = estimates(planned, tmp_path)
    assert list(found) == ["autoregression", "tlfn", "lstm", "preparation_from_states"]
    for label, estimate in list(found.items())[:3]:
        assert np.mean((estimate.state.mean[280:, 0] - price[280:]) ** 2) < 0.25 * price.var(), (
            label
        )


def test_a_learned_filter_or_a_named_model_estimates_one_series_from_another(plan, save, tmp_path):
    path = save(y=walk(50), u=walk(50, 1))
    (cell,) = plan(path, "--from", "u", "--methods", "learned_filter").cells
    assert cell.contender.method.knows == "states"
    kalman = {"method": "kalman", "assume": {"model": "noisy_ar1"}}
    dataset = load_dataset(DataSettings(data=path, column="u", states="y"))
    assert lineup([kalman], dataset, 1) == [kalman]
