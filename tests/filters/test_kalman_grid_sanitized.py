"""The C of the Kalman family and the grid filter, under the sanitizers and on odd sizes."""

from sanitizers import run_sanitized

CODE = """
import numpy as np
import signalbench as sb

two_sensors = sb.LinearGaussian(observation_matrix=[[1], [2]], input_matrix=1)
three_states = sb.LinearGaussian(np.eye(3), [[1, 0, 1]], np.ones((3, 3)))
for run_filter, model, size in (
    (sb.kalman_filter, two_sensors, {}),
    (sb.unscented_kalman_filter, three_states, {}),
    (sb.grid_filter, two_sensors, {"points": 33}),
):
    for steps in (1, 7):
        series = sb.simulate(model, steps)
        y = series.observations
        y[1:3, 0], y[4:5] = np.nan, 1e4
        run = run_filter(model, y, inputs=series.inputs, **size)
        print(np.isfinite(run.smooth().mean + run.predict(9).state.mean).all())
"""


def test_no_sanitizer_objects():
    assert run_sanitized(CODE).split() == ["True"] * 6
