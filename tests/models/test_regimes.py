"""Copies of a regime are regimes, however they are spelt."""

import itertools

import numpy as np
import pytest
import sympy
from scipy import stats

import signalbench as sb
from signalbench.models.tracing import trace

Y = [0.2, 1.4, 2.9, np.nan, 0.8, -0.3]


def rise(regime):
    return 0.2 + 0.7 * regime


def lagged(transition, start=None):
    class Lagged(sb.Model):
        def initial(self):
            return start or sb.Bernoulli([0.3] * 3)

        def transition(self, x, step):
            return transition(x, step)

        def observation(self, x, step):
            return sb.Normal(x[0] + 2 * x[1] - x[2], 0.5)

    return Lagged()


def exact_log_likelihood():
    """Over every path of regimes."""
    total = 0
    for path in itertools.product([0, 1], repeat=3 + len(Y)):
        s = np.array(path)
        chances = stats.bernoulli.pmf(s, np.r_[[0.3] * 3, rise(s[2:-1])])
        fits = stats.norm.pdf(Y, s[3:] + 2 * s[2:-1] - s[1:-2], 0.5**0.5)
        total += chances.prod() * np.nanprod(fits)
    return np.log(total)


@pytest.fixture(scope="module")
def exact():
    return exact_log_likelihood()


@pytest.mark.parametrize(
    "transition",
    [
        lambda x, step: [sb.Bernoulli(rise(x[0])), sb.Exactly(x[:2])],
        lambda x, step: [sb.Bernoulli(rise(x[0])), sb.Normal(x[0] ** 2, 0), sb.Bernoulli(x[1])],
        lambda x, step: sb.Exactly([1 - step.draw(sb.Bernoulli(1 - rise(x[0]))), *x[:2]]),
        lambda x, step: sb.Mixture(
            [1 - rise(x[0]), rise(x[0])],
            [sb.Exactly([s, sb.choose(x[0], [0, 1]), sympy.Min(x[1], 1)]) for s in (0, 1)],
        ),
    ],
    ids=["copied", "with no variance", "drawn", "mixed"],
)
def test_lagged_regimes_have_their_exact_likelihood(transition, exact):
    model = lagged(transition)
    assert len(trace(model).finite_states) == 8
    assert sb.grid_filter(model, Y).log_likelihood == pytest.approx(exact)


def test_a_copy_is_a_regime_beside_a_continuous_state_and_a_counter_is_not():
    start = [sb.Bernoulli(0.5), sb.Exactly([0, 0]), sb.Normal(0, 1)]
    symbolic = trace(
        lagged(
            lambda x, step: [
                sb.Bernoulli(0.5),
                sb.Exactly([2 * x[0] - 1, x[2] + x[0]]),
                sb.Normal(x[3], 1),
            ],
            start,
        )
    )
    assert {i: own.tolist() for i, own in symbolic.regimes.items()} == {0: [0, 1], 1: [-1, 0, 1]}
    assert [one.discrete for one in symbolic.state_support] == [True, True, False, False]
    assert symbolic.finite_states is None
