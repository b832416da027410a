"""Every step after the data end, for one series or many."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.core.beliefs import Z95
from signalbench.report.figures import style

MONTHS = pd.period_range("2001-01", periods=400, freq="M").astype(str)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fading(rows=400, seed=0):
    values = sb.simulate(sb.NoisyAR1(phi=0.8, noise_variance=0), rows, seed=seed).observations
    return pd.DataFrame({"month": MONTHS[:rows], "y": values[:, 0]})


@pytest.mark.parametrize("horizon", [1, 6])
def test_each_step_is_the_exact_one_from_all_the_data(command, horizon):
    frame, steps = fading(), np.arange(1, 9)
    model = {"model": "noisy_ar1", "phi": 0.8, "noise_variance": 0}
    results = sb.compare(
        frame, "y", methods=[{"method": "kalman", "assume": model}], horizon=horizon
    )
    found = results.forecast(steps=8)
    assert list(found) == ["time", "predicted", "lower", "upper"]
    assert found.time.tolist() == [f"2034-{month:02}" for month in range(5, 13)]
    np.testing.assert_allclose(found.predicted, frame.y.iloc[-1] * 0.8**steps)
    spread = np.sqrt((1 - 0.64**steps) / 0.36)
    np.testing.assert_allclose(found.upper - found.predicted, Z95 * spread)
    printed = command("forecast", results.folder, "--steps", 8).out
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), found)
    past_the_end = results.apply(frame).tail(horizon)
    np.testing.assert_allclose(past_the_end.predicted, found.predicted[:horizon])


def test_new_rows_alone_give_the_forecast_of_the_whole_series():
    frame = fading()
    results = sb.compare(frame[:390], "y", methods=["autoregression"])
    whole, new = (results.forecast(3, rows) for rows in (frame, frame[390:]))
    np.testing.assert_allclose(new.predicted, whole.predicted)
    np.testing.assert_allclose(new.upper, whole.upper, atol=0.01)
    assert new.time.tolist() == whole.time.tolist() == ["2034-05", "2034-06", "2034-07"]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (pd.bdate_range("2020", periods=404).delete([30, 200, 392, 393]), {}),
        (np.append(np.sqrt(np.arange(1, 391)), 19.75 + np.arange(10) / 7), {"gaps": "ignore"}),
    ],
    ids=["holiday", "uneven"],
)
def test_new_rows_continue_uneven_times_as_the_whole_series_does(times, options):
    frame = pd.DataFrame({"time": times, "y": fading().y})
    results = sb.compare(frame[:390], "y", methods=["autoregression"], **options)
    whole, new = (results.apply(rows).tail(3) for rows in (frame[:392], frame[390:392]))
    np.testing.assert_allclose(new.predicted, whole.predicted)


def test_a_revised_row_keeps_the_history_and_a_forecast_without_it_says_so(capsys):
    frame = fading()
    results = sb.compare(frame[:390], "y", methods=["autoregression"])
    frame.loc[389, "y"] += 0.1
    for rows, alone in ((frame[386:], False), (frame[386:].assign(y=frame.y + 1), True)):
        results.forecast(1, rows)
        assert ("rests on its own rows alone" in capsys.readouterr().err) == alone


@pytest.mark.parametrize("columns", [["month", "y"], ["y"]])
def test_the_figure_shows_the_forecast_after_the_rows(columns, monkeypatch, tmp_path):
    frame, drawn = fading()[columns], []
    results = sb.compare(frame[:390], "y", methods=["autoregression"])
    monkeypatch.setattr(style, "save", lambda figure, paths: drawn.append(figure))
    for data in (None, frame[390:]):
        found = results.forecast(5, data, figure=tmp_path / "next.png")
        past, future = drawn.pop().axes[0].lines
        assert past.get_ydata()[-1] == frame.y[389 if data is None else 399]
        np.testing.assert_array_equal(future.get_ydata(), found.predicted)
        times = pd.to_datetime(found.time) if "month" in columns else found.time
        np.testing.assert_array_equal(future.get_xdata(), times)
    with pytest.raises(sb.InputError, match="a figure's name ends in"):
        results.forecast(figure="next.docx")


def test_a_winner_keeps_only_the_rows_that_it_needs_and_says_how_many():
    model = {"model": "noisy_ar1", "phi": 0.8}
    results = sb.compare(fading(), "y", methods=[{"method": "kalman", "assume": model}])
    record = json.loads((results.folder / "winners/1.json").read_text())
    assert len(np.load(results.folder / "winners/1.npz")["history"]) == record["history_rows"] < 60


def test_rows_of_known_inputs_after_the_data_are_the_future():
    promotion = np.random.default_rng(0).integers(2, size=104).astype(float)
    frame = pd.DataFrame({"t": range(104), "promotion": promotion, "y": 10 + 5 * promotion})
    frame.loc[100:, "y"] = np.nan
    results = sb.compare(frame, "y", methods=["autoregression"], known_inputs="promotion")
    found = results.forecast(4)
    assert found.time.tolist() == [100, 101, 102, 103]
    np.testing.assert_allclose(found.predicted, 10 + 5 * promotion[100:], atol=1e-3)
    with pytest.raises(sb.InputError, match="'promotion' is given for 4 of the 5 steps"):
        results.forecast(5)


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_unknown_future_of_a_measured_input_is_in_the_band(horizon):
    frame = fading().rename(columns={"y": "u"})
    frame.loc[399, "u"] = 4
    frame["y"] = 2 * frame.u.shift(1) + np.random.default_rng(0).normal(0, 0.1, len(frame))
    results = sb.compare(frame, "y", methods=["autoregression"], inputs="u", horizon=horizon)
    found, ahead = results.forecast(6), np.arange(6)
    spread = np.sqrt(0.01 + 4 * (1 - 0.64**ahead) / 0.36)
    assert (np.abs(found.predicted - 8 * 0.8**ahead) < 0.5 * spread).all()
    np.testing.assert_allclose(found.upper - found.lower, 2 * Z95 * spread, rtol=0.25)


def test_without_times_the_steps_go_on_counting_rows():
    results = sb.compare(fading()[["y"]], "y", methods=["previous_value"])
    assert results.forecast(2).time.tolist() == [401, 402]


def test_apply_says_when_rows_have_left_the_bands_and_only_then(capsys):
    frame, model = fading(), {"model": "noisy_ar1", "phi": 0.8, "noise_variance": 0}
    results = sb.compare(frame[:300], "y", methods=[{"method": "kalman", "assume": model}])
    for shift in (0, 30):
        capsys.readouterr()
        results.apply(frame.assign(y=frame.y + shift * (frame.index >= 380)))
        assert ("has left its 95% bands" in capsys.readouterr().err) == bool(shift)


@pytest.mark.parametrize("steps", [0, 1001, 1.5])
def test_a_bad_number_of_steps_is_refused(steps):
    with pytest.raises(sb.InputError, match="steps must be a whole number from 1 to 1,000"):
        sb.compare(fading(40), "y", methods=["previous_value"]).forecast(steps)


def shops():
    parts = {"007": fading(60, 1), "NA": fading(80, 2), "=big": fading(70, 3), "short": fading(3)}
    parts["=big"]["y"] *= 1000
    return parts, pd.concat(part.assign(shop=name) for name, part in parts.items())


def test_each_of_many_series_is_scored_as_it_would_be_alone(capsys):
    (parts, long), methods = shops(), ["previous_value", "autoregression", "ensemble"]
    results = sb.compare(long.sort_values("month"), "y", id="shop", methods=methods)
    assert "Series 'short' of data is left out" in capsys.readouterr().out
    found = results.forecast(3)
    assert set(found.id) == {"007", "NA", "=big", "short"} and len(found) == 12
    alone = sb.compare(parts["NA"], "y", methods=methods)
    own = found[found.id == "NA"].drop(columns="id").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, alone.forecast(3), atol=0.02 * np.ptp(parts["NA"].y))
    assert results.scores[results.scores.id == "NA"].mse.tolist() == alone.scores.mse.tolist()
    applied = results.apply(long)
    assert applied.groupby("id").size().to_dict() == {"007": 61, "NA": 81, "=big": 71, "short": 4}


@pytest.mark.parametrize(("freq", "zone"), [("MS", None), ("D", "CET"), ("h", "CET")])
def test_a_forecast_joins_the_frame_that_it_continues(freq, zone):
    times = pd.date_range(end="2024-10-27 00:00", periods=30, freq=freq, tz=zone)
    times = pd.date_range(times[0], periods=36, freq=freq)  # across a clock change
    index = pd.MultiIndex.from_product([pd.Categorical([10, -2]), times], names=["id", "time"])
    frame = pd.DataFrame({"y": fading(72).y.to_numpy()}, index)
    results = sb.compare(frame.groupby("id").head(30), "y", id="id", methods=["previous_value"])
    assert set(results.predictions.id) == set(results.ranking.id.dropna()) == {10, -2}
    assert len(results.forecast(6).merge(frame.reset_index(), on=["id", "time"])) == 12
    joined = results.apply(frame).merge(frame.reset_index(), on=["id", "time"])
    assert len(joined) == 72 and (joined.observed == joined.y).all()


def test_dates_that_look_like_decimals_stay_text():
    frame = fading(35).assign(month=pd.period_range("2020", periods=35, freq="M").strftime("%m.%Y"))
    found = sb.compare(frame, "y", methods=["previous_value"]).forecast(2)
    assert found.time.tolist() == ["12.2022", "01.2023"]


def test_a_pooled_network_is_trained_once_for_all_the_series():
    method = {"method": "tlfn", "pooled": True, "rounds": 2}
    results = sb.compare(shops()[1], "y", id="shop", methods=[method])
    # One fit ranks it, one ranks its preparation, and one is kept.
    assert len(list(results.folder.glob(".store/fits/*"))) == 3
    found = results.forecast(2).set_index("id")
    widths = found.upper - found.lower
    assert widths["=big"].min() > 100 * widths["007"].max()


@pytest.mark.parametrize("reaches_zero", [False, True])
def test_a_forecast_that_is_held_at_zero_says_so_unless_the_series_stops_there(
    capsys, reaches_zero
):
    y = np.linspace(100, 10, 60) + np.random.default_rng(0).normal(size=60)
    frame = pd.DataFrame({"y": np.maximum(y - 12 * reaches_zero, 0)})
    found = sb.compare(frame, "y", methods=[{"method": "ets", "power": 1}]).forecast(steps=30)
    assert found.predicted.iloc[-1] == 0
    assert ("held at zero" in capsys.readouterr().err) != reaches_zero
