"""Learned parameters in a study: their bands, their flags and what is reported of them."""

import json
from dataclasses import replace

import numpy as np
import pytest

import signalbench as sb
from signalbench.methods.bootstrap import Bootstrap
from signalbench.methods.ensemble_kalman import EnsembleKalman
from signalbench.methods.extended_kalman import ExtendedKalman
from signalbench.methods.grid_filter import GridFilter
from signalbench.methods.kalman import Kalman
from signalbench.methods.pmmh import Pmmh
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.winners.migrations.filters import from_format_1
from signalbench.winners.migrations.stored import StoredFit

VARIANCES = ["process_variance", "noise_variance"]
PRIORS = {"noise_variance": {"inverse_gamma": {"shape": 1, "scale": 1}}}
FILTER, PREDICT = sb.Task("filter"), sb.Task("predict", 1)
MODELS = Catalog().models


def series(sample, times=None):
    return sb.Series(sample.observations, sample.observations[:, :0], times)


def trained(method, truth, training):
    context = sb.Context(0, method.given_model(truth, MODELS))
    return method.fit(sb.Training(training, (FILTER, PREDICT), context))


def test_bands_cover_where_a_variance_is_fitted_as_zero():
    truth, covered = sb.NoisyAR1(0.1, 1, 5), {}
    test = sb.simulate(truth, 500, seed=1000)
    for seed in range(30):
        fitted = trained(Kalman(fit=VARIANCES), truth, series(sb.simulate(truth, 1000, seed=seed)))
        estimate = fitted.estimate(series(test), FILTER)
        lower, upper = estimate.state.band()
        least = min(estimate.diagnostics["fitted"].values())
        covered[seed, least < 1e-3] = np.mean((lower <= test.states) & (test.states <= upper))
    on_boundary = [share for (_, zero), share in covered.items() if zero]
    assert len(on_boundary) >= 5 and min(on_boundary) > 0.85
    assert np.mean(list(covered.values())) > 0.93


@pytest.mark.parametrize("seed", range(4))
def test_fitted_regimes_keep_their_names_and_their_bands_hold_only_regimes(seed):
    truth = sb.RegimeSwitching(stay_low=0.9, stay_high=0.9)
    sample = sb.simulate(truth, 100, seed)
    fitted = trained(GridFilter(fit=["high_mean", "low_mean"]), truth, series(sample))
    state = fitted.estimate(series(sample), FILTER).state
    assert np.mean((state.mean - sample.states) ** 2) < 0.15
    assert set(np.ravel(state.band())) == {0, 1}


def test_the_uncertainty_widens_the_bands_and_leaves_the_estimates():
    truth = sb.LinearGaussian(0.8 * np.eye(2))
    data = series(sb.simulate(truth, 60))
    estimate = trained(Kalman(fit=["noise_covariance"]), truth, data).estimate(data, FILTER)
    plain = sb.kalman_filter(truth.replace(**estimate.diagnostics["fitted"]), data.observations)
    np.testing.assert_allclose(estimate.state.mean, plain.mean, atol=1e-12)
    assert 1.02 < np.mean(estimate.state.variance / plain.variance) < 1.6
    diagonal = estimate.state.covariance.diagonal(axis1=1, axis2=2)
    np.testing.assert_allclose(diagonal, estimate.state.variance)
    assert "noise_covariance[0,1]" in estimate.diagnostics["parameters"]


@pytest.mark.parametrize(
    ("truth", "assume", "flagged"),
    [
        (sb.Lorenz(0.01, 1e-4, rotation=1), {"rotation": 0}, True),
        (sb.Lorenz(0.01, 1e-4), {"order": 2}, False),
        (sb.Lorenz(0.01, 1e-4), {}, False),
    ],
)
def test_a_fit_that_absorbs_a_sensors_fault_is_flagged(truth, assume, flagged):
    data = series(sb.simulate(truth, 500))
    fitted = trained(ExtendedKalman(assume=assume, fit=VARIANCES), truth, data)
    for task in (FILTER, PREDICT):
        reason = fitted.estimate(data, task).unreliable
        assert "absorbed a fault" in reason if flagged else not reason


def test_a_files_predictions_are_not_flagged_for_a_simple_model():
    y = np.sin(np.arange(600) / 8)[:, None]
    data = sb.Series(y, y[:, :0])
    fitted = trained(Kalman(assume={"model": "noisy_ar1"}, fit=VARIANCES), None, data)
    assert fitted.estimate(data, FILTER).unreliable
    assert not fitted.estimate(data, PREDICT).unreliable


def test_a_fit_from_a_start_that_is_far_from_the_data_is_flagged():
    y = 1000 + sb.simulate(sb.NoisyAR1(), 100).observations
    data, named = sb.Series(y, y[:, :0]), {"assume": {"model": "noisy_ar1"}, "fit": VARIANCES}
    assert (
        "x_0"
        in trained(Kalman(**named, start="model"), None, data).estimate(data, FILTER).unreliable
    )
    assert not trained(Kalman(**named), None, data).estimate(data, FILTER).unreliable


@pytest.mark.parametrize(
    "method",
    [GridFilter(fit=VARIANCES), Bootstrap(fit=VARIANCES), Pmmh(fit=VARIANCES)],
    ids=lambda method: type(method).__name__,
)
def test_every_exact_likelihood_finds_kalmans_fit(method):
    truth = sb.NoisyAR1(0.8, 1, 2)
    data = series(sb.simulate(truth, 60, seed=2))
    ours, exact = (
        trained(one, truth, data).estimate(data, sb.Task("smooth"))
        for one in (method, Kalman(fit=VARIANCES))
    )
    assert ours.diagnostics["aic"] == pytest.approx(exact.diagnostics["aic"], abs=1e-3)
    for name, found in ours.diagnostics["parameters"].items():
        assert found == pytest.approx(exact.diagnostics["parameters"][name], abs=0.05)
    assert np.mean(ours.state.variance / exact.state.variance) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "method",
    [EnsembleKalman(fit=VARIANCES), Bootstrap(fit=VARIANCES, proposal="bootstrap")],
    ids=lambda method: type(method).__name__,
)
def test_a_noisy_likelihood_comes_close_to_kalmans_fit(method):
    truth = sb.NoisyAR1(0.8, 1, 2)
    data = series(sb.simulate(truth, 200))
    ours, exact = (
        trained(one, truth, data).estimate(data, FILTER).diagnostics
        for one in (method, Kalman(fit=VARIANCES))
    )
    reached = sb.kalman_filter(truth.replace(**ours["fitted"]), data.observations).log_likelihood
    assert reached > exact["log_likelihood"] - 0.5 and ours["log_likelihood_error"] > 0


def test_kalman_with_priors_has_the_posterior_and_evidence_of_quadrature():
    truth = sb.NoisyAR1(0.8)
    data, grid = series(sb.simulate(truth, 100)), np.linspace(0.1, 3, 146)
    found = trained(Kalman(priors=PRIORS), truth, data).estimate(data, FILTER).diagnostics
    runs = (sb.kalman_filter(truth.replace(noise_variance=r), data.observations) for r in grid)
    logs = np.array([run.log_likelihood for run in runs]) - 1 / grid - 2 * np.log(grid)
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert found["parameters"]["noise_variance"]["estimate"] == pytest.approx(mean, abs=0.2 * sd)
    assert found["log_evidence"] == pytest.approx(
        logs.max() + np.log(0.02 * weights.sum()), abs=0.1
    )
    assert "aic" not in json.loads(json.dumps(found, allow_nan=False))


def test_likelihoods_add_over_sequences_and_use_their_times():
    model, times = sb.NoisyAR1(0.9), np.cumsum(np.resize([1, 0.2, 3], 30))
    samples = [sb.simulate(model, 30, seed=seed, times=times) for seed in (1, 2)]
    data = sb.Series.of([series(sample, times) for sample in samples])
    method = Kalman(assume={"model": "noisy_ar1", "phi": 0.9}, start="model")
    found = trained(method, None, data).estimate(data, FILTER).diagnostics
    runs = [sb.kalman_filter(model, sample.observations, times=times) for sample in samples]
    assert found["log_likelihood"] == pytest.approx(sum(run.log_likelihood for run in runs))
    assert (found["aic"], found["likelihood_rows"]) == (-2 * found["log_likelihood"], 60)


def test_uneven_times_are_kept_from_a_model_that_counts_rows():
    model = sb.LinearGaussian()
    data = series(sb.simulate(model, 20))
    fitted, uneven = trained(Kalman(), model, data), replace(data, times=np.arange(20.0) ** 2)
    means = [fitted.estimate(one, FILTER).state.mean for one in (data, uneven)]
    np.testing.assert_array_equal(*means)


@pytest.mark.parametrize("method", [Kalman(fit=VARIANCES), Kalman(priors=PRIORS)], ids=str)
def test_all_horizons_at_once_are_each_horizon_alone(method):
    data = series(sb.simulate(sb.NoisyAR1(), 50))
    fitted = trained(method, sb.NoisyAR1(), data)
    for horizon, estimate in zip((3, 1), fitted.predict(data, (3, 1)), strict=True):
        alone = fitted.estimate(data, sb.Task("predict", horizon))
        np.testing.assert_equal(estimate.observation.arrays(), alone.observation.arrays())


def test_pmmh_predicts_with_particles_even_where_kalman_is_exact():
    data = series(sb.simulate(sb.NoisyAR1(), 100))
    exact, few, many = (
        trained(method, sb.NoisyAR1(), data).estimate(data, PREDICT).state.mean
        for method in (Kalman(), Pmmh(filter_particles=100), Pmmh(filter_particles=10_000))
    )
    assert 0 < np.mean((many - exact) ** 2) < 0.1 * np.mean((few - exact) ** 2)


@pytest.mark.parametrize(
    ("model", "proposal", "task", "method"),
    [
        ("noisy_ar1", "auto", PREDICT, "kalman"),
        ("noisy_ar1", "bootstrap", PREDICT, "pmmh"),
        ("noisy_ar1", "auto", sb.Task("smooth"), "pmmh"),
        ("nonlinear_growth", "auto", PREDICT, "pmmh"),
    ],
)
def test_a_stored_pmmh_becomes_kalman_only_where_it_ran_that(model, proposal, task, method):
    settings = Pmmh(assume={"model": model}, proposal=proposal).model_dump(mode="json")
    assert from_format_1(StoredFit("pmmh", settings, {}), task, MODELS).method == method


def test_kalman_owes_nothing_to_the_other_filters():
    files, _ = identity.method_dependencies(Kalman)
    assert not {path.parent.name for path in files} & {"particles", "grid", "ensemble"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fit": ["phi"], "priors": PRIORS}, "either fit"),
        ({"start": "diffuse"}, "cannot start diffuse"),
        ({"fit": ["phi", "phi"]}, "twice"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Bootstrap(**settings)


@pytest.mark.parametrize(
    "method",
    [Kalman(fit=VARIANCES, averaged_draws=4), Kalman(priors=PRIORS, draws=50, warm_up=50)],
    ids=["fit", "priors"],
)
def test_a_live_filter_pools_its_draws_as_the_whole_series_does(method):
    data = series(sb.simulate(sb.NoisyAR1(), 40))
    fitted = trained(method, sb.NoisyAR1(), data)
    whole, ahead = fitted.estimate(data, FILTER).state, fitted.estimate(data, PREDICT).observation
    live, none = fitted.live(FILTER), np.empty((1, 0))
    for t, y in enumerate(data.observations):
        assert live.predict(none, np.ones(1)).observation.variance == pytest.approx(
            ahead.variance[t]
        )
        live.update(y, none[0], 1.0)
        np.testing.assert_allclose(live.filtered().band(), whole[t].band())
        saved, live = live.state(), fitted.live(FILTER)
        live.restore(saved)


def test_a_new_sequence_is_filtered_with_the_spread_of_those_fitted_apart():
    samples = [sb.simulate(sb.NoisyAR1(phi), 300) for phi in (-0.7, 0.9)]
    data = sb.Series.of([*map(series, samples)])
    apart, shared = (
        trained(Kalman(fit=["phi"], per_series=own), sb.NoisyAR1(), data).estimate(data, PREDICT)
        for own in (["phi"], [])
    )
    found = [one["estimate"] for one in apart.diagnostics["parameters"].values()]
    assert found == pytest.approx([-0.7, 0.9], abs=0.2)
    assert apart.diagnostics["aic"] < shared.diagnostics["aic"] - 10
    assert apart.diagnostics["fitted"]["phi"] == pytest.approx(np.mean(found))
