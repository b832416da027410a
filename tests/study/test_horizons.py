"""What each task is given."""

import numpy as np
import pandas as pd
import pytest

from signalbench.core.tasks import Task
from studies import computed, planned


def test_a_second_horizon_does_not_change_the_first(tmp_path):
    cause, noise = np.random.default_rng(0).normal(size=(2, 600))
    values = np.roll(cause, 1) + 0.1 * noise
    pd.DataFrame({"y": values, "u": cause}).to_csv(tmp_path / "a.csv", index=False)
    study = {
        "scenarios": [{"data": "a.csv", "column": "y", "inputs": "u"}],
        "methods": [{"method": "autoregression"}],
    }
    means = {}
    for horizons in ([1], [1, 12]):
        results = computed(tmp_path, horizons=horizons, **study)
        for task, estimate in results.outcome(results.plan.cells[0]).estimates.items():
            means[len(horizons), task.horizon] = estimate.observation.mean[420:, 0]
    np.testing.assert_array_equal(means[1, 1], means[2, 1])
    assert np.mean((means[2, 1] - values[420:]) ** 2) == pytest.approx(0.01, rel=0.35)  # 3 s.e.
    assert np.mean((means[2, 12] - values[420:]) ** 2) > 0.7


def test_a_task_that_a_file_cannot_score_is_said_to_be_left_out(tmp_path):
    pd.DataFrame({"y": np.sin(np.arange(50))}).to_csv(tmp_path / "a.csv", index=False)
    study = {"scenarios": [{"data": "a.csv", "column": "y"}], "methods": [{"method": "mean"}]}
    assert not planned(tmp_path, **study).notes
    (note,) = planned(tmp_path, tasks=["predict", "smooth"], **study).notes
    assert "smooth" in note and "no column of true states" in note


def test_each_sequence_is_drawn_and_filtered_afresh(tmp_path):
    walk = {"model": "noisy_ar1", "train_steps": 20, "test_steps": 10}
    results = computed(tmp_path, scenarios=[walk | {"train_sequences": 3, "test_sequences": 400}])
    (cell,) = results.plan.cells
    split = results.split(cell.replicate)
    assert split.training.starts == (0, 20, 40) and len(split.test) == 4000
    assert split.scored_rows().reshape(400, 10).sum(axis=0).tolist() == [0, 0] + [400] * 8
    assert split.test_states[::10].var() == pytest.approx(2, rel=0.25)  # 3.5 s.e.
    first = results.outcome(cell).estimates[Task("predict", 1)].state[::10]
    np.testing.assert_allclose([first.mean, first.variance - 2], 0, atol=1e-12)


def test_an_ensemble_reuses_its_members_and_equals_one_that_names_them(tmp_path):
    members = [{"method": "previous_value"}, {"method": "autoregression"}]
    ensembles = [
        {"method": "ensemble"},
        {"method": "ensemble", "label": "named", "members": members},
    ]
    results = computed(tmp_path, methods=[*ensembles, *members, {"method": "kalman"}])
    reusing, named = results.plan.cells[:2]
    assert {one.key for one in reusing.members} == {one.key for one in results.plan.cells[2:4]}
    first, second = (results.outcome(c).estimates[Task("predict", 1)] for c in (reusing, named))
    np.testing.assert_allclose(first.observation.mean, second.observation.mean, atol=1e-12)
