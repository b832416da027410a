"""`learned_filter`: mending and identifying as a method, against the true model's filter."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from learning import CATALOG, FILTER, PREDICT, SMOOTH, Compass, coverage, fit, mse, sample
from signalbench.core.validation import build
from signalbench.errors import InputError
from signalbench.methods.learned_filter import LearnedFilter

AR1 = sb.NoisyAR1(phi=0.9)
ALONE = {"learns_from": "observations"}


def ratio(model, training, test, exact="extended_kalman", task=FILTER, period=None, **settings):
    """Its squared error over that of the true model's filter, and the fit."""
    fitted, best = fit("learned_filter", model, training, **settings), fit(exact, model, training)
    return mse(fitted, test, task, period) / mse(best, test, task, period), fitted


def changes(fitted, test):
    diagnostics = fitted.estimate(test[0][:5], FILTER).diagnostics
    return [
        row["change"] for row in json.loads(json.dumps(diagnostics, allow_nan=False))["changes"]
    ]


@pytest.mark.parametrize("settings", [{}, ALONE], ids=str)
def test_a_right_model_is_left_alone(settings):
    test = sample(AR1, 200, [1], missing=0.2)
    found, fitted = ratio(AR1, sample(AR1, 2000), test, "kalman", SMOOTH, **settings)
    assert changes(fitted, test) == []
    assert found == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("settings", [{}, ALONE], ids=str)
def test_correct_names_the_only_part_whose_mean_may_change(settings):
    training = sample(AR1, 2000)
    wrong = settings | {"assume": {"phi": 0.5}}
    assert changes(fit("learned_filter", AR1, training, **wrong), training) == ["phi"]
    found = changes(fit("learned_filter", AR1, training, correct="observation", **wrong), training)
    assert found and not any(name.startswith(("phi", "transition of")) for name in found)


@pytest.mark.parametrize("settings", [{}, ALONE, {"physics": False}], ids=str)
def test_angles_inputs_and_gaps(settings):
    model = Compass()
    training, test = sample(model, 2000, missing=0.2), sample(model, 2000, [1], missing=0.2)
    training[1][::7] = np.nan
    wrong = {"drag": 0, "push": 0}
    found, fitted = ratio(model, training, test, period=2 * np.pi, assume=wrong, **settings)
    assert found < 1.05
    assert not fitted.estimate(test[0], FILTER).unreliable


def test_it_keeps_hold_of_a_flow_without_noise():
    model = sb.LorenzFlow()
    training, test = sample(model, 3000), sample(model, 3000, [1])
    fitted = fit("learned_filter", model, training, physics=False)
    assert 10 * np.log10(mse(fitted, test)) < -15  # the observations' error is 0 dB
    assert 0.88 < coverage(fitted, test) < 0.99


def test_a_coarse_step_gets_the_filter_that_suits_it_once_mended():
    """On this series particles lead by chance, but with so little noise they lose later ones."""
    model = sb.LorenzFlow()
    fitted = fit("learned_filter", model, sample(model, 10_000, [4]), assume={"order": 2})
    test = sample(model, 2000, range(100, 120))
    assert 10 * np.log10(mse(fitted, test)) < -18  # the extended filter has -17.5 dB


def test_many_short_tracks_teach_it_their_start():
    model = sb.NoisyAR1(phi=1.05, noise_variance=25, initial_variance=0)
    training, test = sample(model, 5, range(300)), sample(model, 5, range(300, 500))
    assert ratio(model, training, test, "kalman", physics=False)[0] < 1.05


def test_uneven_times_and_missing_inputs_are_learned_from():
    """The state drifts by the time since the last row, and by an input that no model names."""
    random = np.random.default_rng(0)
    gaps, drive = random.uniform(0.2, 3, 1000), np.repeat(random.normal(size=500), 2)
    states = np.cumsum(gaps + drive + random.normal(0, 0.1, 1000))[:, None]
    drive[1::2] = np.nan
    series = sb.Series(states + random.normal(size=states.shape), drive[:, None], gaps.cumsum())
    fitted = fit("learned_filter", None, (series[:500], states[:500]), physics=False)
    errors = fitted.estimate(series, PREDICT).state.mean - states
    assert np.mean(errors[500:] ** 2) < 0.2  # the steady Kalman filter has 0.105


def test_live_it_gives_the_estimates_of_the_whole_series():
    """The sensor's error lasts, so the mended model has a state that is not reported."""
    series, states = sample(AR1.replace(noise_variance=0), 3000)
    errors = sb.simulate(sb.NoisyAR1(phi=0.7, process_variance=0.51), 3000, seed=5).states
    inputs = np.where(np.arange(3000) % 5, 1.0, np.nan)[:, None]
    series = sb.Series(series.observations + errors, inputs)
    fitted = fit("learned_filter", AR1, (series, states))
    assert changes(fitted, (series,)) == ["sensor_memory", "lasting_share"]
    whole, live = fitted.estimate(series[:40], FILTER).state, fitted.live(FILTER)
    for row in range(40):
        if row == 20:
            state, live = live.state(), fitted.live(FILTER)
            live.restore(state)
        live.update(series.observations[row], series.inputs[row], 1.0)
        belief = live.filtered()
        np.testing.assert_allclose(belief.mean, whole.mean[row], strict=True)
        np.testing.assert_allclose(belief.variance, whole.variance[row], strict=True)


def test_a_stored_winner_gives_the_same_predictions(tmp_path):
    series, _ = sample(AR1, 400)
    frame = pd.DataFrame({"y": series.observations[:, 0]})
    wrong = {"model": "noisy_ar1", "phi": -0.5}
    entry = {"method": "learned_filter", "assume": wrong, **ALONE}
    results = sb.compare(frame, "y", methods=[entry], test_rows=150, out=tmp_path / "out", cores=1)
    assert results.ranking.label[0] == "learned_filter"
    exact = sb.kalman_filter(AR1, frame.y).predict(1).observation.mean[:, 0]
    assert np.mean((results.apply(frame).predicted[:-1] - exact)[20:] ** 2) < 0.05
    ahead = results.forecast(steps=5)
    assert (np.diff(ahead.upper - ahead.lower) > 0).all()


@pytest.mark.parametrize(
    ("name", "settings", "knows"),
    [
        ("learned_filter", {"assume": {"phi": 0.5}}, "form and states"),
        ("learned_filter", {"physics": False, "assume": {"phi": 0.5}}, "states"),
        ("learned_filter", {"assume": {"phi": 0.5}, **ALONE}, "form"),
        ("learned_filter", ALONE, "parameters"),
        ("kalman_net", {"assume": {"phi": 0.5}}, "form and states"),
    ],
)
def test_it_says_what_it_was_handed(name, settings, knows):
    method = CATALOG.method(name)(**settings)
    assert (method.knows, method.family) == (knows, "hybrid")
    assert (method.given_model(AR1, CATALOG.models) is None) == (knows == "states")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"physics": False, **ALONE}, "learn from states"),
        ({"physics": False, "correct": "transition"}, "leave out correct"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build(LearnedFilter, settings)


def test_what_it_cannot_work_with_is_named():
    assert "physics: false" in LearnedFilter().objection(None)
    series, states = sample(AR1, 20)
    with pytest.raises(InputError, match="no value in the training rows"):
        fit("learned_filter", AR1, (series, states * np.nan))


@pytest.mark.parametrize("rows", [2, 6, 40])
@pytest.mark.parametrize("settings", [{}, {"physics": False}, ALONE], ids=str)
@pytest.mark.parametrize("value", [None, 3.0, np.nan], ids=["ordinary", "constant", "unseen"])
@pytest.mark.filterwarnings("error")
def test_scant_training_rows_still_give_finite_estimates(rows, settings, value):
    series, states = sample(AR1, rows)
    if value is not None:
        series = replace(series, observations=np.full((rows, 1), value))
    fitted = fit("learned_filter", AR1, (series, states), **settings)
    belief = fitted.estimate(sample(AR1, 10, [1])[0], SMOOTH).state
    assert np.isfinite([belief.mean, belief.variance]).all()
