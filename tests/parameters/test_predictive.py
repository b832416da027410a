"""Forecasts, scenarios and checks of a fit and of a posterior."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import signalbench as sb

VARIANCES = ["process_variance", "noise_variance"]
NOISE = sb.LinearGaussian(0, 1, 0, 1, feedthrough_matrix=0)  # y = b u + noise


def test_a_regressions_band_carries_the_uncertainty_of_its_coefficient():
    u, noise = np.random.default_rng(0).normal(size=(2, 30))
    y = pd.Series(2 * u + noise, pd.period_range("2020-01", periods=30, freq="M"))
    fit = sb.fit(NOISE, y, "feedthrough_matrix", inputs=u)
    coming, slope = np.array([0, 3, 20]), u @ y / (u @ u)
    ahead = fit.forecast(3, coming, level=0.8)
    assert [*map(str, ahead.index)] == ["2022-07", "2022-08", "2022-09"]
    assert ahead.predicted.tolist() == pytest.approx(slope * coming, abs=0.01)
    half = stats.norm.ppf(0.9) * np.sqrt(1 + coming**2 / (u @ u))
    assert ((ahead.upper - ahead.lower) / 2).tolist() == pytest.approx(half, rel=0.12)
    with pytest.raises(sb.InputError, match="those of the coming rows"):
        fit.forecast(3)


def test_paths_are_joint_and_start_from_the_datas_end():
    y = sb.simulate(sb.NoisyAR1(0.9), 3000).observations
    fit = pickle.loads(pickle.dumps(sb.fit(sb.NoisyAR1(0.9), y, VARIANCES)))
    paths, last = fit.simulate(6, 20_000), sb.kalman_filter(fit.model, y).filtered()[-1]
    assert paths.states.shape == paths.observations.shape == (20_000, 6, 1)
    carried = np.cumsum(0.9 ** np.arange(7))  # how much of a shock is in the total
    variance = fit.model.process_variance * np.sum(carried[:6] ** 2) + 6 * fit.model.noise_variance
    variance += last.variance.item() * (carried[6] - 1) ** 2
    totals = paths.observations.sum(axis=(1, 2))
    assert totals.mean() == pytest.approx(last.mean.item() * (carried[6] - 1), abs=0.3)
    assert totals.var() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-31", periods=43, freq="ME"),
        pd.DatetimeIndex([f"{2020 + k // 12}-{1 + k % 12}-15" for k in range(43)]),
        pd.bdate_range("2021-03-01", periods=44).delete(7),
        pd.Index(range(1900, 2115, 5), name="year"),
    ],
)
def test_a_forecast_continues_the_index(index):
    y = pd.Series(sb.simulate(sb.NoisyAR1(), 40).observations[:, 0], index[:40])
    assert [*sb.fit(sb.NoisyAR1(), y, VARIANCES).forecast(3).index] == [*index[40:]]


def test_each_series_is_forecast_from_its_own_end_and_times():
    ys = {name: level + np.sin(np.arange(30)) for name, level in (("low", 0), ("high", 50))}
    model, times = sb.NoisyAR1(initial_variance=1e4), 2.0 * np.arange(30)
    fit = sb.fit(model, ys, VARIANCES, times=times)
    ahead = fit.forecast(2, times=[59, 158])
    assert ahead.predicted["high"].tolist() == pytest.approx(ahead.predicted["low"] + 50, abs=0.01)
    near, far = (ahead.upper - ahead.lower)["low"]
    assert far / near == pytest.approx(10, rel=0.15) and set(fit.simulate(2, 5)) == set(ys)


def test_counts_are_forecast_as_counts():
    y = sb.simulate(sb.Ricker(), 40).observations
    fit = sb.fit(sb.Ricker(), y, "phi")
    ahead, exact = fit.forecast(1), sb.grid_filter(fit.model, [*y, [np.nan]]).predict().observation
    assert ahead.lower.item() >= 0 and ahead.upper.item() % 1 == 0
    assert ahead.predicted.item() == pytest.approx(
        exact.mean[-1, 0], abs=0.1 * exact.variance[-1, 0] ** 0.5
    )


def checked(y):
    return sb.fit(sb.NoisyAR1(), y, ["phi", *VARIANCES]).check()


def test_the_checks_pass_true_models_and_name_what_is_wrong_with_others():
    series = [sb.simulate(sb.NoisyAR1(0.8), 300, seed).observations[:, 0] for seed in range(60)]
    assert np.mean([checked(y).rejected.any() for y in series]) < 0.05 + 3 * np.sqrt(0.0475 / 60)
    y, random = series[0], np.random.default_rng(0)
    assert checked(y + np.resize([1, -1, 0.5, 0, -0.5], 300)).rejected["periodicity"]
    assert checked(y + 2 * random.standard_t(3, 300)).rejected["shape"]
    assert checked(y * np.linspace(1, 3, 300)).rejected["change of spread"]


def test_a_posterior_forecasts_is_checked_and_goes_to_arviz_with_its_rows():
    ys = [sb.simulate(sb.NoisyAR1(phi), 60, k).observations for k, phi in enumerate((-0.7, 0.8))]
    ys[0][3] = np.nan
    priors = {"phi": sb.Uniform(-1, 1)}
    posterior = sb.pmmh(sb.NoisyAR1(), ys, priors, per_series=["phi"], draws=150, warm_up=100)
    phi = posterior.draws["phi"]
    assert phi.shape == (4, 150, 2) and phi.mean(axis=(0, 1)) == pytest.approx(
        [-0.7, 0.8], abs=3 * phi[..., 1].std()
    )
    assert posterior.forecast(2).shape == (4, 3) and not posterior.check().rejected.any()
    assert len(posterior.check_figure().axes) == 3 and len(posterior.state_frame().loc[1]) == 60
    tree = posterior.to_arviz()
    runs = (sb.kalman_filter(sb.NoisyAR1(own), y) for own, y in zip(phi[2, 7], ys, strict=True))
    pointwise = tree["log_likelihood"]["y"].values
    assert pointwise.shape == tree["posterior_predictive"]["y"].shape == (4, 150, 119)
    assert pointwise[2, 7].sum() == pytest.approx(sum(run.log_likelihood for run in runs))
