import numpy as np
import pytest
from statsmodels.tsa.statespace.structural import UnobservedComponents

from fitting import later_mse, nile, predicted
from signalbench.baselines import structural
from signalbench.core.memory import Memory
from signalbench.methods.structural import Structural
from signalbench.preparation.harmonics import Season

T = np.arange(1500.0)
SHAPE = np.array([3, -8, 5, 0, 9, -2, -7, 4, 1, -6, 8, -7.0])


def chosen(estimate):
    return estimate.diagnostics["columns"][0]


@pytest.mark.parametrize(
    ("blanks", "noise", "level"), [([], 15099, 1469), (np.r_[20:40, 60:80], 17900, 686)]
)
def test_the_nile_has_its_published_variances(blanks, noise, level):
    values = nile()
    values[blanks] = np.nan
    variances = chosen(predicted(Structural(), values))["variances"]
    assert variances == pytest.approx({"noise": noise, "level": level}, rel=0.01)


@pytest.mark.parametrize(
    ("signal", "trend", "periods"),
    [
        (0 * T[:400], False, []),
        (0.5 * T[:200], True, []),
        (0.5 * T[:60] + np.resize(SHAPE, 60), True, [12]),
        (20 * (T[:400] % 7 == 0), False, [7]),
        (5 * (-1) ** T[:200], False, [2]),
        (30 * np.sin(2 * np.pi * T[:400] / 7.3), False, [7.3]),
        (5 * np.sin(2 * np.pi * T / 24) + 3 * np.sin(2 * np.pi * T / 168), False, [24, 168]),
    ],
    ids=["noise", "line", "monthly", "spikes", "alternating", "fractional", "day and week"],
)
def test_components_are_found_and_the_noise_is_all_that_is_left(signal, trend, periods):
    noise = np.random.default_rng(0).normal(size=len(signal))
    trained = int(0.7 * len(signal))
    estimate = predicted(Structural(), signal + noise, trained=trained)
    assert chosen(estimate)["trend"] == trend
    assert sorted(chosen(estimate)["periods"]) == pytest.approx(periods, rel=0.01)
    # Each state that is learned from n rows adds about 1 / n of the noise's variance.
    allowed = 1.1 + 2 * 14 / trained
    assert later_mse(estimate, signal + noise, trained) < allowed * np.mean(noise[trained:] ** 2)


def test_random_walks_are_seldom_given_a_season_or_a_trend():
    rng = np.random.default_rng(1)
    walks = rng.normal(size=(30, 150)).cumsum(axis=1) + rng.normal(size=(30, 150))
    found = [chosen(predicted(Structural(), walk)) for walk in walks]
    assert sum(one["trend"] or bool(one["periods"]) for one in found) <= 3


def test_settings_overrule_the_choice():
    values = np.resize(SHAPE, 120) + np.random.default_rng(2).normal(size=120)
    assert chosen(predicted(Structural(season=False), values))["periods"] == []
    forced = chosen(predicted(Structural(trend=True, season=5), values))
    assert (forced["trend"], forced["periods"]) == (True, [5])


@pytest.mark.parametrize("horizon", [1, 6])
def test_forecasts_equal_those_of_the_exact_diffuse_filter(horizon):
    rng = np.random.default_rng(3)
    inputs = rng.normal(size=(len(T), 1))
    values = 500 + rng.normal(size=len(T)).cumsum() + np.sin(T) + 2 * inputs[:, 0]
    values[995:1004] = np.nan  # across the end of a block
    variances = np.array([1.0, 0.5, 1e-3, 0.02])
    form = structural.Components(True, (Season(6.3, 2),), 1)
    (mean,), (variance,) = structural.Fit(form, variances).predict(
        values, inputs, [horizon], Memory()
    )
    for origin in (60, 1001, 1400):
        peer = UnobservedComponents(
            values[:origin],
            "lltrend",
            freq_seasonal=[{"period": 6.3, "harmonics": 2}],
            exog=inputs[:origin],
            mle_regression=False,
            use_exact_diffuse=True,
        )
        forecast = peer.filter(variances).get_forecast(horizon, exog=inputs[origin:][:horizon])
        assert mean[origin + horizon - 1] == pytest.approx(forecast.predicted_mean[-1], abs=1e-5)
        assert variance[origin + horizon - 1] == pytest.approx(forecast.var_pred_mean[-1], rel=1e-5)


def test_a_delayed_input_is_found():
    inputs, noise = np.random.default_rng(4).normal(size=(2, 500))
    values = 5 * np.roll(inputs, 5) + noise
    assert later_mse(predicted(Structural(), values, inputs, 300), values, 300) < 1.3
