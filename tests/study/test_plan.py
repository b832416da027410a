"""Cells, their keys and seeds, and their batches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from projects import PLUGIN
from signalbench.core.tasks import Task
from signalbench.execution import batches
from signalbench.execution.compute import fit
from signalbench.study import identity, imports
from studies import computed, planned

GRID = {"methods": [{"method": "shrunk", "grid": {"share": [0.1, 0.2, 0.3]}}], "plugins": [PLUGIN]}
JSON = st.recursive(
    st.integers(-5, 5) | st.text("ab", max_size=2) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None)
@given(JSON, JSON)
def test_digests_are_equal_exactly_when_values_are(first, second):
    assert (identity.digest(first) == identity.digest(second)) == (first == second)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 2},
        {"steps": {"train": 121, "test": 120}},
        {"steps": {"train": 120, "test": 121}},
        {"tasks": ["predict"]},
        {"horizons": [2]},
        {"scenarios": [{"model": "noisy_ar1", "initial_mean": 1e-9}]},
        {"methods": [{"method": "kalman", "assume": {"phi": 0.5}}]},
    ],
    ids=str,
)
def test_whatever_changes_a_number_changes_the_key(tmp_path, change):
    assert planned(tmp_path).cells[0].key != planned(tmp_path, **change).cells[0].key


def test_series_are_independent_between_splits_replicates_and_scenarios(tmp_path):
    scenarios = [{"model": "noisy_ar1", "phi": 0, "grid": {"noise_variance": [1, 2]}}]
    plan = planned(tmp_path, scenarios=scenarios, replicates=2, steps=2000)
    splits = [replicate.simulate() for replicate in plan.replicates]
    series = np.hstack([part for s in splits for part in (s.training_states, s.test_states)])
    assert np.abs(np.corrcoef(series.T) - np.eye(8)).max() < 4 / np.sqrt(2000)


def test_a_method_is_handed_only_what_it_knows(tmp_path):
    methods = [{"method": "kalman", "fit": ["noise_variance"]}, {"method": "previous_value"}]
    fitted, naive = (cell.pairing.model for cell in planned(tmp_path, methods=methods).cells)
    assert np.isnan(fitted.noise_variance) and fitted.phi == 1
    assert naive is None


def test_a_method_that_does_not_apply_is_left_out_with_the_reason(tmp_path):
    scenarios = [{"model": "noisy_ar1"}, {"model": "nonlinear_growth"}]
    (left_out,) = planned(tmp_path, scenarios=scenarios).left_out
    assert left_out.scenario.name == "nonlinear_growth"
    assert "linear" in left_out.reason


def test_a_method_may_have_other_settings_in_each_scenario(tmp_path):
    scenarios = [{"name": name, "model": "noisy_ar1"} for name in "abcd"]
    own = {"a": {"assume": {"phi": 0.5}}, "b": {}, "c": {"assume": {"phi": 0.5}}}
    methods = [{"method": "kalman", "assume": {"phi": 0.7}, "scenarios": own}]
    cells = planned(tmp_path, scenarios=scenarios, methods=methods).cells
    given = [(cell.scenario.name, cell.pairing.model.phi) for cell in cells]
    assert given == [("a", 0.5), ("b", 0.7), ("c", 0.5)]


def test_a_stored_cell_comes_back_whole(tmp_path):
    results = computed(tmp_path)
    (cell,) = results.plan.cells
    estimator, _ = fit(cell, results.split(cell.replicate), cell.pairing.tasks, results.store)
    for task in (Task("predict", 1), Task("filter"), Task("smooth")):
        direct = estimator.estimate(results.split(cell.replicate).test, task).state
        stored = results.outcome(cell).estimates[task].state
        np.testing.assert_array_equal(stored.mean, direct.mean)
        np.testing.assert_array_equal(stored.variance, direct.variance)


@pytest.mark.parametrize("size", [None, 1, 4])
def test_batches_hold_every_cell_once(tmp_path, size):
    plan = planned(tmp_path, **GRID, replicates=5, batch_size=size)
    pace = batches.local_pace(cores=2)
    made = [one for one in batches.make_batches(plan, pace) if one.rule != "simulate"]
    assert sorted(key for one in made for key in one.keys) == sorted(batches.distinct_cells(plan))
    assert max(len(one.keys) for one in made) == (size or 20)


def test_a_long_study_has_a_few_jobs_for_each_core(tmp_path):
    methods = [{"method": "bootstrap", "particles": 1_000_000}]
    plan = planned(tmp_path, methods=methods, replicates=200, steps={"train": 10, "test": 50_000})
    for cores in (1, 16):
        made = batches.make_batches(plan, batches.local_pace(cores))
        assert 4 * cores <= sum(one.rule == "particle_filter" for one in made) <= 8 * cores


def test_a_retry_asks_for_more():
    batch = batches.Batch("pmmh", (), seconds=3600, megabytes=500)
    assert batch.runtime_request(1) > 60 and batch.memory_request(1) > 500
    assert batch.runtime_request(2) == 2 * batch.runtime_request(1)
    assert batch.memory_request(2) == 2 * batch.memory_request(1)


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("import beside", "beside.py"),
        ("from bare.tools import GAIN", "bare/tools.py"),
        ("import away", "../elsewhere/away.py"),
    ],
)
def test_the_key_follows_whatever_a_plugin_imports(tmp_path, monkeypatch, statement, file):
    folder = tmp_path / "study"
    for made in (folder / "bare", tmp_path / "elsewhere"):
        made.mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    (folder / "plugin.py").write_text(f"{statement}\n{PLUGIN.read_text()}")
    keys = []
    for gain in (1, 2, 1):
        (folder / file).write_text(f"GAIN = {gain}")
        keys.append(planned(folder, **GRID | {"plugins": ["plugin.py"]}).cells[0].key)
    assert keys[0] == keys[2] != keys[1]


def test_the_libraries_of_a_plugin_count_without_being_declared(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("import os, absent, signalbench\ndef late():\n    import torch.nn, PIL")
    assert imports.follow([plugin]) == ({plugin}, {"signalbench", "torch", "PIL", "absent"})


@pytest.mark.parametrize("label", ["lstm", "supervised"])
def test_a_label_that_hides_who_learns_from_states_is_remarked_on(tmp_path, label):
    methods = [{"method": "lstm"}, {"method": "lstm", "learns_from": "states", "label": label}]
    notes = planned(tmp_path, methods=methods).notes
    assert any("count as one grid" in note for note in notes) == (label == "lstm")


@pytest.mark.parametrize(("grid", "swept"), [({}, ()), ({"grid": {"order": [1, 2]}}, ("order",))])
def test_only_settings_that_compete_within_a_scenario_count_as_swept(tmp_path, grid, swept):
    scenarios = [{"name": name, "model": "noisy_ar1"} for name in "ab"]
    own = {"a": {"season": 4}, "b": {"season": 7}}
    methods = [{"method": "autoregression", "scenarios": own, **grid}]
    plan = planned(tmp_path, scenarios=scenarios, methods=methods)
    assert {contender.swept for contender in plan.contenders} == {swept}
