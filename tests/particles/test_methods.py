"""The particle methods in a study."""

import json

import numpy as np
import pytest

import signalbench as sb
from studies import computed, planned

PRIORS = {
    name: {"inverse_gamma": {"shape": 1, "scale": 10}}
    for name in ("process_variance", "noise_variance")
}
PREDICT, FILTER, SMOOTH = sb.Task("predict", 1), sb.Task("filter"), sb.Task("smooth")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    methods = [
        *({"method": name} for name in ("kalman", "sis", "bootstrap", "pmmh")),
        {"method": "bootstrap", "label": "bootstrap_semi", "priors": PRIORS},
        {"method": "pmmh", "label": "pmmh_semi", "priors": PRIORS},
        {"method": "pmmh", "label": "hasty", "priors": PRIORS, "draws": 5, "warm_up": 10},
    ]
    results = computed(
        tmp_path_factory.mktemp("study"),
        steps={"train": 1000, "test": 1000},
        tasks=["predict", "filter", "smooth"],
        methods=methods,
    )
    return {cell.contender.label: results.outcome(cell).estimates for cell in results.plan.cells}


@pytest.mark.parametrize("task", [PREDICT, FILTER, SMOOTH], ids=lambda task: task.kind)
@pytest.mark.parametrize("label", ["bootstrap", "pmmh", "bootstrap_semi", "pmmh_semi"])
def test_the_four_methods_of_the_thesis_come_close_to_kalman(study, label, task):
    got, exact = study[label][task], study["kalman"][task]
    assert not got.unreliable
    for target in ("state", "observation") if task == PREDICT else ("state",):
        ours, best = getattr(got, target), getattr(exact, target)
        assert np.mean((ours.mean - best.mean) ** 2 / best.variance) < 0.015
        # Variances that are learned from 1,000 rows are about 10% out.
        spread = 0.25 if "semi" in label else 0.02
        assert np.mean(ours.variance / best.variance) == pytest.approx(1, abs=spread)
        assert np.mean((ours.upper - ours.lower) / ours.variance**0.5) == pytest.approx(
            3.92, rel=0.02
        )


def test_collapsed_weights_and_unmixed_chains_are_unreliable(study):
    assert "without resampling" in study["sis"][FILTER].unreliable
    assert all("not mixed" in estimate.unreliable for estimate in study["hasty"].values())


@pytest.mark.parametrize("label", ["bootstrap_semi", "pmmh_semi"])
def test_the_chains_are_recorded_for_the_report(study, label):
    for estimate in study[label].values():
        chains = json.loads(json.dumps(estimate.diagnostics["chains"], allow_nan=False))
        assert (chains["proposal"], chains["particles"]) == ("twisted", 1)
        assert 0.1 < chains["acceptance"] < 1 and set(chains["parameters"]) == set(PRIORS)
        for found in chains["parameters"].values():
            assert found["ess"] >= 400 and found["r_hat"] < 1.05
            assert found["mean"] == pytest.approx(1, abs=4 * found["sd"])
            assert np.mean(found["trace"]) == pytest.approx(found["mean"], abs=0.3 * found["sd"])
            assert len(found["trace"]) == 4 and len(found["trace"][0]) <= 200


def test_each_summary_belongs_to_its_own_parameter(tmp_path):
    scenario = {"model": "noisy_ar1", "process_variance": 4, "noise_variance": 100}
    method = {"method": "pmmh", "priors": PRIORS, "draws": 50, "warm_up": 50}
    results = computed(tmp_path, scenarios=[scenario], methods=[method], tasks=["filter"])
    (cell,) = (cell for cell in results.plan.cells if cell.contender.label == "pmmh")
    found = results.outcome(cell).estimates[FILTER].diagnostics["chains"]["parameters"]
    assert found["process_variance"]["mean"] < 20 < 60 < found["noise_variance"]["mean"]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"phi": {"betta": {"a": 1, "b": 1}}}, "phi: unknown prior 'betta'; did you mean 'beta'"),
        ({"phy": {"beta": {"a": 1, "b": 1}}}, "did you mean 'phi'"),
        ({"noise_variance": {"uniform": {"low": -2, "high": -1}}}, "allows no value"),
    ],
)
def test_a_mistaken_prior_stops_the_study_before_it_starts(tmp_path, priors, message):
    with pytest.raises(sb.InputError, match=message):
        planned(tmp_path, methods=[{"method": "pmmh", "priors": priors}])
