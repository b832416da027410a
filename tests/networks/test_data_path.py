"""Memories, scaling, gap filling and variances, apart from any network."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import nbinom

from fitting import series
from signalbench.core.memory import Memory
from signalbench.networks.decoding import Decoder
from signalbench.networks.encoding import Encoder
from signalbench.networks.memory import delay_line, gamma_memory
from signalbench.preparation.angles import is_angle
from signalbench.preparation.imputation import Imputer
from signalbench.preparation.levels import running_line
from signalbench.preparation.scaling import ColumnScaling
from signalbench.preparation.seasons import Season, adjusted, fit_seasons


def tracker(values, scaling="auto"):
    return ColumnScaling.fit([values], scaling, follows_shifts=True).tracker


def noisy_ar1(phi, noise_variance, steps, seed=0):
    moves, noise = np.random.default_rng(seed).normal(size=(2, steps))
    return lfilter([1], [1, -phi], moves) + np.sqrt(noise_variance) * noise


def test_the_delay_line_holds_the_latest_rows_oldest_first():
    taps = delay_line(np.array([[1.0, 10], [2, 20], [3, 30]]), 2, Memory())
    assert taps.tolist() == [[[0, 0], [1, 10]], [[1, 10], [2, 20]], [[2, 20], [3, 30]]]


def test_the_gamma_memory_at_its_limit_is_the_delay_line():
    rows = torch.randn(40, 3).numpy()
    assert torch.equal(gamma_memory(rows, 7, 1.0, Memory()), delay_line(rows, 7, Memory()))


@pytest.mark.parametrize("mu", [0.2, 0.7])
def test_gamma_taps_respond_as_negative_binomials_of_depth_k_over_mu(mu):
    responses = gamma_memory(np.eye(400, 1), 5, mu, Memory())[:, :, 0].flip(1).numpy()
    for k in range(1, 5):
        np.testing.assert_allclose(
            responses[:, k], nbinom.pmf(np.arange(400) - k, k, mu), 1e-7, 1e-12
        )
        assert np.arange(400) @ responses[:, k] == pytest.approx(k / mu)


@pytest.mark.parametrize(
    ("phi", "noise_variance", "steps"),
    [(1, 0, 100), (1, 1, 300), (1, 25, 2000), (0.9, 1, 2000), (0.1, 5, 2000), (0, 1, 200)],
)
def test_drifting_and_stationary_series_are_told_apart(phi, noise_variance, steps):
    samples = (noisy_ar1(phi, noise_variance, steps, seed) for seed in range(40))
    assert sum(tracker(values).drifts != (phi == 1) for values in samples) <= 1


def test_the_level_of_a_random_walk_has_kalmans_gain():
    assert tracker(noisy_ar1(1, 2, 20_000), "auto").gain == pytest.approx(0.5, rel=0.15)


def test_a_smooth_stationary_series_keeps_its_value_beside_its_level():
    values = noisy_ar1(0.98, 0, 20_000)
    scaling = ColumnScaling.fit([values], "auto")
    assert (scaling.tracker.drifts, scaling.tracker.gain) == (False, 1)
    assert scaling.apply(values, Imputer(), is_input=False).features.shape[1] == 2


def test_the_setting_overrides_the_choice():
    assert tracker(noisy_ar1(1, 1, 500), "standard").gain == 0
    assert tracker(noisy_ar1(0, 1, 500), "level").drifts


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("integrations", [1, 2])
def test_features_and_targets_stay_in_range_however_far_a_series_strays(integrations, horizon):
    values = np.random.default_rng(0).normal(size=(20_000, 1))
    for _ in range(integrations):
        values = values.cumsum(axis=0)
    encoder = Encoder().with_columns(series(values[:500]), True, "auto", False)
    decoder = Decoder.fit([encoder.encode(series(values[:500]), horizon)], values[:500], True)
    encoded = encoder.encode(series(values), horizon)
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
    filled = Imputer.fit([exact[:301]], differenced=True).fill(gappy)
    np.testing.assert_allclose(filled, exact, atol=0.1)


@pytest.mark.parametrize("differenced", [False, True])
def test_gaps_are_filled_with_the_expectation_given_all_earlier_readings(differenced):
    """For a smooth series, predictions from unrevised guesses explode at every second row."""
    imputer, rows = Imputer(np.array([1.9, -0.95]), differenced, revises=True), np.arange(120)
    loadings = toeplitz(imputer.impulse_response(len(rows)), np.zeros(len(rows)))
    values = loadings @ (np.random.default_rng(0).normal(size=len(rows)) * (rows > 2))
    missing = (rows > 2) & np.where(rows < 60, rows % 2, (rows % 20) < 3).astype(bool)
    covariance, expected = loadings[:, 3:] @ loadings[:, 3:].T, values.copy()
    for row in np.flatnonzero(missing):
        seen = np.flatnonzero(~missing[:row])[3:]
        weights = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, row])
        expected[row] = weights @ values[seen]
    gappy, memory = np.where(missing, np.nan, values), Memory()
    np.testing.assert_allclose(imputer.fill(gappy), expected, atol=1e-5)
    by_rows = [imputer.fill(gappy[row : row + 1], memory) for row in rows]
    np.testing.assert_allclose(np.concatenate(by_rows), expected, atol=1e-5)


@pytest.mark.parametrize(("period", "read"), [(2, 1), (5, 1), (4, 2), (3, 2)])
def test_a_slow_sensor_is_filled_about_as_well_as_by_its_last_reading(period, read):
    for seed in range(5):
        track = np.cumsum(noisy_ar1(0.98, 0, 600, seed)) + noisy_ar1(0, 0, 600, seed + 9)
        gappy = np.where(np.arange(600) % period < read, track, np.nan)
        own, held = (one.fill(gappy) - track for one in (Imputer.fit([gappy], True), Imputer()))
        assert own @ own < 1.5 * held @ held


def test_an_innovation_spreads_as_in_an_autoregression():
    np.testing.assert_allclose(Imputer().impulse_response(3), [1, 1, 1])
    np.testing.assert_allclose(Imputer(np.array([0.5]), False).impulse_response(3), [1, 0.5, 0.25])


def test_a_long_gap_does_not_explode():
    values = 1.05 ** np.arange(200) + noisy_ar1(0, 0, 200)
    filled = Imputer.fit([values], differenced=False).fill(np.append(values, np.full(2000, np.nan)))
    assert np.abs(filled).max() < 100 * values.max()


@pytest.mark.parametrize("gain", [0.01, 0.3, 0.99])
def test_the_running_line_is_weighted_least_squares(gain):
    values = 1e4 + 300 * np.arange(40) + noisy_ar1(0.5, 1, 40)
    levels, slopes = running_line(values, gain)
    for t in (1, 2, 7, 39):
        ages = t - np.arange(t + 1)
        exact = np.polyfit(-ages, values[: t + 1], 1, w=(1 - gain) ** (ages / 2))
        np.testing.assert_allclose([slopes[t], levels[t]], exact, rtol=1e-8)


@pytest.mark.parametrize(("phi", "steps"), [(0, 100), (0, 2000), (0.9, 300), (0.9, 2000)])
def test_a_steady_series_is_rarely_taken_to_have_shifted(phi, steps):
    alarms = 0
    for seed in range(20):
        values = noisy_ar1(phi, 1, steps + 2000, seed)
        watching = tracker(values[:steps])
        blind = replace(watching, shift_bounds=())
        alarms += (watching.track(values).level != blind.track(values).level).any()
    assert alarms <= 1


@pytest.mark.parametrize("horizon", [1, 5, 6, 7, 20])
def test_an_exact_season_on_a_trend_is_projected_exactly_and_from_the_past_alone(horizon):
    time = np.arange(120)
    values, seasons = 0.3 * time + (time % 6) ** 2, [Season(6, 0.3)]
    remainder, expected = adjusted(values, seasons, horizon)
    np.testing.assert_allclose(remainder[60 - horizon] + expected[60], values[60])
    changed = adjusted(values + 9 * (time >= 60), seasons, horizon)[1]
    np.testing.assert_array_equal(changed[: 60 + horizon], expected[: 60 + horizon])


def test_a_seasons_impulse_response_undoes_its_adjustment():
    season = Season(4, 0.4, 0.6)
    response = season.restored(np.eye(1, 30)[0])
    remainder = adjusted(np.append(np.zeros(400), response), [season])[0]
    np.testing.assert_allclose(remainder[400:], np.eye(1, 30)[0], atol=1e-12)


@pytest.mark.parametrize("phi", [0, 0.9, 1])
def test_a_calendar_alone_makes_no_season(phi):
    assert not any(fit_seasons([noisy_ar1(phi, 1, 150, seed)], [7, 12]) for seed in range(10))


@pytest.mark.parametrize("seed", range(5))
def test_only_a_column_that_wraps_is_an_angle(seed):
    random = np.random.default_rng(seed)
    path = 3 + random.normal(0.02, 0.1, 500).cumsum()
    assert is_angle([np.where(random.random(500) < 0.1, np.nan, np.angle(np.exp(1j * path)))])
    switching = 3 * np.sign(np.sin(path)) + random.normal(0, 0.02, 500)
    others = path, np.sin(path), switching, random.uniform(-np.pi, np.pi, 500)
    assert not any(is_angle([values]) for values in others)
