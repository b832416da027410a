"""A network is flagged when it has lost the signal, over a whole series and live, and only then."""

from dataclasses import replace

import numpy as np
import pytest

import signalbench as sb
from learning import FILTER, PREDICT, fit, sample

STATES = {"learns_from": "states"}
CASES = {
    "columns": (sb.NoisyAR1(phi=0.5), FILTER, STATES, lambda y, rows: y + 12),
    "observer": (sb.Lorenz(noise_variance=0.01), FILTER, STATES, lambda y, rows: y * 1.5),
    "predictor": (sb.NoisyAR1(phi=0.5), PREDICT, {}, lambda y, rows: y + 30 * np.sin(rows / 5)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_flag_is_raised_soon_after_the_signal_changes(case):
    model, task, settings, changed = CASES[case]
    fitted = fit("lstm", model, sample(model, 1000), (task,), rounds=1, **settings)
    rows = sample(model, 100, [1], missing=0.05)[0]
    assert not fitted.estimate(rows, task).unreliable
    y = rows.observations.copy()
    y[40:] = changed(y[40:], np.arange(60)[:, None])
    reason, live = (
        fitted.estimate(replace(rows, observations=y), task).unreliable,
        fitted.live(task),
    )
    assert "the network lost the signal" in reason
    for row, reading in enumerate(y):
        live.update(reading, rows.inputs[row], 1.0)
        assert row >= 40 or not live.unreliable
    restored = fitted.live(task)
    restored.restore(live.state())
    assert restored.unreliable == restored.predict(rows.inputs[:1], np.ones(1)).unreliable == reason


@pytest.mark.parametrize("seed", range(8))
def test_neither_an_outlier_nor_a_gap_nor_a_drift_raises_it(seed):
    random = np.random.default_rng(seed)
    model = sb.NoisyAR1(
        phi=[0.3, 0.9, 0.98, 1][seed % 4], noise_variance=10 ** random.uniform(-2, 1)
    )
    rows = sample(model, 5000, [100 + seed])[0]
    rows.observations[1000], rows.observations[2000:2100] = rows.observations[1000] + 30, np.nan
    for task, settings in ((FILTER, STATES), (sb.Task("predict", 1 + seed), {})):
        fitted = fit("tlfn", model, sample(model, 1000, [seed]), (task,), rounds=3, **settings)
        assert not fitted.estimate(rows, task).unreliable


def test_a_forecast_from_a_lost_signal_is_flagged():
    model, task, _, changed = CASES["predictor"]
    fitted, rows = fit("lstm", model, sample(model, 1000), (task,), rounds=1), sample(model, 103)[0]
    rows.observations[100:] = np.nan
    assert not fitted.forecast(rows[:100], rows[100:]).unreliable
    rows.observations[40:] = changed(rows.observations[40:], np.arange(63)[:, None])
    assert "lost the signal" in fitted.forecast(rows[:100], rows[100:]).unreliable
