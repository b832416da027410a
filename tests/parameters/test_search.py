"""The one search, on surfaces whose tops are known."""

import numpy as np
import pytest

from signalbench.parameters.search import maximise


def test_it_leaves_a_plateau_and_needs_no_scales():
    def objective(x):
        return -50 * (np.exp(x[0]) - 2) ** 2 - ((x[1] - 1e9) / 1e7) ** 2 - (1e6 * x[2] - 1) ** 2

    top = maximise(objective, [np.array([-40.0, 0, 0])])
    assert not top.unreliable and top.point == pytest.approx([np.log(2), 1e9, 1e-6], rel=1e-3)


@pytest.mark.parametrize("form", ["sum", "rows", "gradient"])
@pytest.mark.parametrize("seed", range(3))
def test_a_regression_on_any_scales_has_its_estimates_and_covariance(form, seed):
    random = np.random.default_rng(seed)
    design = (random.normal(size=(80, 5)) + 3) * 10.0 ** random.uniform(-5, 5, 5)
    y = design @ (random.normal(size=5) / design.std(axis=0)) + random.normal(size=80)

    def rows(b):
        return -((y - design @ b) ** 2) / 2

    def gradient(b):
        return float(rows(b).sum()), (y - design @ b) @ design

    objective = rows if form == "rows" else lambda b: rows(b).sum()
    top = maximise(objective, [np.zeros(5)], gradient if form == "gradient" else None)
    solver = np.linalg.pinv(design / design.std(axis=0)) / design.std(axis=0)[:, None]
    errors = np.linalg.norm(solver, axis=1)
    assert not top.unreliable and (abs(top.point - solver @ y) < 0.01 * errors).all()
    assert np.sqrt(top.covariance.diagonal()) == pytest.approx(errors, rel=0.01)


def test_it_steps_off_a_saddle_that_no_axis_shows():
    top = maximise(lambda x: -((x[0] * x[1] - 3) ** 2) - x @ x / 10, [np.zeros(2)])
    assert top.point[0] * top.point[1] == pytest.approx(2.9, abs=0.01)


def test_a_rough_surface_is_climbed_over_its_jumps():
    def objective(x):
        jumps = 0.3 * np.sin(1e5 * x.sum()) + 0.3 * np.cos(7e4 * x[0])
        return jumps - ((x[0] - 40) ** 2 + (x[1] + x[0]) ** 2 / 9) / 2

    top = maximise(objective, [np.zeros(2)], tolerance=0.5)
    assert abs(top.point[0] - 40) < 1.5 and abs(top.point.sum()) < 4.5


def test_it_says_when_there_is_no_top():
    assert "rules out" in maximise(lambda x: x[0] if x[0] < 1 else np.nan, [np.zeros(1)]).unreliable
    assert maximise(lambda x: x[0] - x[1] ** 2, [np.zeros(2)]).unreliable
    assert maximise(lambda x: -np.inf, [np.zeros(2)]).value == -np.inf


def test_a_kink_is_a_top():
    top = maximise(lambda x: -abs(x[0] - 2) - 3 * abs(x[1] - x[0]), [np.zeros(2)])
    assert not top.unreliable and top.point == pytest.approx([2, 2], abs=0.01)


def test_a_narrow_top_is_found_beside_a_broad_one_that_holds_the_highest_starts():
    def objective(x):
        return np.logaddexp(-x @ x / 2, 5 - 12.6 * (x - 2.5) @ (x - 2.5))

    top = maximise(objective, np.mgrid[-3:4, -3:4].reshape(2, -1).T)
    assert top.point == pytest.approx([2.5, 2.5], abs=0.01)
    assert [rival.value for rival in top.rivals] == pytest.approx([0], abs=1e-3)
