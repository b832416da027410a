"""A filter that draws one line through a curved sensor is flagged where that goes wrong."""

import numpy as np
import pytest
import sympy

import signalbench as sb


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
