"""The one map from unconstrained numbers to a model's parameters."""

import numpy as np
import pytest
from scipy import integrate, stats

import signalbench as sb
from signalbench.models.constraints import Simplex
from signalbench.models.prior import as_prior
from signalbench.models.space import ParameterSpace

THREE = sb.LinearGaussian(np.eye(3))
GAMMA = {"gamma": {"shape": 2, "scale": 3}}


@pytest.mark.parametrize(
    ("model", "names", "size"),
    [
        (sb.StochasticVolatility(), ["sigma", "phi"], 2),
        (THREE, ["process_covariance", "initial_mean", "transition_matrix"], 6 + 3 + 9),
    ],
)
def test_every_point_is_a_valid_model_and_can_be_found_again(model, names, size):
    space = ParameterSpace.of(model, names)
    points = np.random.default_rng(0).normal(size=(20, size))
    for free, vector in zip(points, space.parameters(points), strict=True):
        assert space.allowed(free) is not None
        again = space.symbolic.values(model.replace(**space.values(vector)))
        np.testing.assert_allclose(space.locate(again), free, atol=1e-6)


def test_entries_are_labelled_row_by_row():
    space = ParameterSpace.of(sb.LinearGaussian(np.eye(2)), ["transition_matrix"])
    assert space.labels[:2] == ["transition_matrix[0,0]", "transition_matrix[0,1]"]
    assert space.values(space.parameters(np.arange(4.0)))["transition_matrix"][0] == [0, 1]


def test_a_value_on_its_bound_is_moved_inside():
    model = sb.LinearGaussian(np.eye(2), None, [[1, 1], [1, 1]], np.zeros((2, 2)))
    space = ParameterSpace.of(model, ["process_covariance", "noise_covariance"])
    assert space.allowed(space.locate(space.symbolic.values(model))) is not None


@pytest.mark.parametrize("name", ["phi", "sigma"])
@pytest.mark.parametrize("prior", [GAMMA, {"normal": {"mean": -0.5, "variance": 2}}])
def test_a_cut_prior_integrates_to_one(name, prior):
    space = ParameterSpace.with_priors(sb.StochasticVolatility(), {name: prior})
    mass, _ = integrate.quad(lambda x: np.exp(space.log_prior(np.array([x]))[0]), -30, 30)
    assert mass == pytest.approx(1, abs=1e-5)


def test_a_covariances_prior_is_uniform_over_correlation_matrices():
    """Then each correlation of three components is 2 Beta(3/2, 3/2) - 1."""
    space = ParameterSpace.with_priors(THREE, {"process_covariance": GAMMA})
    free = np.zeros((4000, 6))
    free[:, 3:] = stats.logistic.rvs(size=(4000, 3), random_state=0)
    logs = [space.log_prior(x)[0] - stats.logistic.logpdf(x[3:]).sum() for x in free]
    weights, matrices = np.exp(logs), space.entries(free).reshape(-1, 3, 3)
    for i, j in [(1, 0), (2, 0), (2, 1)]:
        square = np.average((matrices[:, i, j] / matrices[:, 0, 0]) ** 2, weights=weights)
        assert square == pytest.approx(0.25, abs=0.02)


def test_gamma_priors_on_probabilities_make_a_dirichlet():
    domain, shapes = Simplex.of((3,)), [0.5, 2, 4]
    priors = domain.priors([as_prior({"gamma": {"shape": a, "scale": 1}}) for a in shapes])
    shares = np.array([0.2, 0.7])
    ours = sum(prior.log_density([x]) for prior, x in zip(priors, shares, strict=True))
    exact = stats.dirichlet.logpdf(domain.entries(shares), shapes) + np.log(1 - shares[0])
    assert ours == pytest.approx(exact)
    assert domain.coordinates(domain.entries(shares)) == pytest.approx(shares)


def test_a_list_of_priors_must_fit_the_parameter():
    assert ParameterSpace.with_priors(THREE, {"initial_mean": [GAMMA] * 3}).size == 3
    with pytest.raises(sb.InputError, match=r"initial_mean: give one prior, or one for each entry"):
        ParameterSpace.with_priors(THREE, {"initial_mean": [GAMMA] * 2})


def test_draws_from_priors_keep_to_what_the_model_allows():
    priors = {"phi": sb.Normal(0.5, 1), "sigma": GAMMA}
    space = ParameterSpace.with_priors(sb.StochasticVolatility(), priors)
    phi, sigma, _ = space.draw(2000, np.random.default_rng(0)).T
    assert stats.kstest(phi, stats.truncnorm(-1.5, 0.5, 0.5).cdf).pvalue > 1e-3
    assert stats.kstest(sigma, stats.gamma(2, scale=3).cdf).pvalue > 1e-3


class Hidden(sb.Model):
    moves: sb.Matrix = ((0.9, 0.1), (0.2, 0.8))
    first: float = 0.5
    sd: float = 1.0
    slope: float = 1.0

    def initial(self):
        return sb.Bernoulli(self.first)

    def transition(self, x, step):
        return sb.Categorical(sb.choose(x, self.moves))

    def observation(self, x, step):
        return sb.Normal(self.slope * x, self.sd**2 * self.slope**2)


def test_bounds_follow_from_how_the_model_uses_a_parameter():
    space = ParameterSpace.of(Hidden(), ["first", "sd", "slope", "moves"])
    bounds = [interval[:2] for interval in space.intervals]
    assert bounds == [(0, 1), (0, np.inf), (-np.inf, np.inf), (0, 1), (0, 1)]
    moves = space.values(space.parameters(np.arange(5.0)))["moves"]
    assert np.sum(moves, axis=1) == pytest.approx([1, 1])
