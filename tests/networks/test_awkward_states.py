"""Networks that estimate states, on random linear problems of awkward shapes and scales."""

from dataclasses import replace

import numpy as np
import pytest

import signalbench as sb
from learning import FILTER, SMOOTH, fit, sample

TASKS = [FILTER, sb.Task("predict", 2), SMOOTH]


def problem(seed):
    random = np.random.default_rng(seed)
    n, m = random.integers(1, 4, 2)
    turn = np.linalg.qr(random.normal(size=(n, n)))[0] if seed % 2 else np.eye(n)
    unit = 10.0 ** random.choice([-9, 0, 7])
    model = sb.LinearGaussian(
        transition_matrix=turn * random.choice([0.99, 0.999, 1]),
        observation_matrix=random.normal(size=(m, n)) + 2 * np.eye(m, n),
        process_covariance=np.eye(n) * unit**2,
        noise_covariance=np.eye(m) * unit**2 * random.choice([1e-12, 1, 9]),
        initial_mean=np.zeros(n),
        initial_covariance=np.eye(n) * unit**2 * 100,
    )
    steps, count = [(140, 1), (1500, 1), (12, 60), (30, 20), (300, 4), (3, 200)][seed % 6]
    missing = random.choice([0, 0.3])
    return model, (sample(model, steps, range(k, k + count), missing) for k in (0, 1000))


@pytest.mark.parametrize("seed", range(12))
def test_an_observer_is_finite_and_no_worse_than_the_levels_that_it_replaces(seed):
    (model, (training, test)), task = problem(seed), TASKS[seed // 4 % 3]
    if seed % 4 == 0:  # an input and a state that never move
        training, test = (
            (replace(rows, inputs=np.ones((len(rows), 1))), np.column_stack([x, 0 * x[:, 0] + 5]))
            for rows, x in (training, test)
        )
    errors = []
    for name, more in (("lstm", {"rounds": 1, "hidden_units": 4}), ("preparation", {"aids": ()})):
        fitted = fit(name, model, training, (task,), learns_from="states", **more)
        belief = fitted.estimate(test[0], task).state
        assert np.isfinite(belief.band()).all()
        errors.append(np.mean((belief.mean - test[1]) ** 2))
    assert errors[0] < 1.5 * errors[1]
