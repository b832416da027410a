"""Networks on a simulator, on redrawn errors and on partial truth, against exact filters."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

import signalbench as sb
from learning import FILTER, PREDICT, HalfSeen, coverage, fit, mse, sample
from signalbench.methods.bases import network_simulation
from signalbench.methods.kalman_net import KalmanNet
from signalbench.methods.lstm import LSTM
from signalbench.networks.aids.polynomials import Polynomial
from signalbench.networks.aids.readings import Conversion
from signalbench.networks.fitting import _Fitting
from signalbench.networks.rules.base import LearningRule

SIMULATOR = {"learns_from": "simulator", "hidden_units": 16, "updates": 1000}
PRIORS = {"noise_variance": {"uniform": {"low": 0.2, "high": 20}}}


def given(fitted, test):
    return fitted.estimate(test[0][:3], FILTER).diagnostics["given"]


def test_on_a_simulator_it_nears_the_exact_filter_and_knows_when_it_is_unsure():
    model = sb.RegimeSwitching(noise_variance=9)
    test = sample(model, 1000, range(1, 11))
    ours, exact = (
        fit("lstm", model, sample(model, 1000), **SIMULATOR),
        fit("grid_filter", model, test),
    )
    assert mse(ours, test) < 1.05 * mse(exact, test)
    assert coverage(ours, test) == pytest.approx(0.95, abs=0.02)
    variances = (one.estimate(test[0], FILTER).state.variance[:, 0] for one in (ours, exact))
    assert np.corrcoef(*variances)[0, 1] > 0.95


def test_with_priors_it_adapts_to_each_sequence_without_the_true_value():
    model = sb.NoisyAR1(phi=0.9)
    ours = fit("lstm", model, sample(model, 500), priors=PRIORS, **SIMULATOR)
    assert np.isnan(ours.context.model.noise_variance) and ours.method.knows == "form"
    for noise in (1, 18):
        own = model.replace(noise_variance=noise)
        test = sample(own, 500, range(1, 9))
        middling = mse(fit("kalman", model.replace(noise_variance=6), test), test)
        assert mse(ours, test) < (mse(fit("kalman", own, test), test) + middling) / 2


def test_a_simulator_gives_one_result_for_a_seed_and_ignores_the_training_values():
    model, settings = sb.NoisyAR1(phi=0.5), SIMULATOR | {"updates": 3}
    first, second = (
        fit("lstm", model, sample(model, 2000, [k]), (PREDICT,), **settings) for k in (0, 1)
    )
    np.testing.assert_equal(first.learned, second.learned)
    found = first.estimate(sample(model, 20)[0], PREDICT)
    assert first.method.knows == "parameters" and first.method.side == "network"
    assert (found.observation.variance > found.state.variance)[1:].all()


def test_a_budget_of_updates_is_spent_whatever_the_limit_on_rounds(monkeypatch):
    fed, feed = [], LearningRule.feed
    monkeypatch.setattr(LearningRule, "feed", lambda *given: fed.append(given[-1]) or feed(*given))
    model, settings = sb.NoisyAR1(phi=0.5), SIMULATOR | {"updates": 600, "rounds": 2}
    fit("lstm", model, sample(model, 2000), **settings)
    assert [*filter(None, fed)] == [300, 300]


class Driven(sb.Model):
    input_count = 1

    def initial(self):
        return sb.Normal(0, 0)

    def transition(self, x, step):
        return sb.Normal(x + step.inputs[0] * step.dt, 0)

    def observation(self, x, step):
        return sb.Normal(x, 1)


def test_a_simulator_keeps_the_inputs_times_and_gaps_of_the_training_rows():
    times = np.cumsum([1.0, 1, 2, 3, 1, 5])
    y = np.array([[0, np.nan, 0, 0, np.nan, 0]]).T
    rows = sb.Series(y, np.arange(6.0)[:, None], times)
    training = sb.Training(sb.Series.of([rows, rows]), (FILTER,), sb.Context(0, Driven()))
    draws = network_simulation.simulator(training, {}).draw(3, np.random.default_rng(0))
    np.testing.assert_allclose(draws.states[..., 0].T, [np.cumsum([0, 1, 4, 9, 4, 25])] * 3)
    assert (np.isnan(draws.observations) == np.isnan(y)[:, None]).all()


def test_a_model_that_explodes_is_named():
    with pytest.raises(sb.InputError, match="not finite; check its parameters"):
        fit("lstm", sb.NoisyAR1(phi=3), sample(sb.NoisyAR1(), 1000), **SIMULATOR)


def test_kalman_net_learns_the_gain_from_a_simulator():
    model = sb.NoisyAR1(phi=0.9, noise_variance=10)
    ours = fit(
        "kalman_net", model, sample(model, 200), learns_from="simulator", priors=PRIORS, rounds=4
    )
    test = sample(model, 500, [1, 2])
    assert mse(ours, test) < 1.15 * mse(fit("kalman", model, test), test)
    with pytest.raises(ValueError, match="learns_from: simulator"):
        KalmanNet(priors=PRIORS)


class Duffing(sb.Model):
    """A precise signal: both states are read to about a hundredth of their spread."""

    def initial(self):
        return sb.Normal([1, 0], 0.01)

    def known_inputs(self, step):
        return [sympy.cos(0.12 * step.index)]

    def transition(self, x, step):
        speed = x[1] + 0.1 * (x[0] - x[0] ** 3 - 0.3 * x[1] + 0.5 * step.inputs[0])
        return sb.Normal([x[0] + 0.1 * speed, speed], 1e-6)

    def observation(self, x, step):
        return sb.Normal(x, 1e-4)


def test_an_observer_and_redrawn_errors_bring_a_precise_signal_near_the_extended_filter():
    model, settings = Duffing(), {"learns_from": "states", "hidden_units": 16}
    training, test = sample(model, 3000), sample(model, 1000, [1, 2])
    aided, plain = (
        fit("lstm", model, training, rounds=4, **settings, **more) for more in ({}, {"aids": ()})
    )
    assert given(aided, test) == ["an observer to correct", "sensor errors drawn afresh"]
    assert "an observer to correct" not in given(plain, test)
    assert (
        mse(aided, test) < 1.25 * mse(fit("extended_kalman", model, test), test) < mse(plain, test)
    )
    assert coverage(aided, test) == pytest.approx(0.95, abs=0.03)
    test[0].observations[np.arange(2000) % 200 >= 170] = np.nan  # it never met a gap in training
    assert coverage(aided, test) > 0.9


@pytest.mark.parametrize("flaw", ["lasting", "growing"])
def test_errors_that_last_or_follow_the_state_are_not_redrawn(flaw):
    series, states = sample(Duffing(), 3000)
    errors = series.observations - states
    errors = errors + np.roll(errors, 1, axis=0) if flaw == "lasting" else errors * states
    training = replace(series, observations=states + errors), states
    fitted = fit("lstm", Duffing(), training, learns_from="states", rounds=1)
    assert given(fitted, training) == ["an observer to correct"]


def test_weights_are_shared_only_where_the_sites_are_alike():
    model = sb.Lorenz96(10, process_variance=0.01)
    series, states = sample(model, 1500)
    ring = fit("preparation", model, (series, states), learns_from="states")
    test = sample(model, 400, [1])
    assert "weights shared around a ring" in given(ring, test)
    assert mse(ring, test) < 1.6 * mse(fit("extended_kalman", model, test), test)
    learned = fit("lstm", model, (series, states), learns_from="states", updates=750)
    assert mse(learned, test) < 1.02 * mse(ring, test)  # feeding back too soon is 12% worse
    units = 1.5 ** np.arange(10)
    training = replace(series, observations=series.observations * units), states * units[::-1]
    unlike = fit("preparation", model, training, learns_from="states")
    assert "weights shared around a ring" not in given(unlike, test)


def test_a_ring_whose_sites_are_seen_in_turn_shares_its_weights_too():
    model = HalfSeen(16, process_variance=0.01, noise_variance=0.25)
    ring = fit("preparation", model, sample(model, 1500), learns_from="states")
    test = sample(model, 400, [1])
    assert "weights shared around a ring" in given(ring, test)
    assert mse(ring, test) < 2.5 * mse(fit("extended_kalman", model, test), test)


def test_levels_that_only_a_prior_sets_apart_do_not_spoil_the_first_rows():
    model, priors = sb.Ricker(), {"log_r": {"uniform": {"low": 2, "high": 4}}}
    fitted = fit("preparation", model, sample(model, 2000), learns_from="simulator", priors=priors)
    assert given(fitted, sample(model, 3)) == ["a running level", "the readings' ranks"]
    offsets = fitted.learned["filter_0.decoder.offset"]
    assert len(offsets) > 20 and np.ptp(offsets[10:]) == 0


def test_stepwise_regression_finds_terms_whose_factors_do_nothing_alone():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (4000, 4))
    exact = np.column_stack([3 + x[:, 0] * x[:, 1] * x[:, 2], x[:, 3] ** 4])
    noisy = exact + 0.01 * random.normal(size=exact.shape)
    noisy[::2, 1] = np.nan
    polynomial = Polynomial.fit(x, noisy, np.arange(4)[None], 6)
    assert np.abs(polynomial(x) - exact).max() < 0.01 and len(polynomial.factors) < 16


@pytest.mark.parametrize("full_turn", [2 * np.pi, 360])
def test_readings_are_converted_where_that_makes_the_states_linear(full_turn):
    random = np.random.default_rng(0)
    states = random.normal(size=(500, 3))
    x, y, z = (states - [0.5, 0, 0] + 0.01 * random.normal(size=(500, 3))).T
    angles = np.array([np.arctan2(x, y), np.arctan2(z, np.hypot(x, y))]) * full_turn / (2 * np.pi)
    spherical = np.column_stack([*angles, np.sqrt(x**2 + y**2 + z**2)])
    converted = Conversion.fit(spherical, states).converted(spherical)
    np.testing.assert_allclose(np.sort(converted, axis=1), np.sort([x, y, z], axis=0).T, atol=1e-9)
    assert Conversion.fit(np.column_stack([x, y, z]), states) is None


def test_a_bearing_that_is_in_a_product_is_not_also_read_alone():
    rows, states = sample(sb.CoordinatedTurn(), 100, range(200))
    assert np.ptp(rows.observations[:, 1]) > 6
    assert len(Conversion.fit(rows.observations, states).factors) == 2


TRACK = sb.LinearGaussian(
    transition_matrix=[[0.95, 1], [0, 0.9]],
    observation_matrix=[[1, 0]],
    process_covariance=[[0.1, 0], [0, 0.1]],
    noise_covariance=[[25]],
    initial_mean=[0, 0],
    initial_covariance=[[100, 0], [0, 0.5]],
)


@pytest.mark.parametrize("name", ["lstm", "kalman_net"])
def test_truth_for_one_state_and_a_third_of_the_rows_of_several_recordings_is_enough(name):
    (series, states), test = sample(TRACK, 1500, range(4)), sample(TRACK, 1000, [7, 8])
    states[:, 1] = states[np.arange(6000) % 3 > 0] = states[-300:] = np.nan
    fitted = fit(name, TRACK, (series, states), learns_from="states", rounds=5)
    ours, exact = (
        one.estimate(test[0], FILTER).state for one in (fitted, fit("kalman", TRACK, test))
    )
    squares = [np.mean((one.mean - test[1])[:, 0] ** 2) for one in (ours, exact)]
    assert squares[0] < 1.2 * squares[1]
    assert ours.variance[:, 0].mean() == pytest.approx(squares[0], rel=0.3)
    assert np.isnan(ours.mean[:, 1]).all() == (name == "lstm")  # only a model can name that state


@pytest.mark.parametrize("method", [LSTM(learns_from="states"), KalmanNet()], ids=type)
def test_no_truth_at_all_is_refused(method):
    series, states = sample(TRACK, 50)
    with pytest.raises(sb.InputError, match="true"):
        method.fit(sb.Training(series, (FILTER,), sb.Context(0, TRACK), np.nan * states))


def test_a_network_that_diverges_while_it_steers_the_observer_learns_beside_it(monkeypatch):
    tried, trained = [], _Fitting.trained

    def unstable(self, report, steers=False):
        tried.append(steers)
        if steers:
            raise FloatingPointError
        return trained(self, report)

    monkeypatch.setattr(_Fitting, "trained", unstable)
    model = HalfSeen(16)
    fitted = fit("lstm", model, sample(model, 500), learns_from="states", updates=5)
    assert tried == [True, False] and not fitted.learned["filter_0.steers"]
