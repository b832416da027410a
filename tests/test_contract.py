"""What every method promises, checked on each one in the catalog."""

import json

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.core.stepping import Wrapper
from signalbench.core.tasks import Task
from signalbench.execution.compute import compute, fit
from signalbench.execution.store import Store, read_arrays, write_arrays
from signalbench.methods.bases.replay import Replay
from signalbench.study.catalog import Catalog
from studies import planned

METHODS = Catalog().methods

LIVE_ROWS = 60
ROWS, TEST_ROWS, K = 260, 100, 200  # rows from index K on are the future
PRIORS = {"noise_variance": {"inverse_gamma": {"shape": 1, "scale": 1}}}
SLOW_TO_FOLLOW = ("mean",)
QUICK = {"particles": 200, "rounds": 2}
VARIANTS = [
    {"method": "kalman", "fit": ["process_variance", "noise_variance"]},
    {"method": "bootstrap", "priors": PRIORS},
    {"method": "pmmh", "priors": PRIORS},
    {"method": "lstm", "training": "online"},
    {"method": "lstm", "learns_from": "states"},
    {"method": "lstm", "tune": {"trials": 2}},
    {"method": "elman", "learning_rule": "rtrl"},
    {"method": "elman", "learning_rule": "rtrl", "training": "online"},
    {"method": "elman", "learning_rule": "ekf"},
    {"method": "autoregression", "tune": {"trials": 3}},
]
# Chronos needs its extra and its weights; tests/baselines/test_chronos.py holds it to the same.
# Imported estimates are made elsewhere.
NAMES = [name for name in METHODS if name not in ("chronos", "imported")]
ENTRIES = [{"method": name} for name in NAMES] + VARIANTS


def own_cell(plan, entry):
    """A network's preparation is entered beside it."""
    (cell,) = (one for one in plan.cells if one.contender.method_name == entry["method"])
    return cell


def cell_on(folder, entry, shift):
    """The method on a file with a gap that ends at row K, and `shift` added from there on."""
    sample = sb.simulate(sb.NoisyAR1(phi=0.9), ROWS, seed=0)
    drive = np.random.default_rng(1).normal(size=ROWS)
    table = pd.DataFrame({"y": sample.observations[:, 0], "x": sample.states[:, 0], "u": drive})
    table.loc[[0, 50, 51, K - 3, K - 2, K - 1], "y"] = np.nan
    table.loc[K:, ["y", "x"]] += shift
    table.loc[K + 4 :, "u"] += shift
    folder.mkdir()
    table.to_csv(folder / "series.csv", index=False)

    cls = METHODS[entry["method"]]
    if entry.get("training") != "online":
        entry = {key: value for key, value in QUICK.items() if key in cls.model_fields} | entry
    if "assume" in cls.model_fields and cls.family not in ("network", "baseline"):
        entry["assume"] = {"model": "noisy_ar1", "phi": 0.9}
    scenario = {"data": "series.csv", "column": "y", "states": "x", "known_inputs": "u"}
    scenarios = [scenario | {"test_rows": TEST_ROWS}]
    cell = own_cell(planned(folder, scenarios=scenarios, methods=[entry], horizons=[1, 3]), entry)
    return cell, cell.replicate.read, Store(folder / "store")


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_the_future_and_the_threads_change_no_fit_setting_or_causal_estimate(tmp_path, entry):
    cell, split, store = cell_on(tmp_path / "as it was", entry, shift=0)
    estimator, tuning = fit(cell, split, cell.pairing.tasks, store)
    other_cell, other_split, other_store = cell_on(tmp_path / "changed", entry, shift=1000)
    other, other_tuning = fit(other_cell, other_split, cell.pairing.tasks, other_store, threads=2)

    assert (estimator.method, tuning) == (other.method, other_tuning)
    np.testing.assert_equal(estimator.learned, other.learned)
    assert all(np.asarray(part).dtype.kind in "biuf" for part in estimator.learned.values())
    assert {Task("predict", 1), Task("predict", 3)} <= set(cell.pairing.tasks)

    for task in cell.pairing.tasks:
        estimate = estimator.estimate(split.test, task)
        json.dumps(dict(estimate.diagnostics))
        for target in estimator.method.targets(task):
            belief = getattr(estimate, target)
            assert belief.mean.shape == belief.variance.shape == (ROWS, 1)
            assert np.isfinite(belief.mean).all() and (belief.variance >= 0).all()
        if task.kind == "smooth":
            continue
        changed, unseen = other.estimate(other_split.test, task), K + task.horizon
        for target in estimator.method.targets(task):
            before, after = getattr(estimate, target), getattr(changed, target)
            for first, second in zip(before.band(), after.band(), strict=True):
                np.testing.assert_allclose(first[:unseen], second[:unseen], rtol=1e-9)
            np.testing.assert_allclose(before.mean[:unseen], after.mean[:unseen], rtol=1e-9)
            # Nor is it late: the first row that may see the change does.
            assert before.mean[unseen] != after.mean[unseen] or entry["method"] in SLOW_TO_FOLLOW


@pytest.mark.parametrize("entry", [one for one in ENTRIES if "tune" not in one], ids=str)
def test_live_estimates_are_the_whole_series_ones_across_a_restore(tmp_path, entry):
    cell, split, store = cell_on(tmp_path / "cell", entry, shift=0)
    estimator, series = fit(cell, split, cell.pairing.tasks, store)[0], split.test[:LIVE_ROWS]
    for task in {Task("predict", 1), Task("filter")} & set(cell.pairing.tasks):
        whole, stepper = estimator.estimate(series, task), estimator.live(task)
        for row, (y, inputs) in enumerate(zip(series.observations, series.inputs, strict=True)):
            if row == LIVE_ROWS // 2:
                write_arrays(tmp_path / "state.npz", stepper.state())
                stepper = estimator.live(task)
                stepper.restore(read_arrays(tmp_path / "state.npz"))
            live = stepper.predict(inputs[None], np.ones(1)) if task.horizon else None
            stepper.update(y, inputs, 1.0)
            for target in estimator.method.targets(task):
                own = getattr(live, target) if live else stepper.filtered()
                then = getattr(whole, target)[row]
                np.testing.assert_allclose(
                    [own.mean, own.variance, *own.band()],
                    [then.mean, then.variance, *then.band()],
                    rtol=1e-4,  # networks have single precision
                    atol=1e-4,
                )
        while isinstance(stepper, Wrapper):
            stepper = stepper.inner
        assert not isinstance(stepper, Replay), "it keeps every row"


@pytest.mark.parametrize("name", NAMES)
def test_a_very_short_series_is_enough(tmp_path, name):
    entry = {"method": name}
    cell = own_cell(planned(tmp_path, methods=[entry], steps={"train": 12, "test": 1}), entry)
    outcome = compute(cell, cell.replicate.simulate(), Store(tmp_path))
    for estimate in outcome.estimates.values():
        assert np.isfinite((estimate.state or estimate.observation).mean).all()
