"""Which filter is chosen for a model."""

import pytest

import signalbench as sb
from signalbench.filters.choice import candidates, choose
from signalbench.models.problem import prepare


def problem_of(model, steps=60):
    return prepare(model, sb.simulate(model, steps).observations)


@pytest.mark.parametrize(
    ("model", "how"),
    [
        (sb.NoisyAR1(), "Kalman filter"),
        (sb.RegimeSwitching(), "finite-state filter"),
        (sb.NonlinearGrowth(), "grid filter"),
        (sb.Lorenz(), "extended Kalman filter"),
    ],
)
def test_the_plainest_filter_that_serves_is_chosen(model, how):
    problem = problem_of(model)
    chosen = choose([problem])
    assert chosen.how.startswith(how) and not chosen.run(problem).unreliable


def test_a_score_of_the_callers_own_decides():
    problem = problem_of(sb.Lorenz())
    rivals = [one for one in candidates(problem) if not one.random]
    chosen = choose([problem], among=rivals, score=lambda runs: 10.0 * ("unsc" in runs[0].name))
    assert chosen.method == "unscented_kalman"
