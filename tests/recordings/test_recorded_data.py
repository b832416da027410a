"""Reading recordings, splitting them, and matching their truth to a model."""

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from carts import COLUMNS, Cart, by_label, ranking, runs, study
from signalbench.data.dataset import load_dataset
from signalbench.data.settings import DataSettings
from signalbench.data.sources import source_of
from signalbench.evaluation.recordings import Tally
from signalbench.report.figures.recordings import position
from studies import planned


def load(frame, **keys):
    settings = DataSettings(data="runs", **COLUMNS | keys)
    return load_dataset(settings, source_of(frame)).scenarios[0]


@pytest.mark.parametrize("count", [2, 5, 12])
def test_each_recording_is_held_out_once_and_never_trained_on_then(count):
    data = load(runs([20] * count))
    splits = data.splits(3, 1)
    assert len(splits) == min(count, 5)
    assert [name for split in splits for name in split.held_out] == list(data.recordings)
    for split in splits:
        assert sorted(split.trained_on + split.held_out) == list(data.recordings)
        assert not np.isin(split.test.observations, split.training.observations).any()


def test_a_recording_without_truth_is_only_trained_on():
    frame = runs([20] * 3)
    frame.loc[frame.run == "b", "place"] = np.nan
    assert load(frame).folds == [("a",), ("c",)]


def test_no_input_is_held_or_delayed_into_the_next_recording():
    frame = runs([20] * 3).assign(push=np.repeat([1.0, 2.0, 3.0], 20))
    frame.loc[[20, 21, 40], "push"] = np.nan
    data = load(frame, inputs=["push"], known_inputs=[], test_recordings=["c"])
    split = data.splits(1, 3)[0].at(3)
    assert split.training.inputs.ravel().tolist() == [1] * 20 + [2] * 20
    assert split.test.inputs.ravel().tolist() == [3] * 20


@pytest.mark.parametrize(
    "data", ["logs [1]/run*.csv", [f"logs [1]/run{k}.csv" for k in (1, 2, 10)]]
)
def test_files_are_recordings_in_their_natural_order(tmp_path, data):
    frame = runs([20, 30, 40])
    (tmp_path / "logs [1]").mkdir()
    for number, (_, run) in zip((1, 2, 10), frame.groupby("run"), strict=True):
        run.drop(columns="run").to_csv(tmp_path / f"logs [1]/run{number}.csv", index=False)
    plan = planned(tmp_path, **study(tmp_path, frame, data=data, recording=None))
    found = plan.scenarios[0].data.recordings
    assert {name: len(one) for name, one in found.items()} == {"run1": 20, "run2": 30, "run10": 40}
    assert len(plan.study.data_files) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test_recordings": ["z"]}, "unknown recording 'z'"),
        ({"test_recordings": list("abcd")}, "none is left to train on"),
        ({"test_rows": 10}, "test_rows splits one recording"),
        ({"recording": None}, "--recording"),
        ({"data": ["runs.csv", "./runs.csv"]}, "named twice"),
        ({"data": "none*.csv"}, "no file matches"),
        ({"states": ["push"], "known_inputs": ["place"]}, "unknown state of Cart 'push'"),
        ({"known_inputs": []}, "Cart takes 1 inputs"),
        ({"column": ["reading", "speed"]}, "Cart observes 1"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, keys, message):
    with pytest.raises(sb.InputError, match=message):
        planned(tmp_path, **study(tmp_path, runs([20] * 4), **keys))


def test_a_total_is_not_taken_for_a_recording():
    frame = runs([20] * 2)
    frame.loc[40] = frame.sum().to_dict() | {"run": "Total"}
    with pytest.raises(
        sb.InputError, match=r"row 41 \(recording 'Total'\) is its recording's only"
    ):
        load(frame)


def test_runs_that_are_interleaved_by_time_are_not_taken_for_readings_of_one():
    with pytest.raises(sb.InputError, match=r"another true 'place'.*--recording"):
        load(runs([20] * 2).sort_values("t"), recording=None)


def test_a_model_of_fixed_steps_refuses_a_gap_that_nothing_fills(tmp_path):
    with pytest.raises(sb.InputError, match=r"one fixed step.*comes 4 after.*gaps: missing"):
        planned(tmp_path, **study(tmp_path, runs([20] * 2).drop(25)))


def test_an_input_that_a_whole_run_lacks_is_not_made_up(tmp_path):
    frame = runs([20] * 3)
    frame.loc[frame.run == "b", "push"] = np.nan
    with pytest.raises(sb.InputError, match="recording 'b' has no value of 'push'"):
        planned(tmp_path, **study(tmp_path, frame))


def test_only_real_truth_is_scored_by_name_and_each_run_starts_afresh(tmp_path):
    frame = runs([40, 90, 60])
    frame.loc[frame.index % 3 > 0, "place"] = frame.loc[frame.index % 4 > 0, "speed"] = np.nan
    (found,) = ranking(tmp_path, frame, states=["place", "speed"]).methods
    errors = pd.concat(
        run[["speed", "place"]]
        - sb.kalman_filter(Cart(), run.reading.values, inputs=run.push.values).filtered().mean
        for _, run in frame.groupby("run")
    )
    expected = (errors[["place", "speed"]] ** 2).mean() ** 0.5
    np.testing.assert_allclose(Tally.of(found).rmse, expected, rtol=1e-9)
    assert found.mse == pytest.approx(np.nanmean(errors**2), rel=0.02)
    assert [len(score.loss) for score in found.scores] == [1, 1, 1] and found.errors().independent


def test_units_and_origins_change_no_ranking(tmp_path):
    frame, plugins = runs(), [__file__.replace("test_recorded_data", "learners")]
    methods = [{"method": "autoregression", "learns_from": "states"}, {"method": "memoriser"}]
    first, second = (
        ranking(tmp_path / name, data, methods, plugins, states=["place", "speed"])
        for name, data in (("m", frame), ("mm", frame.assign(speed=1000 * frame.speed + 273)))
    )
    for label, one in by_label(first).items():
        assert by_label(second)[label].loss == pytest.approx(one.loss, rel=1e-4)


@pytest.mark.parametrize(
    ("names", "pair"),
    [
        (["vx", "vy", "pos_x", "pos_y"], [2, 3]),
        (["North", "East", "up"], [1, 0]),
        (["x", "v"], []),
        (["accel_x", "accel_y"], []),
    ],
)
def test_a_position_is_known_by_its_names(names, pair):
    assert position(names) == pair
