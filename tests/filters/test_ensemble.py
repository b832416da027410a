"""The ensemble filter and smoother against Kalman's, and on models that only it can take."""

import numpy as np
import pytest

import signalbench as sb
from signalbench.methods.ensemble_kalman import EnsembleKalman
from studies import planned

NAN = np.nan
RING = sb.Lorenz96()


def random_system(seed, states, sensors, process_variance):
    """With an input, correlated sensors and gaps. The first row is missing."""
    random = np.random.default_rng(seed)
    draw = random.standard_normal
    r = draw((sensors, sensors))
    model = sb.LinearGaussian(
        0.98 * np.linalg.qr(draw((states, states)))[0],
        draw((sensors, states)),
        process_variance * np.eye(states),
        r @ r.T + np.eye(sensors),
        input_matrix=draw((states, 1)),
        feedthrough_matrix=draw((sensors, 1)),
    )
    series = sb.simulate(model, 25, seed)
    y = np.where(random.random((25, sensors)) < 0.2, NAN, series.observations)
    y[0] = y[8:11] = NAN
    return model, y, series.inputs


def from_first_row(model, run):
    """The model that starts from the moments which the members happened to have."""
    return model.replace(initial_mean=run.mean[0], initial_covariance=run.covariance[0])


def answers(run):
    near, far = run.predictions([1, 3])
    return run.filtered(), near.state, near.observation, far.state, far.observation, run.smooth()


def assert_same(ours, theirs):
    for name in ("mean", "variance"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


@pytest.mark.parametrize("inflation", [1, 1.1])
@pytest.mark.parametrize(("states", "sensors", "members"), [(3, 2, 4), (11, 5, 15), (2, 9, 30)])
def test_without_process_noise_it_is_the_kalman_filter(states, sensors, members, inflation):
    model, y, u = random_system(members, states, sensors, 0)
    run = sb.ensemble_kalman_filter(model, y, members, inflation, lag=len(y), inputs=u)
    twin = from_first_row(model, run)
    exact = sb.extended_kalman_filter(twin, y[1:], inputs=u[1:], inflation=inflation)
    np.testing.assert_allclose(run.log_densities[1:], exact.log_densities, atol=1e-9)
    np.testing.assert_allclose(run.covariance[1:], exact.covariance, atol=1e-9)
    compared = None if inflation == 1 else -1  # the two smoothers treat inflation differently
    for ours, theirs in zip(answers(run)[:compared], answers(exact)[:compared], strict=True):
        assert_same(ours[1:], theirs)


@pytest.mark.parametrize("lag", [0, 1, 4])
def test_the_smoother_sees_as_many_observed_rows_as_its_lag(lag):
    model, y, u = random_system(0, 3, 2, 0)
    run = sb.ensemble_kalman_filter(model, y, 10, 1, lag=lag, inputs=u)
    twin, smoothed = from_first_row(model, run), run.smooth()
    updates = (~np.isnan(y).all(axis=1)).cumsum()
    for t in range(1, len(y)):
        visible = np.where((updates <= updates[t] + lag)[:, None], y, NAN)
        exact = sb.kalman_filter(twin, visible[1:], inputs=u[1:]).smooth()
        assert_same(smoothed[t : t + 1], exact[t - 1 : t])


def test_with_process_noise_many_members_come_close_to_it():
    model, y, u = random_system(1, 3, 2, 0.5)
    members = 10_000
    run = sb.ensemble_kalman_filter(model, y, members, lag=len(y), inputs=u)
    exact = sb.kalman_filter(model, y, inputs=u)
    # A mean has the error of a sample mean, and that of each gain in its memory.
    error = 1 / np.sqrt(members)
    assert run.log_likelihood == pytest.approx(exact.log_likelihood, abs=5 * error * len(y) ** 0.5)
    for ours, theirs in zip(answers(run), answers(exact), strict=True):
        assert np.sqrt(np.mean((ours.mean - theirs.mean) ** 2 / theirs.variance)) < 6 * error
        assert ours.variance == pytest.approx(theirs.variance, rel=6 * np.sqrt(2) * error)


@pytest.mark.parametrize(
    ("phi", "process_variance", "lags"), [(0.5, 1, range(2)), (0.99, 0.01, range(3, 40))]
)
def test_the_default_lag_stops_before_sampling_error_spoils_the_smoother(
    phi, process_variance, lags
):
    model = sb.LinearGaussian(phi * np.eye(20), None, process_variance * np.eye(20))
    series = sb.simulate(model, 200)
    run, overlong = (
        sb.ensemble_kalman_filter(model, series.observations, 40, lag=lag) for lag in (None, 100)
    )
    errors = [
        np.mean((b.mean - series.states) ** 2) for b in (run.smooth(), run, overlong.smooth())
    ]
    assert run.lag in lags
    assert errors[0] <= min(errors[1:])


def field(side, sensors, seed):
    """A decaying random field, seen at a few places, and the distances between its places."""
    places = np.indices((side, side)).reshape(2, -1).T
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    covariance, identity = np.exp(-distances / 2), np.eye(side**2)
    seen = identity[np.random.default_rng(seed).choice(side**2, sensors, replace=False)]
    noise = 0.05 * np.eye(sensors)
    model = sb.LinearGaussian(0.95 * identity, seen, 0.1 * covariance, noise, None, covariance)
    return model, distances


@pytest.mark.parametrize(("side", "sensors"), [(1, 1), (4, 1), (8, 6)])
def test_by_default_a_field_with_few_sensors_is_filtered_as_by_kalman(side, sensors):
    model, _ = field(side, sensors, side)
    y = sb.simulate(model, 120).observations
    run, exact = sb.ensemble_kalman_filter(model, y), sb.kalman_filter(model, y)
    for ours, theirs in ((run, exact), (run.smooth(), exact.smooth())):
        assert np.mean((ours.mean - theirs.mean) ** 2 / theirs.variance) < 0.01
    assert run.variance.mean(axis=0) == pytest.approx(exact.variance.mean(axis=0), rel=0.1)
    assert not run.unreliable


def test_inflation_cannot_run_away_with_few_members_and_too_few_are_flagged():
    model, distances = field(9, 14, 0)
    series = sb.simulate(model, 300)
    runs = [
        sb.ensemble_kalman_filter(model, series.observations, 20, inflation, localisation=taper)
        for taper in (np.exp(-(distances**2) / 12), None)
        for inflation in (None, 1)
    ]
    adapted, plain = (np.mean((run.mean - series.states) ** 2) for run in runs[:2])
    assert adapted < 1.15 * plain
    assert runs[2].variance[100:].mean() < 1.03  # that of the field with no sensor at all
    assert not runs[0].unreliable
    assert runs[2].unreliable


def test_a_static_parameter_keeps_its_exact_spread():
    model = sb.LinearGaussian([[0.7, 1], [0, 1]], [[1, 0]], np.diag([1.0, 0]), 0.5)
    y = sb.simulate(model, 800).observations
    ours, exact = (
        run(model, y).variance[-1] for run in (sb.ensemble_kalman_filter, sb.kalman_filter)
    )
    assert ours == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize("width", [1e4, 1e15])
def test_after_a_wide_start_inflation_does_not_mislead_the_smoother(width):
    small = 1e-6 * np.eye(2)
    model = sb.LinearGaussian([[1, 1], [0, 1]], [[1, 0]], small, 1e-6, [0, 0], width * np.eye(2))
    y = [1, 2, 3.001, 4, 5]
    ours, exact = sb.ensemble_kalman_filter(model, y).smooth(), sb.kalman_filter(model, y).smooth()
    assert (np.abs(ours.mean - exact.mean) < np.sqrt(exact.variance)).all()


def test_a_start_too_wide_for_the_members_digits_is_flagged():
    run = sb.ensemble_kalman_filter(sb.NoisyAR1(initial_variance=1e40), [NAN, 1, 2])
    assert "at row 2 the members are so far apart" in run.unreliable


def test_only_the_seed_changes_the_result_and_no_later_row_does():
    y = sb.simulate(sb.Lorenz(), 30).observations
    whole, part, other = (
        sb.ensemble_kalman_filter(sb.Lorenz(), rows, seed=seed).mean
        for rows, seed in ((y, 1), (y[:20], 1), (y, 2))
    )
    assert (whole[:20] == part).all()
    assert (whole != other)[1:].all()


@pytest.mark.parametrize("localisation", [1, np.eye(20)], ids=["radius", "matrix"])
def test_a_localised_sensor_leaves_distant_states_alone(localisation):
    model = sb.LinearGaussian(np.eye(20), np.eye(20)[:1])
    run = sb.ensemble_kalman_filter(model, [5.0], 6, localisation=localisation)
    moved = np.abs(run.mean - run.predict().state.mean)[0] > 1e-12
    reached = [0] if np.ndim(localisation) else [0, 1, 2, 3, 17, 18, 19]
    assert np.flatnonzero(moved).tolist() == reached


@pytest.mark.parametrize(
    ("settings", "published"), [({"members": 24}, 0.18), ({"members": 7, "localisation": 4}, 0.22)]
)
def test_it_follows_lorenz_96_as_closely_as_published_filters(settings, published):
    series = sb.simulate(RING, 1200)
    run = sb.ensemble_kalman_filter(RING, series.observations, **settings)
    assert not run.unreliable
    errors = []
    for belief in (run.filtered(), run.smooth()):
        squares = (belief.mean - series.states)[400:] ** 2
        errors.append(np.sqrt(squares.mean(axis=1)).mean())
        assert np.mean(squares < 1.96**2 * belief.variance[400:]) > 0.9
    assert errors[0] < published + 0.025  # over 800 rows its standard error is about 0.006
    assert errors[1] < 0.8 * errors[0]


def test_too_few_members_lose_lorenz_96_and_say_so():
    run = sb.ensemble_kalman_filter(RING, sb.simulate(RING, 500).observations, members=7)
    assert "lost the signal" in run.unreliable
    assert "localisation" in run.unreliable


class Switching(sb.Model):
    def initial(self):
        return [sb.Bernoulli(0.5), sb.Normal(0, 1)]

    def transition(self, x, step):
        regime = step.draw(sb.Bernoulli(0.05 + 0.85 * x[0]))
        return [sb.Exactly(regime), sb.Normal(0.2 * x[1] + 3 * regime, 0.2)]

    def observation(self, x, step):
        return sb.Normal(x[1], 0.5)


class Herd(sb.Model):
    def initial(self):
        return sb.Poisson(3)

    def transition(self, x, step):
        return sb.Exactly(step.draw(sb.Binomial(x, 0.9)) + step.draw(sb.Poisson(0.3)))

    def observation(self, x, step):
        return sb.Binomial(x, 0.6)


@pytest.mark.parametrize("model", [Switching(), Herd()], ids=["regime", "count"])
def test_members_keep_to_the_values_that_a_drawn_state_can_take(model):
    series = sb.simulate(model, 300)
    run = sb.ensemble_kalman_filter(model, series.observations, 200)
    assert ("far from Gaussian" in run.unreliable) == isinstance(model, Switching)
    assert np.mean((run.mean - series.states)[:, 0] ** 2) < 0.5 * series.states[:, 0].var()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (sb.NoisyAR1(), {"members": 1}, "members must be a whole number from 2"),
        (sb.NoisyAR1(), {"inflation": 0.02}, "must be from 1"),
        (sb.NoisyAR1(), {"lag": -1}, "lag must be"),
        (sb.NoisyAR1(), {"seed": None}, "seed must be"),
        (sb.NoisyAR1(), {"localisation": 0}, "a radius above zero"),
        (sb.NoisyAR1(), {"localisation": [[1, 0], [1]]}, "1 by 1 matrix"),
        (sb.NoisyAR1(phi=1e200), {}, "no finite value at row"),
        (sb.StochasticVolatility(), {}, "does not depend on the state"),
    ],
)
def test_bad_input_is_named(model, settings, message):
    with pytest.raises(sb.InputError, match=message):
        sb.ensemble_kalman_filter(model, [1, 2, 3], **settings)


def test_the_study_method_is_the_same_filter():
    settings = {"members": 7, "inflation": 1.04, "localisation": 4, "lag": 3}
    drawn = sb.simulate(RING, 20)
    series, task = sb.Series(drawn.observations, drawn.inputs), sb.Task("smooth")
    fitted = EnsembleKalman(**settings).fit(sb.Training(series, (task,), sb.Context(5, RING)))
    run = sb.ensemble_kalman_filter(RING, series.observations, seed=5, **settings)
    assert_same(fitted.estimate(series, task).state, run.smooth())


def test_a_wrong_localisation_matrix_is_refused_when_planning(tmp_path):
    entry = {"method": "ensemble_kalman", "localisation": [[1, 0], [0, 1]]}
    with pytest.raises(sb.InputError, match="1 by 1 matrix"):
        planned(tmp_path, methods=[entry])


def test_live_it_is_the_same_filter_across_a_save():
    model = sb.Lorenz()
    y = sb.simulate(model, 30).observations
    y[7], y[11, 0] = NAN, NAN
    run, live = sb.ensemble_kalman_filter(model, y, 12, seed=3), None
    problem, ahead = run.problem, run.predict().observation
    for t, row in enumerate(y):
        saved, live = live and live.state(), EnsembleKalman(members=12).stepper(problem, 3, None)
        if saved:
            live.restore(saved)
        assert_same(live.predict(np.empty((1, 0)), np.ones(1)).observation, ahead[t])
        live.update(row, np.empty(0), 1)
        assert_same(live.filtered(), run.filtered()[t])
    assert live.log_likelihood == pytest.approx(run.log_likelihood)
    assert not live.unreliable
