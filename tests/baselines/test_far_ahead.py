"""Forecasts many steps ahead, of series as businesses have them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import signalbench as sb
from fitting import fitted, series
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.theta import Theta
from signalbench.preparation.periods import find_periods, shared_calendar
from signalbench.preparation.series import Preparation
from signalbench.report import write

DAYS = (7, 365.25)
every = pytest.mark.parametrize(
    "method", [ETS(), ARIMA(), Theta(), Ensemble()], ids=lambda method: type(method).__name__
)


def ahead(method, values, steps, inputs=None, calendar=DAYS):
    """The last `steps` of the values, from the others."""
    whole = replace(series([*values[:-steps], *[np.nan] * steps], inputs), calendar=calendar)
    return fitted(method, whole[:-steps]).forecast(whole[:-steps], whole[-steps:])


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "write_figures", lambda *_: [])
    return lambda frame, **options: sb.compare(frame, "y", out=tmp_path / "out", cores=1, **options)


@every
def test_a_planned_promotion_has_its_whole_effect(method):
    rng = np.random.default_rng(0)
    promotion = np.append(rng.random(240) < 0.05, np.arange(20) >= 15).astype(float)
    usual = 80 + np.resize(6 * rng.normal(size=7), 260)
    belief = ahead(method, usual + 25 * promotion + 2 * rng.normal(size=260), 20, promotion)
    assert np.mean(belief.mean[15:, 0] - usual[-5:]) == pytest.approx(25, abs=2)  # 3 errors


@pytest.mark.parametrize("calendar", [DAYS, ()], ids=["dated", "numbered"])
def test_the_yearly_season_does_not_fade(calendar):
    t = np.arange(1300)
    signal = 150 + 0.01 * t + 30 * np.cos(2 * np.pi * t / 365.25 + 1) + 5 * (t % 7 == 2)
    values = signal + 6 * np.random.default_rng(1).normal(size=1300)
    belief = ahead(Ensemble(), values, 200, calendar=calendar)
    assert np.sqrt(np.mean((belief.mean[:, 0] - signal[-200:]) ** 2)) < 3


def test_a_new_series_has_the_yearly_season_of_its_dates(compare):
    def frame(start, rows, seed):
        days = pd.date_range(start, periods=rows)
        wave = 100 + 30 * np.cos(2 * np.pi * days.to_julian_date().to_numpy() / 365.25)
        noise = 3 * np.random.default_rng(seed).normal(size=rows)
        return pd.DataFrame({"day": days, "y": wave + noise}), wave

    results = compare(frame("2020-01-01", 1100, 0)[0], methods=["ets"], test_rows=50)
    new, wave = frame("2018-05-20", 160, 1)
    ahead = results.forecast(120, new[:40])
    assert np.abs(ahead.predicted - wave[40:]).max() < 3  # where the wave moves by up to 50


def test_a_long_run_drift_outlasts_a_pause():
    """The slope is 1 on average, and its departures from that die away by a tenth a row."""
    rng, missed = np.random.default_rng(8), []
    for _ in range(10):
        slope = 1 + lfilter([1], [1, -0.9], 0.3 * rng.normal(size=400))
        end = 200 + slope[200:].argmin()
        values = np.append(slope[:end].cumsum() + 0.1 * rng.normal(size=end), np.zeros(60))
        missed.append(np.diff(ahead(ETS(power=1), values, 60, calendar=()).mean[-2:, 0]) - 1)
    assert np.abs(np.mean(missed)) < 0.5  # without a drift it misses by 1 or more


@pytest.mark.parametrize(("rows", "period"), [(120, 10), (320, 28)])
def test_a_cycle_that_drifts_is_seldom_taken_for_a_season(rows, period):
    feedback = [1, -2 * 0.975 * np.cos(2 * np.pi / period), 0.975**2]
    noise = np.random.default_rng(1000).normal(size=(50, 300 + rows))
    assert sum(bool(find_periods(one)) for one in lfilter([1], feedback, noise)[:, 300:]) <= 2


def test_no_effect_is_seen_in_random_walks_beside_unrelated_inputs():
    rng = np.random.default_rng(2)
    walks = (series(rng.normal(size=800).cumsum(), rng.normal(size=(800, 3))) for _ in range(20))
    found = [Preparation.fit(replace(one, calendar=DAYS)).effects[0] for one in walks]
    assert sum(bool(one.season or len(one.weights)) for one in found) <= 1


def test_sporadic_demand_is_forecast_as_well_as_by_its_mean():
    rng, ours, means = np.random.default_rng(3), [], []
    for chance in np.linspace(0.05, 0.3, 10):
        sold = (rng.random(150) < chance) * rng.integers(1, 6, 150).astype(float)
        ours.append(ahead(Ensemble(), sold, 30).mean.mean() - 3 * chance)
        means.append(sold[:-30].mean() - 3 * chance)
    assert np.mean(np.square(ours)) < 1.5 * np.mean(np.square(means))


@every
def test_steady_growth_without_a_season_is_continued(method):
    values = 20 * np.exp(0.04 * np.arange(75) + 0.02 * np.random.default_rng(4).normal(size=75))
    belief = ahead(method, values, 12, calendar=())
    lower, upper = (end[:, 0] for end in belief.band())
    assert np.abs(belief.mean[:, 0] / values[-12:] - 1).max() < 0.1
    assert np.mean((lower < values[-12:]) & (values[-12:] < upper)) > 0.8


@pytest.mark.parametrize("method", [Autoregression(), Ensemble()], ids=["own", "ensemble"])
def test_short_tracks_are_predicted_near_the_floor(method):
    rng = np.random.default_rng(5)
    speeds = 4 * rng.normal(size=(60, 1)) + np.cumsum(0.1 * rng.normal(size=(60, 25)), axis=1)
    tracks = [series(one) for one in speeds.cumsum(axis=1) + rng.normal(size=(60, 25))]
    test = Series.of(tracks[30:])
    belief = fitted(method, Series.of(tracks[:30])).estimate(test, Task("predict", 1)).observation
    squares = ((belief.mean - test.observations) ** 2).reshape(30, 25)
    # A line through the rows so far has 6, 3.3 and 2.5 at first; the steady filter has 1.57.
    assert squares[:, 2:5].mean() < 1.5 * 3.95 and squares[:, 8:].mean() < 1.3 * 1.57


@pytest.mark.parametrize("period", [0, 4, 7, 12])
def test_series_show_together_a_season_that_few_show_alone(period):
    rng = np.random.default_rng(period)
    walks = 0.3 * rng.normal(size=(40, 48)).cumsum(axis=1) + rng.normal(size=(40, 48))
    patterns = [np.resize(0.7 * rng.normal(size=period or 1), 48) for _ in walks]
    assert shared_calendar(walks + patterns, ()) == ((period,) if period else ())


def test_every_item_of_every_store_gets_a_forecast_that_joins_its_frame(compare):
    rng, days = np.random.default_rng(6), pd.date_range("2025-01-01", periods=40)
    sold = {(1, "a"): 9 + rng.normal(size=40), (2, "a"): 30 + rng.normal(size=40)}
    sold |= {(1, "none"): np.zeros(40), (2, "late"): np.array([5.0, 7, 6, 6])}

    def frame(sold):
        return pd.concat(
            pd.DataFrame({"day": days[-len(y) :], "store": store, "sku": sku, "y": y})
            for (store, sku), y in sold.items()
        )

    results = compare(
        frame(sold), id=["store", "sku"], methods=["previous_value", "ets", "ensemble"]
    )
    for items, data in ((sold, None), (more := sold | {(3, "new"): np.array([50.0])}, frame(more))):
        found = results.forecast(2, data).set_index(["store", "sku"])
        assert (found.groupby("id").time.min() == pd.Timestamp("2025-02-10")).all()
        means = found.predicted.groupby(["store", "sku"]).mean().to_dict()
        assert means == pytest.approx({key: y.mean() for key, y in items.items()}, abs=1.5)


def test_a_filter_that_predicts_a_file_has_the_same_help_with_outliers_and_bands(compare):
    rng = np.random.default_rng(7)
    values = np.abs(rng.normal(size=200).cumsum()) + rng.exponential(size=200)
    spoiled, found = np.where(np.arange(200) == 60, 5e4, values), []
    for y in (values, spoiled):
        results = compare(pd.DataFrame({"y": y}), methods=["kalman"], replace=True)
        found.append(results.scores.mse.mean())
        assert min(results.predictions.lower.min(), results.forecast(60).lower.min()) >= 0
    assert found[1] == pytest.approx(found[0], rel=0.05)
    live = results.live()
    beliefs = [live.update(value) for value in spoiled[:80]]
    whole = results.apply(pd.DataFrame({"y": spoiled[:80]}))[1:]
    np.testing.assert_allclose([one.upper[0] for one in beliefs], whole.upper, rtol=1e-6)
