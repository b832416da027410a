"""A sequence gives the same predictions whole, in blocks of any size, and live."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from fitting import series
from signalbench.core.beliefs import joined
from signalbench.core.memory import Memory
from signalbench.core.tasks import Task
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Context, Method, Training
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.hmm import HMM
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.structural import Structural
from signalbench.methods.theta import Theta
from signalbench.preparation import interventions

EVERY = [Mean(), PreviousValue(), SeasonalNaive(), Autoregression(), ETS(), ARIMA(), Theta()]
EVERY += [Structural(), HMM(hidden_states=2)]


class Foreign(Method):
    """A member that is not resumable."""

    def learn(self, training):
        return ETS().learn(training)

    def estimate(self, fitted, series, task):
        return ETS().estimate(fitted, series, task)


def eventful(rng, rows=330):
    """A week and an input, with an outlier, gaps, a spike, and shifts of which one fades."""
    t, inputs = np.arange(rows), rng.normal(size=rows)
    values = 60 + np.resize(5 * rng.normal(size=7), rows) + 3 * inputs + rng.normal(size=rows)
    values += 40 * (t > 170) + 12 * (t > 230) * 0.9 ** np.abs(t - 230) + 90 * (t == 290)
    values[[0, 1, 9, 171, 172, *range(200, 212)]], values[50] = np.nan, 900
    return series(values, inputs)


def in_blocks(estimator, whole, horizons, rng):
    memory, parts = Memory(), []
    ends = np.unique([0, *rng.integers(len(whole), size=len(whole) // 8), 1, 2, 3, len(whole)])
    for first, stop in pairwise(ends):
        memory = Memory.of(memory.arrays())
        parts.append(estimator.method.resume(estimator, whole[first:stop], horizons, memory))
    return [joined([one.observation for one in same]) for same in zip(*parts, strict=True)]


def assert_same(one, other):
    for name, part in one.arrays().items():
        np.testing.assert_allclose(part, other.arrays()[name], rtol=1e-6, atol=1e-7, err_msg=name)


def fit(method, training, horizon=1):
    return method.fit(Training(training, (Task("predict", horizon),), Context(0)))


@pytest.mark.parametrize("method", EVERY, ids=lambda method: type(method).__name__)
def test_blocks_of_any_size_give_the_whole_pass(method):
    rng = np.random.default_rng(0)
    whole = eventful(rng)
    estimator = fit(method, whole[:150], horizon=8)
    pieces = in_blocks(estimator, whole, [1, 8], rng)
    for piece, estimate in zip(pieces, estimator.predict(whole, [1, 8]), strict=True):
        assert_same(piece, estimate.observation)


@pytest.mark.parametrize("seed", range(3))
def test_so_do_they_where_alarms_run_out_and_rows_close(monkeypatch, seed):
    for name, value in {"STRETCH": 150, "MOST_ALARMS": 3, "OPEN_ROWS": 25}.items():
        monkeypatch.setattr(interventions, name, value)
    rng = np.random.default_rng(seed)
    jumps = 14 * rng.normal(size=(2, 500)) * (rng.random((2, 500)) < 0.02) * (np.arange(500) > 80)
    values = rng.normal(size=500) + jumps[0] + jumps[1].cumsum()
    whole = series(np.where(rng.random(500) < 0.1, np.nan, values))
    estimator = fit(Autoregression(differenced=False), whole[:80])
    (estimate,) = estimator.predict(whole, [3])
    assert estimate.diagnostics["level_shifts"]
    assert_same(*in_blocks(estimator, whole, [3], rng), estimate.observation)


@pytest.mark.parametrize("first", [0, 20])
def test_so_do_they_with_a_long_season_in_any_phase(first):
    rng = np.random.default_rng(1)
    values = 9 * np.sin(2 * np.pi * np.arange(260) / 52.18) + rng.normal(size=260)
    whole = replace(series(values), calendar=(52.18,))
    estimator = fit(ETS(), whole[:150])
    (estimate,) = estimator.predict(whole[first:], [4])
    assert estimate.diagnostics["periods"] == [[52.18]]
    assert np.mean((estimate.observation.mean[-100:, 0] - values[-100:]) ** 2) < 1.5
    assert_same(*in_blocks(estimator, whole[first:], [4], rng), estimate.observation)


@pytest.mark.parametrize(("horizon", "foreign"), [(1, ()), (1, (Foreign(),)), (3, (Foreign(),))])
def test_a_live_ensemble_gives_its_estimates_and_forecasts_across_a_restore(horizon, foreign):
    whole, task = eventful(np.random.default_rng(2))[110:180], Task("predict", horizon)
    members = (PreviousValue(), Autoregression(), Theta(), *foreign)
    estimator = fit(Ensemble(members=members), eventful(np.random.default_rng(2))[10:110], horizon)
    expected, live = estimator.estimate(whole, task).observation, estimator.live(task)
    for row in range(60):
        live.update(whole.observations[row], whole.inputs[row], 1.0)
        if row % 13 == 0:
            state, live = live.state(), estimator.live(task)
            live.restore(state)
            found = live.predict(whole.inputs[row + 1 :][:horizon], np.ones(horizon))
            assert_same(found.observation, expected[row + horizon])
    if not foreign:
        future = replace(whole[60:], observations=np.full((10, 1), np.nan))
        ahead = estimator.forecast(whole[:60], future)
        assert_same(live.predict(future.inputs, np.ones(10)).observation, ahead[-1])


def test_what_a_live_forecaster_carries_stops_growing():
    values = np.random.default_rng(3).normal(size=9000).cumsum()
    estimator, memory, sizes = fit(ARIMA(), series(values[:200])), Memory(), []
    for block in np.split(values, 90):
        estimator.method.resume(estimator, series(block), [1, 4], memory)
        sizes.append(sum(array.size for array in memory.arrays().values()))
    assert sizes[-1] == sizes[30]
