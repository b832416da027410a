"""The C of the Kalman, ensemble and grid filters, under the sanitizers and on odd sizes."""

from sanitizers import run_sanitized

CODE = """
import numpy as np
import signalbench as sb
from signalbench.models.tracing import trace

two_sensors = sb.LinearGaussian(observation_matrix=[[1], [2]], input_matrix=1)
many = sb.LinearGaussian(np.eye(11), np.ones((9, 11)), None, 1 + np.eye(9))
for run_filter, model, size in (
    (sb.kalman_filter, sb.LinearGaussian(), {}),
    (sb.kalman_filter, many, {}),
    (sb.unscented_kalman_filter, sb.Lorenz96(sites=7), {}),
    (sb.kalman_filter, two_sensors, {"robust": True}),
    (sb.iterated_kalman_filter, sb.NonlinearGrowth(), {"lag": 2}),
    (sb.switching_kalman_filter, sb.RegimeSwitching(), {}),
    (sb.ensemble_kalman_filter, many, {"members": 5, "localisation": 1, "lag": 1}),
    (sb.ensemble_kalman_filter, two_sensors, {"members": 2}),
    (sb.grid_filter, two_sensors, {"points": 33}),
    (sb.grid_filter, sb.RegimeSwitching(), {}),
):
    symbolic = trace(model)
    for steps in (1, 7):
        y, u = np.ones((steps, symbolic.observation_size)), np.ones((steps, symbolic.input_size))
        y[1:3, 0], y[4:5], y[6:] = np.nan, np.nan, 1e4
        run = run_filter(model, y, inputs=u, **size)
        run.unreliable
        if hasattr(run, "innovations"):
            run.paths(3)
        print(np.isfinite(run.smooth().mean + run.predict(9).state.mean).all())
"""


def test_no_sanitizer_objects():
    assert run_sanitized(CODE).split() == ["True"] * 20
