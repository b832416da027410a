"""A filter that draws one line through a curved sensor is flagged where that goes wrong."""

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.methods.extended_kalman import ExtendedKalman


class Counted(sb.Model):
    gain: float

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0.6 * x, 0.64)

    def observation(self, x, step):
        return sb.Poisson(sympy.exp(3 + self.gain * x))


@pytest.mark.parametrize("function", [sb.extended_kalman_filter, sb.unscented_kalman_filter])
def test_on_counts_it_is_near_the_exact_filter_or_flagged(function):
    outcomes = set()
    for seed, gain in enumerate(np.linspace(0.1, 1.2, 12)):
        y = sb.simulate(model := Counted(gain), 200, seed=seed).observations
        run, exact = function(model, y), sb.grid_filter(model, y)
        distance = np.sum((run.mean - exact.mean) ** 2) / exact.variance.sum()
        assert distance < 1.1 or run.unreliable
        assert distance > 0.3 or not run.unreliable
        outcomes.add(bool(run.unreliable))
    assert outcomes == {True, False}


@pytest.mark.parametrize(("gain", "flagged"), [(0.2, False), (0.6, True)])
def test_live_and_in_a_study_it_has_the_same_flag(tmp_path, gain, flagged):
    y = sb.simulate(model := Counted(gain), 100, seed=1).observations
    reason = sb.extended_kalman_filter(model, y).unreliable
    assert ("far from Gaussian" in reason) == flagged
    fitted = ExtendedKalman().fit(sb.Training(sb.Series(y, y[:, :0]), (), sb.Context(0, model)))
    assert fitted.estimate(sb.Series(y, y[:, :0]), sb.Task("filter")).unreliable == reason
    first, second = (sb.live(model, "extended_kalman") for _ in range(2))
    for reading in y[:50]:
        first.update(reading)
    first.save(tmp_path / "state.npz")
    second.restore(tmp_path / "state.npz")
    for reading in y[50:]:
        second.update(reading)
    assert second.unreliable == reason
