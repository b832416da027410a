"""A network's data path with no network."""

from dataclasses import replace

import numpy as np

from fitting import fitted, later_mse, predicted, series
from signalbench.core.tasks import Task
from signalbench.methods.lstm import LSTM
from signalbench.methods.preparation import Preparation
from signalbench.methods.tlfn import TLFN


def test_networks_with_one_data_path_share_one_preparation():
    assert LSTM(hidden_units=4).preparation() == TLFN(rounds=3).preparation() == Preparation()
    assert LSTM(scaling="none").preparation() is None
    supervised = LSTM(learns_from="states", scaling="standard")
    assert supervised.preparation().label == "preparation_from_states_standard"
    assert supervised.preparation().needs == supervised.needs
    assert Preparation().side == "classical"


def test_it_takes_the_credit_for_a_trend_and_none_for_what_a_network_learns():
    noise = np.random.default_rng(0).normal(size=1500)
    trend, echo = 0.5 * np.arange(1500) + noise, noise[1:] - 0.9 * noise[:-1]
    assert later_mse(predicted(Preparation(), trend, trained=1000), trend, 1000) < 1.2
    alone = predicted(Preparation(), echo, trained=1000)
    np.testing.assert_allclose(alone.observation.mean, echo[1:1000].mean())
    network = predicted(TLFN(rounds=10), echo, trained=1000)
    assert later_mse(network, echo, 1000) < 0.75 * later_mse(alone, echo, 1000)


def test_a_rare_promotion_keeps_its_whole_effect_through_a_forecast():
    random = np.random.default_rng(0)
    promoted = 1.0 * (np.arange(314) % 31 == 26)
    whole = series(100 + 40 * promoted + random.normal(0, 3, 314), promoted)
    future = replace(whole[300:], observations=np.full((14, 1), np.nan))
    network = fitted(LSTM(), whole[:300])
    lift = network.forecast(whole[:300], future).mean[:, 0] - 100
    np.testing.assert_allclose(lift, 40 * promoted[300:], atol=3)  # its error is 1
    given = network.estimate(whole, Task("predict", 1)).diagnostics["given"]
    assert "the inputs' linear effect" in given


def test_a_yearly_season_lasts_through_half_a_year_of_forecasts():
    days = np.arange(1640)
    wave = 200 + 50 * np.sin(2 * np.pi * days / 365.25)
    whole = replace(
        series(wave + np.random.default_rng(0).normal(0, 8, 1640)), calendar=(7, 365.25)
    )
    future = replace(whole[1460:], observations=np.full((180, 1), np.nan))
    found = fitted(TLFN(rounds=3), whole[:1460]).forecast(whole[:1460], future).mean[:, 0]
    assert np.sqrt(np.mean((found - wave[1460:]) ** 2)) < 3
