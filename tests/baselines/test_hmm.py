import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.stats import norm

from fitting import predicted, series
from signalbench.baselines import baum_welch
from signalbench.baselines.hidden_markov import Chain, mixture_quantiles
from signalbench.core.beliefs import LEVELS
from signalbench.core.memory import Memory
from signalbench.methods.hmm import HMM

TRANSITION = np.array([[0.95, 0.05], [0.1, 0.9]])


def peer(means, variances):
    model = GaussianHMM(2, init_params="")
    model.startprob_, model.transmat_ = np.array([2 / 3, 1 / 3]), TRANSITION
    model.means_, model.covars_ = np.array(means, float), np.array(variances, float)
    return model


@pytest.mark.parametrize("horizon", [1, 3])
def test_predictions_follow_from_the_posterior_of_the_rows_so_far(horizon):
    means, variances = np.array([[0.0, 1.0], [2.0, -1.0]]), np.array([[1.0, 2.0], [0.5, 1.0]])
    model = peer(means, variances)
    values, _ = model.sample(50, random_state=0)
    chain = Chain(model.startprob_, TRANSITION, means[:, :, None], variances)
    mean = chain.predict(values, values[:, :0], [horizon], Memory())[0].mean
    for rows in (1, 7, 40):
        probabilities = model.predict_proba(values[:rows])[-1]
        exact = probabilities @ np.linalg.matrix_power(TRANSITION, horizon) @ means
        np.testing.assert_allclose(mean[rows + horizon - 1], exact, atol=1e-10)


def test_the_fit_is_that_of_hmmlearns_own_gaussian_model():
    model = peer([[-1], [1]], [[0.3], [0.6]])
    values, _ = model.sample(3000, random_state=1)
    chain = baum_welch.fit(series(values), 2, iterations=100)
    model.fit(values)
    order = np.argsort(chain.weights[:, 0, 0])
    np.testing.assert_allclose(chain.weights[order, 0], model.means_, atol=0.005)
    np.testing.assert_allclose(chain.variances[order], model.covars_[:, 0], atol=0.005)
    np.testing.assert_allclose(chain.transition[order][:, order], model.transmat_, atol=0.005)


def test_transitions_are_learned_though_a_third_of_the_rows_is_missing():
    values, _ = peer([[-1], [1]], [[0.1], [0.1]]).sample(4000, random_state=2)
    values[np.random.default_rng(0).random(4000) < 1 / 3] = np.nan
    chain = baum_welch.fit(series(values), None, iterations=100)
    # The standard error of the rarer state's chance of staying is about 0.01.
    np.testing.assert_allclose(np.sort(np.diag(chain.transition)), [0.9, 0.95], atol=0.03)


@pytest.mark.parametrize(
    ("means", "variances"), [([[0], [8]], [[1], [1]]), ([[0], [0]], [[1], [25]])]
)
def test_regimes_of_level_or_of_spread_are_found_and_bands_hold(means, variances):
    values, _ = peer(means, variances).sample(4000, random_state=3)
    estimate = predicted(HMM(), values, trained=2000)
    lower, upper = estimate.observation.band()
    assert estimate.diagnostics["hidden_states"] == 2
    covered = ((lower < values) & (values < upper))[2000:].mean()
    assert covered == pytest.approx(0.95, abs=3 * np.sqrt(2 * 0.95 * 0.05 / 2000))


@pytest.mark.parametrize("states", [1, 2, 9])
def test_a_mixtures_quantiles_have_their_probabilities_below_them(states):
    random = np.random.default_rng(states)
    shares = random.dirichlet(np.full(states, 0.3), 300)
    means = random.normal(0, 20, (300, states, 2))
    variances = 10 ** random.uniform(-4, 2, (states, 2))
    quantiles = mixture_quantiles(shares, means, variances)
    each = norm.cdf(quantiles[:, None], means[..., None], np.sqrt(variances)[..., None])
    below = np.einsum("tk,tkjl->tjl", shares, each)
    np.testing.assert_allclose(below, np.broadcast_to(LEVELS, below.shape), atol=2e-9, rtol=0)
