"""Finite states, switching models and mixtures, against sums over every path of the regime."""

import itertools

import numpy as np
import pytest
import sympy
from scipy import stats
from scipy.special import logsumexp
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import signalbench as sb
from signalbench.filters.finite import arrays

STAY = np.array([[0.9, 0.1], [0.3, 0.7]])


class TwoMeans(sb.Model):
    def initial(self):
        return sb.Categorical([0.75, 0.25])

    def transition(self, x, step):
        return sb.Categorical(sb.choose(x, STAY))

    def observation(self, x, step):
        return sb.Normal(3 * x, 2)


def test_a_finite_chain_agrees_with_statsmodels():
    y = sb.simulate(TwoMeans(), 200).observations
    peer = MarkovRegression(y, 2).smooth([*STAY[:, 0], 0, 3, 2])
    run = sb.grid_filter(TwoMeans(), y)
    assert run.log_likelihood == pytest.approx(peer.llf, abs=1e-9)
    assert run.regimes.tolist() == [[0], [1]]
    assert run.probabilities == pytest.approx(peer.filtered_marginal_probabilities)
    assert run.smoothed_probabilities == pytest.approx(peer.smoothed_marginal_probabilities)
    assert run.to_frame().probability_1.to_numpy() == pytest.approx(run.mean[:, 0])
    high = (run.probabilities[:-3] @ np.linalg.matrix_power(STAY, 3))[:, 1]
    ahead = run.predict(3).observation
    assert ahead.mean[3:, 0] == pytest.approx(3 * high)
    assert ahead.variance[3:, 0] == pytest.approx(2 + 9 * high * (1 - high))


def test_a_chain_of_arrays_is_that_of_the_model():
    y = sb.simulate(TwoMeans(), 50).observations
    run = sb.grid_filter(TwoMeans(), y)
    fits = stats.norm.logpdf(y, [0, 3], 2**0.5)
    filtered, predicted, log_densities = arrays.forward(np.array([0.75, 0.25]), STAY, fits)
    assert log_densities == pytest.approx(run.log_densities)
    assert arrays.backward(STAY, filtered, predicted) == pytest.approx(run.smoothed_probabilities)


class Lagged(TwoMeans):
    """The mean depends on the last three regimes, which the state carries as copies."""

    def initial(self):
        return [sb.Bernoulli(0.25)] * 3

    def transition(self, x, step):
        return [sb.Bernoulli(0.1 + 0.6 * x[0]), sb.Exactly(x[:2])]

    def observation(self, x, step):
        return sb.Normal(3 * x[0] - x[1] + 0.5 * x[2], 2)


class LaggedByDraw(Lagged):
    def transition(self, x, step):
        return sb.Exactly([step.draw(sb.Bernoulli(0.1 + 0.6 * x[0])), x[0], x[1]])


@pytest.mark.parametrize("model", [Lagged(), LaggedByDraw()], ids=type)
def test_copies_of_a_regime_are_filtered_exactly(model):
    y = np.array([0.3, 2.5, 3.1, -0.8, 0.2])
    paths = np.array(list(itertools.product(range(2), repeat=8)))
    prior = np.where(paths[:, :3], 0.25, 0.75).prod(axis=1)
    moves = STAY[paths[:, 2:-1], paths[:, 3:]]
    fits = stats.norm.pdf(y, 3 * paths[:, 3:] - paths[:, 2:-1] + 0.5 * paths[:, 1:-2], 2**0.5)
    weights, run = prior * (moves * fits).prod(axis=1), sb.grid_filter(model, y)
    assert run.log_likelihood == pytest.approx(np.log(weights.sum()))
    assert run.smooth().mean[:, 0] == pytest.approx(weights @ paths[:, 3:] / weights.sum())
    drawn = run.paths(200)
    assert (drawn[:, 1:, 1:] == drawn[:, :-1, :2]).all()


class Survivors(sb.Model):
    """Counts whose odds of survival change with the row."""

    def initial(self):
        return sb.Binomial(3, 0.5)

    def transition(self, x, step):
        return sb.Binomial(3, (1 + x) / (4 + step.index))

    def observation(self, x, step):
        return sb.Binomial(x, 0.8)


def test_a_chain_that_changes_with_time_sums_over_every_path():
    y = np.array([1, np.nan, 2, 0, 1])
    paths = np.array(list(itertools.product(range(4), repeat=6)))
    moves = stats.binom.pmf(paths[:, 1:], 3, (1 + paths[:, :-1]) / np.arange(5, 10))
    fits = np.where(np.isnan(y), 1, stats.binom.pmf(y, paths[:, 1:], 0.8))
    weights = stats.binom.pmf(paths[:, 0], 3, 0.5) * (moves * fits).prod(axis=1)
    run = sb.grid_filter(Survivors(), y)
    assert run.log_likelihood == pytest.approx(np.log(weights.sum()))
    assert run.smooth().mean[:, 0] == pytest.approx(weights @ paths[:, 1:] / weights.sum())


def test_a_row_that_no_state_explains_is_named():
    run = sb.grid_filter(Survivors(), [1, 4, 1])
    assert run.log_likelihood == -np.inf
    assert "row 2 is impossible" in run.unreliable


SLOPES, NOISES = [0.9, -0.5], [0.2, 3.0]


class Switching(sb.Model):
    """The new regime chooses the dynamics of the second component."""

    def initial(self):
        return [sb.Categorical([0.75, 0.25]), sb.Normal(1, 2)]

    def transition(self, x, step):
        regime = step.draw(sb.Categorical(sb.choose(x[0], STAY)))
        moved = sb.Normal(sb.choose(regime, SLOPES) * x[1], sb.choose(regime, NOISES))
        return [sb.Exactly(regime), moved]

    def observation(self, x, step):
        return sb.Normal(x[1], 0.5)


class AsMixture(Switching):
    def transition(self, x, step):
        each = [[sb.Exactly(k), sb.Normal(SLOPES[k] * x[1], NOISES[k])] for k in range(2)]
        return sb.Mixture(sb.choose(x[0], STAY), each)


class Jumps(sb.Model):
    """The same with no memory of the regime, which then need not be a state."""

    def initial(self):
        return sb.Normal(1, 2)

    def transition(self, x, step):
        return sb.Mixture([0.75, 0.25], [sb.Normal(SLOPES[k] * x, NOISES[k]) for k in range(2)])

    def observation(self, x, step):
        return sb.Normal(x, 0.5)


def over_paths(y, stay):
    """The log-likelihood, and the smoothed regime and level. Given a path, all is Gaussian."""
    steps, weights, means = len(y), [], []
    for path in itertools.product(range(2), repeat=steps):
        prior = ([0.75, 0.25] @ stay)[path[0]] * stay[path[:-1], path[1:]].prod()
        loadings = [np.eye(steps + 1)[0]]  # on x_0 and on each row's noise
        for t, regime in enumerate(path, 1):
            loadings.append(SLOPES[regime] * loadings[-1] + np.eye(steps + 1)[t])
        loading = np.array(loadings[1:])
        mean, spread = loading[:, 0], loading * [2, *np.take(NOISES, path)] @ loading.T
        seen = spread + 0.5 * np.eye(steps)
        weights.append(np.log(prior) + stats.multivariate_normal(mean, seen).logpdf(y))
        means.append([path, mean + spread @ np.linalg.solve(seen, y - mean)])
    total = logsumexp(weights)
    return total, *np.average(means, axis=0, weights=np.exp(weights - total))


@pytest.mark.parametrize(
    ("model", "stay"),
    [(Switching(), STAY), (AsMixture(), STAY), (Jumps(), np.array([[0.75, 0.25]] * 2))],
    ids=["drawn", "mixture", "no memory"],
)
def test_a_switching_model_sums_over_every_path(model, stay):
    y = np.array([0.5, 1.2, -3.0, 2.5, 2.0, 1.7])
    log_likelihood, regime, level = over_paths(y, stay)
    run = sb.grid_filter(model, y)
    assert not run.unreliable
    assert run.log_likelihood == pytest.approx(log_likelihood, abs=1e-7)
    assert run.smooth().mean[:, -1] == pytest.approx(level, abs=1e-7)
    if run.regimes is not None:
        assert run.smoothed_probabilities[:, 1] == pytest.approx(regime, abs=1e-7)
        assert run.probabilities[-1, 1] == pytest.approx(regime[-1], abs=1e-7)
        assert set(run.upper[:, 0]) <= {0, 1}


@pytest.mark.parametrize("run_filter", [sb.extended_kalman_filter, sb.unscented_kalman_filter])
@pytest.mark.parametrize("model", [TwoMeans(), AsMixture(), sb.RegimeSwitching()], ids=type)
def test_a_kalman_filter_refuses_regimes(run_filter, model):
    with pytest.raises(sb.InputError, match="chooses its formulas by a regime"):
        run_filter(model, [1.0])


def test_but_it_takes_a_count_that_enters_smoothly():
    assert sb.extended_kalman_filter(Survivors(), [1, 2]).mean.shape == (2, 1)


class Drawn(Jumps):
    def transition(self, x, step):
        return sb.Exactly(x + sympy.sin(step.draw(sb.Normal(0, 1))))


class Skewed(Jumps):
    def transition(self, x, step):
        return sb.Gamma(2, 1 + x**2)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(Drawn(), "has no density, since it draws"), (Skewed(), "Gamma in Skewed.transition is not")],
)
def test_no_other_transition_is_taken_for_a_gaussian(model, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.grid_filter(model, [1.0])
