"""`learned_filter` on each kind of wrong model, against the filter that knows the true one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from learning import CATALOG, FILTER, PREDICT, SMOOTH, Compass, chosen, coverage, fit, mse, sample
from signalbench.core.validation import build
from signalbench.errors import InputError
from signalbench.methods.learned_filter import LearnedFilter

QUIET = {"noise_variance": 0.01, "process_variance": 1e-4}
AR1 = sb.NoisyAR1(phi=0.9)
ALONE = {"learns_from": "observations"}


def ratio(model, training, test, exact="extended_kalman", task=FILTER, period=None, **settings):
    """Its squared error over that of the true model's filter, and the fit."""
    fitted, best = fit("learned_filter", model, training, **settings), fit(exact, model, training)
    return mse(fitted, test, task, period) / mse(best, test, task, period), fitted


@pytest.mark.parametrize(
    ("truth", "settings", "limit"),
    [
        ({"order": 3}, {"assume": {"order": 2}}, 1.08),
        ({"order": 2, "rotation": 1}, {"assume": {"rotation": 0}}, 1.02),
        ({"order": 2}, {"physics": False}, 1.12),
        ({"order": 3}, {"assume": {"order": 2}, "correct": "transition", **ALONE}, 1.25),
        (
            {"order": 2, "rotation": 1},
            {"assume": {"rotation": 0}, "correct": "observation", **ALONE},
            1.05,
        ),
    ],
    ids=["step", "sensor", "no physics", "step, from observations", "sensor, from observations"],
)
def test_it_mends_the_lorenz_model(truth, settings, limit):
    model = sb.Lorenz(**truth, **QUIET)
    training, test = sample(model, 4000), sample(model, 2000, [1])
    found, fitted = ratio(model, training, test, **settings)
    assert found < limit
    assert mse(fitted, test, SMOOTH) < 0.6 * mse(fitted, test)
    assert 0.9 < coverage(fitted, test) < 0.97
    assert not fitted.estimate(test[0], FILTER).unreliable


def test_it_keeps_hold_of_a_flow_without_noise():
    model = sb.LorenzFlow()
    training, test = sample(model, 5000), sample(model, 3000, [1])
    fitted = fit("learned_filter", model, training, assume={"order": 2})
    assert 10 * np.log10(mse(fitted, test)) < -15  # the observations' error is 0 dB
    assert coverage(fitted, training, SMOOTH) == pytest.approx(0.95, abs=0.002)
    assert 0.88 < coverage(fitted, test, SMOOTH) < 0.99


@pytest.mark.parametrize("settings", [{}, {"correct": "transition", **ALONE}], ids=str)
def test_a_right_model_is_left_alone(settings):
    test = sample(AR1, 200, [1], missing=0.2)
    found, fitted = ratio(AR1, sample(AR1, 2000), test, "kalman", SMOOTH, **settings)
    assert chosen(fitted, test) == ("gaussian", "none", "none")
    assert found == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("settings", [{}, {"correct": "transition", **ALONE}], ids=str)
def test_wrong_noise_alone_changes_no_mean(settings):
    training, test = sample(AR1, 4000), sample(AR1, 2000, [1])
    wrong = {"process_variance": 0.05, "noise_variance": 4}
    found, fitted = ratio(AR1, training, test, "kalman", assume=wrong, **settings)
    assert chosen(fitted, test) == ("gaussian", "noise", "noise")
    assert found < 1.02


def test_only_the_named_part_has_its_mean_corrected():
    training = sample(AR1, 2000)
    fitted = fit("learned_filter", AR1, training, assume={"phi": 0.5}, correct="observation")
    assert chosen(fitted, training)[1:] == ("noise", "none")


@pytest.mark.parametrize("settings", [{}, {"correct": "transition", **ALONE}], ids=str)
def test_angles_inputs_and_gaps(settings):
    model = Compass()
    training, test = sample(model, 4000, missing=0.2), sample(model, 2000, [1], missing=0.2)
    training[1][::7] = np.nan
    wrong = {"drag": 0, "push": 0}
    assert ratio(model, training, test, period=2 * np.pi, assume=wrong, **settings)[0] < 1.15


def test_many_short_tracks_teach_it_their_start():
    model = sb.NoisyAR1(phi=1.05, noise_variance=25, initial_variance=0)
    training, test = sample(model, 5, range(300)), sample(model, 5, range(300, 500))
    assert ratio(model, training, test, "kalman", physics=False)[0] < 1.05


@pytest.mark.parametrize(
    ("model", "settings", "limit"),
    [
        (sb.NonlinearGrowth(), {"physics": False}, 1.25),
        (sb.StochasticVolatility(), {"physics": False}, 1.15),
        (sb.RegimeSwitching(), {"assume": {"stay_low": 0.6, "high_mean": 7}}, 1.15),
    ],
    ids=["two modes", "noise that tells the state", "regimes"],
)
def test_it_takes_particles_where_a_gaussian_fails(model, settings, limit):
    training, test = sample(model, 3000), sample(model, 1000, [1])
    found, fitted = ratio(model, training, test, "grid_filter", particles=1000, **settings)
    assert chosen(fitted, test)[0] == "particle"
    assert found < limit


def test_a_wild_row_is_flagged_and_got_over():
    model = sb.Lorenz(order=2, **QUIET)
    fitted, (series, states) = (
        fit("learned_filter", model, sample(model, 2000)),
        sample(model, 400, [1]),
    )
    series.observations[100] = 1e9
    estimate = fitted.estimate(series, FILTER)
    assert "diverged at row 102" in estimate.unreliable
    assert np.abs(estimate.state.mean - states)[200:].max() < 0.3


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


def test_a_stored_winner_gives_the_same_predictions(tmp_path):
    series, _ = sample(AR1, 400)
    frame = pd.DataFrame({"y": series.observations[:, 0]})
    wrong = {"model": "noisy_ar1", "phi": -0.5}
    entry = {"method": "learned_filter", "assume": wrong, "correct": "transition", **ALONE}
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
        ("learned_filter", {"assume": {"phi": 0.5}, "correct": "transition", **ALONE}, "form"),
        ("learned_filter", {"correct": "transition", **ALONE}, "parameters"),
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
        (ALONE, "correct: transition or correct: observation"),
        ({"physics": False, **ALONE}, "learn from states"),
        ({"physics": False, "correct": "transition"}, "leave out correct"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build(LearnedFilter, settings)


def test_what_it_cannot_work_with_is_named():
    assert "physics: false" in LearnedFilter().objection(None)
    assert "learn from states" in LearnedFilter(correct="transition", **ALONE).objection(sb.SIR())
    series, states = sample(AR1, 20)
    with pytest.raises(InputError, match="no value in the training rows"):
        fit("learned_filter", AR1, (series, states * np.nan))


@pytest.mark.parametrize("rows", [1, 2, 6, 30])
@pytest.mark.parametrize(
    "settings", [{}, {"physics": False}, {"correct": "observation", **ALONE}], ids=str
)
@pytest.mark.parametrize("value", [None, 3.0, np.nan], ids=["ordinary", "constant", "unseen"])
@pytest.mark.filterwarnings("error")
def test_scant_training_rows_still_give_finite_estimates(rows, settings, value):
    series, states = sample(AR1, rows)
    if value is not None:
        series = replace(series, observations=np.full((rows, 1), value))
    fitted = fit("learned_filter", AR1, (series, states), **settings)
    belief = fitted.estimate(sample(AR1, 10, [1])[0], SMOOTH).state
    assert np.isfinite([belief.mean, belief.variance]).all()
