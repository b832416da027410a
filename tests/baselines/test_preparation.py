"""Outliers, periods and the transform."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from fitting import series
from signalbench.core import outliers
from signalbench.preparation.periods import find_periods
from signalbench.preparation.transform import BoxCox

T = np.arange(1200)


def noise(seed=0, rows=T.size):
    return np.random.default_rng(seed).normal(size=rows)


def outlying(values, inputs=None, calendar=()):
    found = outliers.outlier_rows(replace(series(values, inputs), calendar=calendar))
    return np.flatnonzero(found).tolist()


@pytest.mark.parametrize("rows", [[0], [1199], [300, 301], [17, 480, 700]], ids=str)
@pytest.mark.parametrize("signal", [0 * T, 10 * np.sin(T / 4), noise(1).cumsum(), 0.5 * T])
def test_a_few_outliers_are_found(signal, rows):
    values = signal + noise()
    values[rows] += [1e6, -300, 4e3][: len(rows)]
    assert outlying(values) == rows


def test_real_spikes_and_new_levels_are_no_outliers():
    frequent = np.random.default_rng(2).random(T.size) < 0.02
    for signal in (frequent, T % 400 == 50, T > 700, T > 1197):
        assert outlying(500 * signal + noise()) == []
    holiday = np.isin(T[:30], [11, 23])
    assert outlying(500 * holiday + noise(rows=30), calendar=(12,)) == []
    promotion = 1.0 * np.isin(T, [100, 900])
    assert outlying(500 * np.roll(promotion, 2) + noise(), promotion) == []


def test_heavy_tails_are_seldom_taken_for_outliers():
    # The largest of these is three times the next in 1 of 27 series.
    draws = np.random.default_rng(3).standard_t(3, size=(200, 500))
    assert sum(bool(outlying(values)) for values in draws) <= 200 / 27 + 3 * (200 / 27) ** 0.5


def test_an_outlier_is_blanked_in_its_own_row_and_not_wherever_its_value_recurs():
    counts = np.random.default_rng(4).poisson(400, 260).astype(float)
    counts[[70, 215, 216, 240]] = 0
    found = outliers.find_outliers(series(counts[:200]))
    for first in (0, 50):
        blanked = outliers.blanked(series(counts[first:]), found).observations
        assert np.flatnonzero(np.isnan(blanked)).tolist() == [70 - first]


def test_an_outlier_that_stays_is_believed():
    blanked = outliers.blanked(series([1, 9, 1, 9, 9, 9, 9, 9]), np.array([[9.0]]))
    assert np.flatnonzero(np.isnan(blanked.observations)).tolist() == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("signal", "periods"),
    [
        (4 * (T % 7 == 0), (7,)),
        (8 * np.sin(2 * np.pi * T / 24) + 3 * (T % 168 > 120) * (T % 24 > 8), (24, 168)),
        (0.1 * T + np.resize(3 * noise(5, 150), T.size), (150,)),
        (lfilter([5], [1, -1.6, 0.9], noise(6)), ()),
        (noise(7).cumsum(), ()),
    ],
    ids=["week", "day and week", "long", "a cycle that keeps no time", "random walk"],
)
def test_periods_are_found_without_a_calendar_and_despite_gaps(signal, periods):
    values = signal + noise()
    values[np.random.default_rng(8).random(T.size) < 0.05] = np.nan
    assert find_periods(values) == periods


def test_the_calendar_admits_a_season_too_faint_to_be_searched_for():
    draws = [noise(seed, 48) + 0.9 * np.resize([1, -1, 0, 0], 48) for seed in range(30)]
    told, untold = (sum(4 in find_periods(y, known) for y in draws) for known in ((4,), ()))
    assert told >= 27 > untold


@pytest.mark.parametrize("power", [0.0, 1.0])
def test_logs_are_taken_only_of_a_season_that_grows(power):
    level, swing = (
        100 * np.exp(T[:120] / 60),
        0.2 * np.sin(T[:120] * np.pi / 6) + noise(9, 120) / 50,
    )
    assert BoxCox.fit(level + (100 if power else level) * swing, (12,)).power == power


@pytest.mark.parametrize("power", [0.0, 0.3, 1.0])
def test_the_transform_is_invertible_for_any_later_value(power):
    transform, values = BoxCox.fit(np.array([4.0, 9.0]), (), power), np.linspace(-20, 50, 701)
    forward = transform.forward(values)
    np.testing.assert_allclose(transform.inverse(forward), values, atol=1e-9)
    np.testing.assert_allclose(transform.slope(forward), np.gradient(values, forward), rtol=0.02)
