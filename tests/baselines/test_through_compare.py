"""Hard series from a data frame to a forecast, with the default line-up's quick methods."""

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.api.lineup import MANY_SERIES
from signalbench.report import write

QUICK = [*MANY_SERIES, "autoregression"]
T = np.arange(420)
NOISE = np.random.default_rng(7).normal(size=T.size)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """They would take most of the time."""
    monkeypatch.setattr(write, "write_figures", lambda *_: [])


@pytest.fixture
def compare(tmp_path):
    def compare(frame, methods=QUICK, **options):
        return sb.compare(frame, "y", methods=methods, out=tmp_path / "results", **options)

    return compare


def frame_of(values, step):
    return pd.DataFrame(
        {"time": pd.date_range("1990", periods=len(values), freq=step), "y": values}
    )


def ranked(results):
    return results.ranking.query("headline == 'yes'").set_index("label")


def test_a_season_that_grows_is_forecast_from_all_the_rows_at_any_horizon(compare):
    signal = 40 * np.exp(T[:220] / 90 + 0.25 * np.sin(np.pi * T[:220] / 6))
    values = signal * np.exp(0.04 * NOISE[:220])
    frame = frame_of(values[:200], "MS")
    results = compare(frame, horizon=20)
    assert ranked(results).coverage["ensemble"] >= 0.85
    ahead = results.forecast(20)
    assert np.abs(ahead.predicted / signal[200:] - 1).max() < 0.08
    assert ((ahead.lower < values[200:]) & (values[200:] < ahead.upper)).mean() >= 0.85
    np.testing.assert_allclose(results.apply(frame).predicted[200:], ahead.predicted)
    frame.loc[195:, "y"] *= 1.5  # rows that a forecast from 20 rows back would not see
    assert results.apply(frame).predicted[200] > 1.15 * ahead.predicted[0]


def test_a_shop_that_closes_is_given_no_negative_sales_by_any_default_method(compare):
    sales = np.random.default_rng(1).poisson(np.where(T[:140] % 7 == 3, 0, 12))
    results = compare(frame_of(sales, "D"), methods=None)
    assert len(ranked(results)) == len(results.scores)
    assert ranked(results).mse["ensemble"] < 1.6 * 12 * 6 / 7  # the floor
    for table in (results.predictions, results.forecast(14)):
        assert table[["predicted", "lower"]].to_numpy().min() >= 0


@pytest.mark.parametrize("size", [70, -8])
def test_a_step_in_new_rows_is_followed_and_noted(compare, capsys, size):
    signal = 200 + 6 * np.sin(2 * np.pi * T / 7) + size * (T >= 340)
    frame = frame_of(signal + NOISE, "D")
    results = compare(frame[:300], test_rows=50)
    capsys.readouterr()
    later = results.apply(frame)[360:420]
    assert np.abs(later.predicted - signal[360:]).max() < 2
    assert ((later.lower < later.observed) & (later.observed < later.upper)).mean() >= 0.85
    assert "at row 341" in capsys.readouterr().err


def test_an_outlier_in_training_is_named_and_changes_little(tmp_path, capsys, save):
    values, found = 500 + 20 * np.sin(T[:300] / 5) + 5 * NOISE[:300], []
    for name, value in (("clean", values[77]), ("spoiled", 123_456)):
        file = save(f"{name}.csv", y=np.where(T[:300] == 77, value, values))
        results = sb.compare(file, "y", methods=[*QUICK, "mean"], out=tmp_path / name)
        band = results.forecast(1).eval("upper - lower").item()
        found.append([*ranked(results).mse.sort_index(), band])
    np.testing.assert_allclose(found[1], found[0], rtol=0.1)
    assert "123456 in column 'y', line 79" in capsys.readouterr().out
