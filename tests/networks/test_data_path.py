"""Memories, scaling, gap filling and variances, apart from any network."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from scipy.stats import nbinom

from signalbench.networks.data.encoding import Decoder, Encoder
from signalbench.networks.data.filling import Filler
from signalbench.networks.data.memory import delay_line, gamma_memory
from signalbench.networks.data.scaling import Column
from signalbench.networks.data.spread import Spread


def noisy_ar1(phi, noise_variance, steps, seed=0):
    moves, noise = np.random.default_rng(seed).normal(size=(2, steps))
    return lfilter([1], [1, -phi], moves) + np.sqrt(noise_variance) * noise


def test_the_delay_line_holds_the_latest_rows_oldest_first():
    taps = delay_line(torch.tensor([[1.0, 10], [2, 20], [3, 30]]), 2)
    assert taps.tolist() == [[[0, 0], [1, 10]], [[1, 10], [2, 20]], [[2, 20], [3, 30]]]


def test_the_gamma_memory_at_its_limit_is_the_delay_line():
    rows = torch.randn(40, 3)
    assert torch.equal(gamma_memory(rows, 7, 1.0), delay_line(rows, 7))


@pytest.mark.parametrize("mu", [0.2, 0.7])
def test_gamma_taps_respond_as_negative_binomials_of_depth_k_over_mu(mu):
    responses = gamma_memory(torch.eye(400, 1).double(), 5, mu)[:, :, 0].flip(1).numpy()
    for k in range(1, 5):
        np.testing.assert_allclose(responses[:, k], nbinom.pmf(np.arange(400) - k, k, mu), 0, 1e-12)
        assert np.arange(400) @ responses[:, k] == pytest.approx(k / mu)


@pytest.mark.parametrize(
    ("phi", "noise_variance", "steps"),
    [(1, 0, 100), (1, 1, 300), (1, 25, 2000), (0.9, 1, 2000), (0.1, 5, 2000), (0, 1, 200)],
)
def test_drifting_and_stationary_series_are_told_apart(phi, noise_variance, steps):
    series = (noisy_ar1(phi, noise_variance, steps, seed) for seed in range(40))
    assert sum(Column.fit(values, "auto").drifts != (phi == 1) for values in series) <= 1


def test_the_level_of_a_random_walk_has_kalmans_gain():
    assert Column.fit(noisy_ar1(1, 2, 20_000), "auto").gain == pytest.approx(0.5, rel=0.15)


def test_a_smooth_stationary_series_keeps_its_value_beside_its_level():
    values = noisy_ar1(0.98, 0, 20_000)
    column = Column.fit(values, "auto")
    assert (column.drifts, column.gain) == (False, 1)
    assert column.read(values, Filler(np.zeros(0)), is_input=False).features.shape[1] == 2


def test_the_setting_overrides_the_choice():
    assert Column.fit(noisy_ar1(1, 1, 500), "standard").gain == 0
    assert Column.fit(noisy_ar1(0, 1, 500), "level").drifts


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("integrations", [1, 2])
def test_features_and_targets_stay_in_range_however_far_a_series_strays(integrations, horizon):
    values = np.random.default_rng(0).normal(size=(20_000, 1))
    for _ in range(integrations):
        values = values.cumsum(axis=0)
    none = values[:, :0]
    encoder = Encoder.fit(values[:500], none[:500], "auto")
    decoder = Decoder.fit(encoder.encode(values[:500], none[:500], horizon), values[:500], True)
    encoded = encoder.encode(values, none, horizon)
    targets = decoder.targets(encoded, values)
    assert np.abs(encoded.features).max() < 6 and targets[horizon:].abs().max() < 6
    assert targets[:horizon].isnan().all()
    np.testing.assert_allclose(
        decoder.estimates(encoded, targets)[horizon:], values[horizon:], 0, 1e-4
    )


def test_gaps_are_filled_along_a_season_and_a_trend():
    time = np.arange(400)
    exact = np.sin(time * np.pi / 6) + 0.1 * time
    gappy = np.where((time >= 350) & (time < 380), np.nan, exact)
    filled = Filler.fit(exact[:301], differenced=True).fill(gappy)
    np.testing.assert_allclose(filled, exact, atol=0.1)


def test_the_variance_across_a_gap_grows_as_an_autoregressions():
    np.testing.assert_allclose(Filler(np.zeros(0)).growth(3), [1, 2, 3])
    np.testing.assert_allclose(Filler(np.array([0.5]), False).growth(3), [1, 1.25, 1.3125])


def test_a_long_gap_does_not_explode():
    values = 1.05 ** np.arange(200) + noisy_ar1(0, 0, 200)
    filled = Filler.fit(values, differenced=False).fill(np.append(values, np.full(2000, np.nan)))
    assert np.abs(filled).max() < 100 * values.max()


def test_the_variance_moves_only_where_the_errors_cluster():
    squares = np.random.default_rng(0).normal(size=4000) ** 2
    assert Spread.fit(squares, 800, may_move=True).share == 0
    true = np.tile(np.repeat([1.0, 25.0], 200), 10)
    variances = Spread.fit(true * squares, 800, may_move=True).variances(true * squares, 1)
    assert np.median(variances[true == 1]) < 3 and np.median(variances[true == 25]) > 18
