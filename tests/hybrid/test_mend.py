"""`sb.mend`, against the filter that knows the true model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.signal import lfilter

import signalbench as sb
from signalbench.errors import InputError
from signalbench.hybrid.modifications import with_neutral_repairs
from signalbench.hybrid.repairs import Form
from signalbench.models.stored import from_data, to_data

AR1 = sb.NoisyAR1(phi=0.9)


class Spring(sb.Model):
    """A damped spring that may stiffen, of which both states are read, perhaps askew."""

    state_names = ("position", "speed")
    stiffening: float = 0.0
    turn: float = 0.0

    def initial(self):
        return sb.Normal([0, 0], 1)

    def transition(self, x, step):
        speed = 0.9 * x[1] - 0.3 * x[0] - self.stiffening * x[0] ** 3
        return sb.Normal([x[0] + 0.3 * speed, speed], [0.02, 0.2])

    def observation(self, x, step):
        return sb.Normal(np.array(sympy.rot_ccw_axis3(self.turn))[:2, :2] @ x, 0.2)


class Plain(sb.Model):
    """The spring, with no parameter that could stand for its flaws."""

    state_names = Spring.state_names

    def initial(self):
        return Spring().initial()

    def transition(self, x, step):
        speed = 0.9 * x[1] - 0.3 * x[0]
        return sb.Normal([x[0] + 0.3 * speed, speed], [0.02, 0.2])

    def observation(self, x, step):
        return sb.Normal(x, 0.2)


def excess(model, truth, run=sb.extended_kalman_filter):
    """Its squared error above that of the true model's filter, on a fresh series."""
    test = sb.simulate(truth, 5000, seed=99)
    size = test.states.shape[1]
    own, best = (run(one, test.observations).mean[:, :size] - test.states for one in (model, truth))
    return np.mean(own**2) / np.mean(best**2) - 1


def test_a_wrong_parameter_is_found_at_its_likeliest_value():
    y = sb.simulate(AR1, 2000).observations
    mended, fitted = sb.mend(AR1.replace(phi=0.5), y), sb.fit(AR1, y, ["phi"])
    ((name, given, value, lower, upper),) = mended.changes.to_numpy()
    assert (name, given, type(mended.model), mended.unreliable) == ("phi", 0.5, sb.NoisyAR1, "")
    expected = fitted.parameters.loc["phi"].to_numpy()[:3]
    np.testing.assert_allclose([value, lower, upper], expected, atol=0.003)


def test_a_right_model_is_seldom_changed():
    series = (sb.simulate(AR1, 300, seed=seed).observations for seed in range(60))
    changed = sum(len(sb.mend(AR1, y).changes) > 0 for y in series)
    assert changed <= 6  # at a rate of 5%, more has a chance of 3%


def test_heavy_tails_are_given_their_family():
    run = sb.simulate(AR1.replace(noise_variance=0), 1500)
    y = run.observations + np.random.default_rng(0).standard_t(3, (1500, 1))
    changes = sb.mend(AR1, y).changes.set_index("change")
    assert changes.lower["sensor_degrees"] < 3 < changes.upper["sensor_degrees"]


def test_the_degrees_of_freedom_do_not_run_off_to_where_rounding_rules():
    class Outlying(sb.NoisyAR1):
        def observation(self, x, step):
            return sb.StudentT(x, scale=2**0.5, degrees_of_freedom=3)

    y = sb.simulate(Outlying(phi=0.9), 300, seed=1000).observations
    assert 2.1 < sb.mend(AR1.replace(noise_variance=2), y).model.sensor_degrees[0] < 6


def test_a_sensor_error_that_lasts_becomes_a_state():
    truth = sb.LinearGaussian([[0.3, 0], [0, 0.9]], [[1, 1]], np.diag([1, 0.19]), [[1e-6]])
    y = sb.simulate(truth, 4000).observations
    mended, test = sb.mend(sb.NoisyAR1(phi=0.3), y), sb.simulate(truth, 5000, seed=1)
    assert "sensor_memory" in mended.changes.change.tolist()
    own, best = (sb.kalman_filter(m, test.observations).mean[:, 0] for m in (mended.model, truth))
    assert np.mean((own - test.states[:, 0]) ** 2) < 1.03 * np.mean((best - test.states[:, 0]) ** 2)


def test_a_turned_sensor_is_turned_back():
    truth = Spring(turn=0.25)
    mended = sb.mend(Plain(), sb.simulate(truth, 4000).observations)
    assert excess(Plain(), truth) > 0.3
    assert excess(mended.model, truth) < 0.03


def test_a_number_in_a_formula_is_corrected():
    class Sluggish(sb.Model):
        def initial(self):
            return sb.Normal(0, 1)

        def transition(self, x, step):
            return sb.Normal(0.4 * x, 1)

        def observation(self, x, step):
            return sb.Normal(x, 1)

    changes = sb.mend(Sluggish(), sb.simulate(AR1, 2000).observations).changes
    assert changes.change.tolist() == ["the number 0.4 in the transition"]
    assert changes.mended[0] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("substeps", [2, None])
def test_a_number_in_a_differential_equation_can_be_changed(substeps):
    def decaying(rate):
        class Decaying(Plain):
            def transition(self, x, step):
                mean = step.integrate(lambda x: -rate * x**3, x, substeps=substeps)
                return sb.Normal(mean, 1)

        return Decaying()

    amended = with_neutral_repairs(decaying(0.2), Form(), ["transition"])
    assert amended.form.numbers == ((0.2,), ())
    changed = amended.having(None, transition_numbers=np.array([0.1])).model
    own, wanted = (sb.simulate(model, 20).states for model in (changed, decaying(0.1)))
    np.testing.assert_allclose(own, wanted, atol=1e-4)


def test_jumps_are_told_from_outliers():
    random = np.random.default_rng(0)
    steps = random.normal(size=3000) * np.where(random.random(3000) < 0.04, 12, 1)
    y = lfilter([1], [1, -0.9], steps) + random.normal(size=3000)
    changes = sb.mend(AR1, y).changes.set_index("change")
    assert changes.index.tolist() == ["jump_chance", "jump_scale"]
    assert ((changes.lower < [0.04, 144]) & (changes.upper > [0.04, 144])).all()


@pytest.mark.parametrize("known", [[], ["position"], ["position", "speed"]], ids=str)
def test_a_missing_term_is_added(known):
    truth = Spring(stiffening=0.15)
    run = sb.simulate(truth, 4000)
    states = pd.DataFrame(run.states, columns=truth.state_names)[known] if known else None
    mended = sb.mend(Plain(), run.observations, states)
    assert excess(Plain(), truth) > 0.1
    assert excess(mended.model, truth) < 0.03


def test_terms_for_an_unread_state_are_flagged():
    class Stiffening(Spring):
        def observation(self, x, step):
            return sb.Normal(x[0], 0.02)

    class Soft(Plain):
        observation = Stiffening.observation

    truth = Stiffening(stiffening=0.15)
    mended = sb.mend(Soft(), sb.simulate(truth, 2000).observations)
    assert "other coordinates" in mended.unreliable
    assert mended.changes.change.str.startswith("transition of speed").all()


def test_a_gain_that_cannot_be_identified_is_flagged_unless_there_are_states():
    run = sb.simulate(AR1.replace(noise_variance=0), 3000)
    y = 1.5 * run.observations + np.random.default_rng(0).normal(size=(3000, 1))
    alone = sb.mend(AR1, y)
    assert "sensor_gain" in alone.unreliable
    assert alone.variance_factors[0] > 1.3
    helped = sb.mend(AR1, y, run.states)
    assert (helped.changes.change.tolist(), helped.unreliable) == (["sensor_gain"], "")
    assert helped.model.sensor_gain[0] == pytest.approx(1.5, abs=0.03)


@pytest.mark.parametrize("gain", [0.3, 3, 30])
def test_a_gain_far_from_one_is_flagged_too(gain):
    states = sb.simulate(AR1, 2000).states
    y = gain * states + np.random.default_rng(0).normal(size=states.shape)
    assert "sensor_gain" in sb.mend(AR1, y).unreliable


@pytest.mark.parametrize("units", [[0.01, 0.01], [1000, 1000], [1, 57.3]], ids=str)
def test_readings_in_other_units_are_converted_and_flagged(units):
    run, test = (sb.simulate(Plain(), 1500, seed=seed) for seed in (0, 1))
    mended = sb.mend(Plain(), run.observations * units)
    assert "other units" in mended.unreliable
    assert mended.model.sensor_gain == pytest.approx(units, rel=0.06)
    own = sb.kalman_filter(mended.model, test.observations * units).mean - test.states
    best = sb.kalman_filter(Plain(), test.observations).mean - test.states
    assert np.mean(own**2) < 1.03 * np.mean(best**2)


def test_a_sensor_that_levels_off_is_found_in_few_rows():
    class Levelling(sb.NoisyAR1):
        def observation(self, x, step):
            return sb.Normal(2 * sympy.atan(x / 2), self.noise_variance)

    truth, given = (kind(phi=0.9, noise_variance=0.25) for kind in (Levelling, sb.NoisyAR1))
    mended = sb.mend(given, sb.simulate(truth, 400).observations)
    assert mended.changes.change.tolist() == ["sensor_limit"]
    assert excess(mended.model, truth, sb.grid_filter) < 0.1


def test_a_variance_that_is_fitted_as_zero_leaves_bands_that_hold():
    truth = AR1.replace(noise_variance=0.02)
    runs = [sb.simulate(truth, 300, seed=seed) for seed in range(8)]
    fits = [sb.mend(AR1, run.observations, correct="transition") for run in runs]
    vanished = min(fits, key=lambda one: one.model.noise_variance)
    assert vanished.model.noise_variance < 1e-3
    claimed = sb.kalman_filter(vanished.model, runs[0].observations).variance.mean()
    assert 0.01 < claimed * vanished.variance_factors[0] < 0.1


def test_impacts_are_weighed_by_particles():
    class Ball(sb.Model):
        restitution: float = 0.7

        def initial(self):
            return sb.Normal([1, 0], 0.01)

        def transition(self, x, step):
            height, speed = x[0] + x[1] / 8, x[1] - 0.25
            thrown = sympy.Piecewise((0.5 - self.restitution * speed, height < 0), (speed, True))
            return sb.Normal([abs(height), thrown], 1e-3)

        def observation(self, x, step):
            return sb.Normal(x[0], 0.04)

    mended = sb.mend(Ball(restitution=0.5), sb.simulate(Ball(), 1000).observations)
    assert mended.filter.startswith("particle filter")
    (row,) = mended.changes.itertuples()
    assert row.change == "restitution"
    assert 0.65 < row.lower < 0.7 < row.upper < 0.75


class Rover(sb.Model):
    """Dead reckoning with a compass whose bias has no truth, and a fix now and then."""

    state_names = ("east", "north", "bias")
    input_count = 1
    fix_variance: sb.Variance = 9.0

    def initial(self):
        return sb.Normal([0, 0, 0], [1, 1, 0.02])

    def transition(self, x, step):
        heading = step.inputs[0] + x[2]
        mean = [x[0] + sympy.cos(heading), x[1] + sympy.sin(heading), x[2]]
        return sb.Normal(mean, [0.05, 0.05, 1e-6])

    def observation(self, x, step):
        return sb.Normal(x[:2], self.fix_variance)


def test_on_runs_with_partial_truth_and_lasting_errors_it_is_no_worse_than_its_input():
    def recording(seed):
        random = np.random.default_rng(seed)
        headings = random.normal(0, 0.1, (600, 1)).cumsum(axis=0)
        run = sb.simulate(Rover(fix_variance=0.01), 600, inputs=headings, seed=seed)
        errors = np.repeat(random.standard_t(3, (20, 2)), 30, axis=0) + np.array([3, 0])
        y = np.where(random.random((600, 1)) < 0.2, np.nan, run.observations + errors)
        return y, pd.DataFrame(run.states[:, :2], columns=["east", "north"]), headings

    y, states, inputs = map(list, zip(*map(recording, range(3)), strict=True))
    mended = sb.mend(Rover(), y, states, inputs=inputs).model

    def error(model):
        runs = ((sb.extended_kalman_filter(model, y, inputs=u), x) for y, x, u in tests)
        return np.mean([(run.mean[:, :2] - x.to_numpy()) ** 2 for run, x in runs])

    tests = [recording(seed) for seed in range(10, 20)]
    assert error(mended) < 0.7 * error(Rover())


def test_the_result_is_an_ordinary_model(tmp_path):
    y = sb.simulate(AR1, 1000).observations + 3
    model = sb.mend(AR1, y).model
    expected = sb.kalman_filter(AR1, y - model.sensor_offset).mean
    for same in (model, from_data(to_data(model)), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(sb.kalman_filter(same, y).mean, expected, atol=1e-9)
    np.testing.assert_allclose(sb.grid_filter(model, y).mean, expected, atol=1e-3)
    assert sb.simulate(model, 5000).observations.mean() == pytest.approx(3, abs=1)
    assert sb.fit(model, y, ["phi", "sensor_offset"]).model.phi == pytest.approx(0.9, abs=0.05)
    assert sb.mend(model, y).changes.empty
    live = sb.live(model, "kalman")
    assert live.update(y[0]).mean == pytest.approx(expected[0])
    live.export(tmp_path / "exported")
    assert (tmp_path / "exported" / "filter.h").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": np.zeros((9, 2))}, "states has 9 rows, but y has 10"),
        ({"states": np.zeros(10)}, "fill the unknown ones with NaN"),
        ({"states": pd.DataFrame({"positon": np.zeros(10)})}, "position"),
        ({"states": np.full((10, 2), np.inf)}, "a state is infinite"),
        ({"correct": "sensor"}, "part to correct"),
        ({"y": np.zeros((10, 3))}, "y has 3 columns"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        sb.mend(Plain(), **{"y": np.zeros((10, 2))} | arguments)


def test_a_large_right_model_is_not_moved_to_make_up_for_the_extended_filter():
    model = sb.Lorenz96(process_variance=0.01)
    for seed in (402, 404):  # where that filter prefers a weaker forcing
        assert sb.mend(model, sb.simulate(model, 300, seed=seed).observations).changes.empty


def test_a_repair_is_judged_by_a_filter_that_suits_it_and_not_only_the_given_model():
    run = sb.simulate(truth := sb.NonlinearGrowth(), 5000)
    given = truth.replace(process_variance=1)  # too narrow for a grid, and Gaussians lose a mode
    mended = sb.mend(given, run.observations, states=run.states).model
    assert mended.process_variance == pytest.approx(10, rel=4 * (2 / 5000) ** 0.5)
