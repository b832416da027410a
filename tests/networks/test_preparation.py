"""A network's data path with no network."""

import numpy as np

from fitting import later_mse, predicted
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
