"""Networks a row at a time, and as ONNX steps, against their whole-series estimates."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest

import signalbench as sb
from fitting import series
from learning import CATALOG, FILTER, PREDICT, Compass, HalfSeen, fit, sample

TIME = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=(4, 400))
SEASONAL = np.exp(0.004 * TIME + 0.3 * np.sin(TIME * np.pi / 3) + 0.02 * NOISE[0])
SHIFTED = NOISE[0] + 30 * (TIME >= 330) - 9 * (TIME >= 360)
ANGLE = np.angle(np.exp(1j * (0.2 + 0.05 * NOISE[0]).cumsum()))
QUICK, ONLINE = {"rounds": 1}, {"training": "online"}


def stepped(fitted, task, rows):
    """Each row's belief, from a stepper that is replaced by a restored one every few rows."""
    live, beliefs = fitted.live(task), []
    dt = (
        np.ones(len(rows)) if rows.times is None else np.diff(rows.times, prepend=rows.times[0] - 1)
    )
    for t in range(len(rows)):
        if task.horizon and len(ahead := rows.inputs[t : t + task.horizon]) == task.horizon:
            found = live.predict(ahead, dt[t : t + task.horizon])
            beliefs.append(found.state or found.observation)
        live.update(rows.observations[t], rows.inputs[t], dt[t])
        if t % 17 == 1:
            saved, live = live.state(), fitted.live(task)
            live.restore(saved)
        if not task.horizon:
            beliefs.append(live.filtered())
    return beliefs, live


def assert_live_equals_whole(fitted, task, rows):
    whole = fitted.estimate(rows, task)
    whole = (whole.state or whole.observation)[max(task.horizon - 1, 0) :]
    beliefs, live = stepped(fitted, task, rows)
    width = np.sqrt(whole.variance)
    for part in (
        lambda one: one.mean,
        lambda one: one.band()[0],
        lambda one: np.sqrt(one.variance),
    ):
        found = np.array([part(one) for one in beliefs])
        np.testing.assert_allclose(found / width, part(whole) / width, rtol=1e-9, atol=2e-4)
    return live


def with_gaps(rows):
    y = rows.observations.copy()
    y[:2], y[30:36], y[[50, 52], 0] = np.nan, np.nan, np.nan
    return replace(rows, observations=y)


@pytest.mark.parametrize(
    ("name", "settings", "values", "horizon"),
    [
        ("lstm", QUICK, SEASONAL, 1),
        ("gru", QUICK, SEASONAL, 8),
        ("tlfn", QUICK, 50 + 9 * NOISE[2] + NOISE[0].cumsum(), 2),
        ("tlfn", QUICK | {"gamma": 0.5}, SHIFTED, 1),
        ("narx", QUICK | {"learns_variance": True}, ANGLE, 2),
        ("transformer", QUICK | {"pooled": True}, NOISE[0].cumsum().cumsum(), 1),
        ("preparation", {}, np.column_stack([0.3 * TIME + NOISE[0], NOISE[1]]), 3),
        ("lstm", ONLINE | {"batch_size": 12, "optimizer": "ftrl"}, NOISE[0], 2),
        ("elman", QUICK | {"learning_rule": "rtrl"}, NOISE[0], 3),
        ("tlfn", ONLINE | {"learning_rule": "ekf", "hidden_units": 3}, NOISE[0], 1),
        ("distributed_tlfn", ONLINE | {"learning_rule": "temporal_backpropagation"}, NOISE[0], 2),
    ],
)
def test_live_predictions_of_observations(name, settings, values, horizon):
    whole, task = series(values, NOISE[2]), sb.Task("predict", horizon)
    fitted = CATALOG.method(name)(**settings).fit(sb.Training(whole[:300], (task,), sb.Context(0)))
    assert_live_equals_whole(fitted, task, with_gaps(whole[305:375]))


class Tracks(sb.Model):
    """A position whose speed drifts, seen at any times."""

    def initial(self):
        return sb.Normal([1e4, 30], [100, 10])

    def transition(self, x, step):
        return sb.Normal([x[0] + step.dt * x[1], x[1]], [0.01 * step.dt, 0.1 * step.dt])

    def observation(self, x, step):
        return sb.Normal(x[0], 100)


def unevenly(steps, seed):
    times = np.random.default_rng(seed).uniform(0.2, 3, steps).cumsum()
    run = sb.simulate(Tracks(), steps, seed=seed, times=times)
    return sb.Series(run.observations, run.inputs, times), run.states


@cache
def state_case(case, task=FILTER):
    """A fit whose data path has the named aid, and a test series with gaps."""
    name, settings, model, shape = {
        "a running slope": ("tlfn", {"aids": (), "gamma": 0.7}, Tracks(), (40, range(40))),
        "a running level": ("gru", {"aids": (), "learning_rule": "bptt"}, Compass(), (400, [0])),
        "converted measurements": ("lstm", {}, sb.CoordinatedTurn(), (40, range(40))),
        "its corrections fed back to the observer": (
            "lstm",
            {"updates": 5},
            HalfSeen(16),
            (500, [0]),
        ),
        "the readings' ranks": ("lstm", {"updates": 5}, sb.RegimeSwitching(), (1000, [0])),
        "angles as cosines and sines": ("lstm", {}, Compass(), (400, [0])),
        "an observer to correct": ("elman", {"updates": 5}, Tracks(), None),
    }[case]
    training = sample(model, *shape, missing=0.02) if shape else unevenly(600, 0)
    test = sample(model, 60, [99])[0] if shape else unevenly(60, 1)[0]
    if case == "a running level":  # a state with no truth, beside one that drifts with an input
        walk = training[0].inputs.cumsum(axis=0)
        rows = replace(training[0], observations=walk + training[0].observations, inputs=walk)
        training = rows, np.hstack([np.nan * walk, walk])
    learns_from = "simulator" if "ranks" in case else "states"
    fitted = fit(name, model, training, (task,), learns_from=learns_from, rounds=1, **settings)
    if "fed back" in case:  # which so little training would not have kept
        fitted.learned["filter_0.steers"] = np.array(True)
    assert case in fitted.estimate(test, task).diagnostics["given"]
    return fitted, with_gaps(test)


CASES = [
    *("a running slope", "a running level", "converted measurements"),
    *("its corrections fed back to the observer", "angles as cosines and sines"),
    *("the readings' ranks", "an observer to correct"),
]


@pytest.mark.parametrize(
    ("case", "task"),
    [*((case, FILTER) for case in CASES), (CASES[-1], sb.Task("predict", 3)), (CASES[-2], PREDICT)],
)
def test_live_estimates_of_states(case, task):
    fitted, rows = state_case(case, task)
    live = assert_live_equals_whole(fitted, task, rows)
    before = {name: part.shape for name, part in live.state().items()}
    for y, inputs in zip(rows.observations[:9], rows.inputs, strict=False):
        live.update(y, inputs, 1.0)
    grown = [name for name, part in live.state().items() if part.shape != before[name]]
    assert all(name.endswith("shape/errors") for name in grown)  # up to `SHAPE_ERRORS` of them


@pytest.mark.parametrize("task", [FILTER, sb.Task("predict", 3)], ids=str)
def test_live_kalman_net(task):
    fitted = fit("kalman_net", Compass(), sample(Compass(), 200), (task,), rounds=1, streams=4)
    assert_live_equals_whole(fitted, task, with_gaps(sample(Compass(), 60, [1])[0]))


def test_another_networks_state_is_refused():
    (fitted, rows), other = state_case(CASES[3]), state_case(CASES[2])[0].live(FILTER)
    live = fitted.live(FILTER)
    live.update(rows.observations[5], rows.inputs[5], 1.0)
    with pytest.raises(sb.InputError, match="not this network's"):
        other.restore(live.state())


@pytest.mark.parametrize("case", CASES)
def test_the_onnx_step_gives_the_whole_series_estimates(case, tmp_path):
    fitted, rows = state_case(case)
    whole = fitted.estimate(rows, FILTER).state
    scale = 1.0 + np.arange(whole.mean.shape[1])
    fitted.live(FILTER).export(tmp_path, "winner", scale)
    step = onnxruntime.InferenceSession(tmp_path / "winner.onnx")
    feed, found = {one.name: np.zeros(one.shape) for one in step.get_inputs()}, []
    dt = np.ones(len(rows)) if rows.times is None else np.diff(rows.times, prepend=0)
    for row in zip(rows.observations, rows.inputs, dt[:, None], strict=True):
        feed |= {
            name: one for name, one in zip(("y", "inputs", "dt"), row, strict=True) if name in feed
        }
        *answer, feed["state"] = step.run(["mean", "variance", "next_state"], feed)
        found.append(answer)
    mean, variance = np.swapaxes(found, 0, 1)
    width = np.sqrt(whole.variance)
    np.testing.assert_allclose(mean / width, whole.mean / width, rtol=1e-9, atol=2e-4)
    np.testing.assert_allclose(variance, scale * whole.variance, rtol=2e-4)
    assert b"signalbench/" not in (tmp_path / "winner.onnx").read_bytes()
    if case == CASES[-1]:
        lines = "\n".join(f"{y[0]},{step}" for y, step in zip(rows.observations, dt, strict=True))
        command = [sys.executable, tmp_path / "example.py"]
        printed = subprocess.check_output(command, input=lines, text=True).splitlines()
        np.testing.assert_allclose(np.loadtxt(printed, delimiter=",")[:, :2], mean)


def test_a_forecaster_is_not_exported(tmp_path):
    fitted = fit("preparation", None, (series(SHIFTED), None), (PREDICT,))
    with pytest.raises(sb.InputError, match="only a network that filters states"):
        fitted.live(PREDICT).export(tmp_path, "winner")
