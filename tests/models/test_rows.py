"""Readings that share a time, and inputs that are blank where their reading is."""

import numpy as np
import pytest

import signalbench as sb


class Gauges(sb.Model):
    """A walk with a known push, seen by two gauges of known gain."""

    input_count = 3

    def initial(self):
        return sb.Normal(0, 4)

    def transition(self, x, step):
        return sb.Normal(x + step.inputs[0] * step.dt, 0.3 * step.dt)

    def observation(self, x, step):
        return sb.Normal(step.inputs[1:] * x, [0.5, 2])


def test_readings_that_share_a_time_count_as_one_row():
    times = np.cumsum(np.arange(1, 9) / 3)
    run = sb.simulate(Gauges(), 8, times=times)
    y, inputs = run.observations.repeat(2, axis=0), run.inputs.repeat(2, axis=0)
    y[::2, 1] = inputs[::2, 2] = y[1::2, 0] = inputs[1::2, 1] = np.nan
    joined = sb.kalman_filter(Gauges(), run.observations, inputs=run.inputs, times=times)
    apart = sb.kalman_filter(Gauges(), y, inputs=inputs, times=times.repeat(2))
    np.testing.assert_allclose(apart.mean[1::2], joined.mean)
    assert apart.log_likelihood == pytest.approx(joined.log_likelihood)


@pytest.mark.parametrize("column", [0, 2], ids=["the transition's", "a present reading's"])
def test_an_input_that_is_used_cannot_be_blank(column):
    y, inputs = np.ones((4, 2)), np.ones((4, 3))
    y[2, 0] = inputs[2, column] = np.nan
    with pytest.raises(sb.InputError, match="input is not finite at row 3"):
        sb.kalman_filter(Gauges(), y, inputs=inputs)


def test_a_model_without_a_time_step_cannot_have_rows_at_one_time():
    with pytest.raises(sb.InputError, match=r"row 3.*use step\.dt"):
        sb.extended_kalman_filter(sb.NonlinearGrowth(), np.zeros(3), times=[0, 1, 1])
