"""Networks on angles, counts and many columns, and the examples of their pages."""

import re
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML
from scipy.signal import lfilter

import signalbench as sb
from fitting import coverage, later_mse, predicted, series
from signalbench.methods.lstm import LSTM
from studies import planned

PREDICT, FILTER = sb.Task("predict", 1), sb.Task("filter")
PAGE = (Path(__file__).parents[2] / "docs" / "networks.md").read_text()


def wrapped(angles):
    return np.angle(np.exp(1j * angles))


def filtered(observations, states, trained):
    training = sb.Training(
        series(observations[:trained]), (FILTER,), sb.Context(0), states[:trained]
    )
    fitted = LSTM(learns_from="states", rounds=5).fit(training)
    return fitted.estimate(series(observations), FILTER).state


@pytest.mark.parametrize("speed", [0, 0.1], ids=["about the cut", "turning"])
def test_an_angle_is_predicted_as_well_across_the_cut_as_anywhere(speed):
    angles = wrapped(np.pi + speed * np.arange(900) + np.random.default_rng(0).normal(0, 0.05, 900))
    fitted = LSTM(rounds=5).fit(sb.Training(series(angles[:500]), (PREDICT,), sb.Context(0)))
    for later in (angles[500:], angles[501:], angles[502:]):  # from either side of the cut
        belief = fitted.estimate(series(later), PREDICT).observation[50:]
        errors, (lower, upper) = wrapped(belief.mean[:, 0] - later[50:]), belief.band()
        assert np.mean(errors**2) < 1.4 * 0.05**2
        assert np.abs(belief.mean).max() <= np.pi and (upper - lower).max() < 0.35
        assert ((lower < belief.mean) & (belief.mean < upper)).all()
    ahead = fitted.forecast(series(angles[:500]), series(np.full(80, np.nan))).mean[:, 0]
    assert np.abs(wrapped(ahead - angles[500:580])).max() < 0.3 and np.abs(ahead).max() <= np.pi


def test_a_regime_is_never_estimated_below_zero_but_a_positive_level_may_get_there():
    run = sb.simulate(sb.RegimeSwitching(), 1500, seed=0)
    level = 100.5 - 0.1 * np.arange(1500)[:, None]
    observations = np.hstack([run.observations, level + np.sin(level**2)])
    belief = filtered(observations, np.hstack([run.states, level]), 900)
    assert belief.mean[:, 0].min() >= 0 and belief.band()[0][:, 0].min() == 0
    assert np.mean((belief.mean[900:, :1] - run.states[900:]) ** 2) < 0.3 * run.states.var()
    assert belief.mean[-1, 1] == pytest.approx(level[-1, 0], abs=2)


def test_more_columns_than_units_are_estimated_better_than_by_their_readings():
    moves, noise = np.random.default_rng(0).normal(size=(2, 900, 40))
    states = lfilter([1], [1, -0.9], moves, axis=0)
    belief = filtered(states + noise, states, 600)
    assert np.mean((belief.mean - states)[600:] ** 2) < 0.9  # the floor is 0.6; the readings, 1
    found = predicted(LSTM(rounds=5), states + noise, trained=600)
    assert later_mse(found, (states + noise)[:, 0], 600) < 3.2  # the floor is 2.5; the mean, 6.3
    assert coverage(found, (states + noise)[:, 0], 600) > 0.9


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(methods:.*?)```", PAGE, re.DOTALL))
def test_the_pages_methods_are_valid(text, tmp_path):
    methods = YAML(typ="safe").load(text)
    plan = planned(tmp_path, scenarios=[{"model": "noisy_ar1"}], **methods)
    assert len({cell.contender.label for cell in plan.cells}) >= len(methods["methods"])
