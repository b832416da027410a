"""A model that cannot be, or that an algorithm cannot handle, gets a message with the cause."""

import numpy as np
import pytest
import sympy

import signalbench as sb


def model(transition=lambda x, step: sb.Normal(x, 1), observation=lambda x: sb.Normal(x, 1)):
    class Mine(sb.Model):
        def initial(self):
            return sb.Exactly(5)

        def transition(self, x, step):
            return transition(x, step)

        def observation(self, x, step):
            return observation(x)

    return Mine()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sb.Binomial(-1, 0.5), "trials must be a whole number, zero or more, not -1"),
        (lambda: sb.Binomial(2.5, 0.5), "trials must be a whole number"),
        (lambda: sb.Bernoulli(1.2), "probability must be from 0 to 1, not 1.2"),
        (lambda: sb.Poisson(-3), "rate must be zero or more"),
        (lambda: sb.NegativeBinomial(3, 0), "dispersion must be above zero"),
        (lambda: sb.Categorical([0.5, 0.6]), "sum to 1, not .0.5, 0.6"),
        (lambda: sb.Categorical([1.5, -0.5]), "must be zero or more"),
        (lambda: sb.Mixture([0.5, 0.4], [sb.Normal(0, 1)] * 2), "weights must .* sum to 1"),
        (lambda: sb.Mixture([1], [sb.Normal(0, 1)] * 2), "one for each weight"),
        (lambda: model(lambda x, step: x + 1), "not a distribution.*sb.Exactly"),
        (lambda: model(lambda x, step: step.repeat(abs, x, 2.5)), "times must be a whole number"),
    ],
)
def test_impossible_numbers_are_refused_at_once(build, message):
    with pytest.raises(sb.InputError, match=message):
        build()


def test_a_parameter_that_breaks_a_rule_is_named():
    class Chain(sb.RegimeSwitching):
        moves: sb.Matrix = ((0.9, 0.1), (0.2, 0.8))

        def transition(self, x, step):
            return sb.Categorical(sb.choose(x, self.moves))

    Chain()
    with pytest.raises(sb.InputError, match=r"Chain\.transition must .* sum to 1; change moves"):
        Chain(moves=[[0.9, 0.1], [0.2, 0.9]])


def test_a_count_that_turns_negative_is_found_by_the_simulator_and_the_filters():
    draining = model(lambda x, step: sb.Exactly(x - 2 + step.draw(sb.Binomial(x, 1e-9))))
    cause = "trials of Binomial must be a whole number, zero or more, but is -1"
    with pytest.raises(sb.InputError, match=f"row 4: the {cause}"):
        sb.simulate(draining, 9)
    for run in (sb.log_likelihood, lambda *given: sb.particle_filter(*given).mean):
        with pytest.raises(sb.InputError, match=f"{cause} at row 4"):
            run(draining, np.zeros(9))


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (lambda x: sb.Categorical([x / 20, 0.5]), "sum of the probabilities .* but is 0.75"),
        (lambda x: sb.Normal(0, 4 - x), "variance of Normal must be zero or more, but is -1"),
        (lambda x: sb.Normal(sb.choose(x, [1, 2]), 1), "index of choose must be from 0 to 1, but"),
    ],
)
def test_an_argument_that_the_state_makes_impossible_is_named(observation, message):
    with pytest.raises(sb.InputError, match=f"row 1: the {message}"):
        sb.simulate(model(lambda x, step: sb.Exactly(x), observation), 1)


@pytest.mark.parametrize(
    ("observation", "y", "message"),
    [
        (sb.Poisson, -1, "y is not a count at row 2"),
        (lambda x: sb.NegativeBinomial(x, 2), 0.5, "y is not a count at row 2"),
        (lambda x: sb.Binomial(10, x / 9), 11, "not a whole number from 0 to 10 at row 2"),
        (lambda x: sb.Gamma(x, 1), 0, "y is not positive at row 2"),
    ],
)
def test_an_observation_that_cannot_occur_is_named(observation, y, message):
    with pytest.raises(sb.InputError, match=message):
        sb.log_likelihood(model(observation=observation), [1, y])


def test_a_filter_says_what_the_transition_lacks():
    with pytest.raises(sb.InputError, match="transition has no density, since it draws"):
        sb.grid_filter(model(lambda x, step: sb.Exactly(step.draw(sb.Gamma(x, 1)))), [1.0])
    with pytest.raises(sb.InputError, match="no formula for its mean and variance"):
        sb.extended_kalman_filter(sb.SIR(), [1.0])


class Laplace(sb.Univariate):
    """With no moments."""

    rules = {"scale": "above zero"}  # noqa: RUF012

    def __init__(self, location, scale):
        super().__init__(location=location, scale=scale)

    def sample(self, random, location, scale):
        return location + scale * sympy.log(random.uniform() / random.uniform())

    def log_pdf(self, value, location, scale):
        return -abs(value - location) / scale - sympy.log(2 * scale)


class Undescribed(Laplace):
    log_pdf = sb.Univariate.log_pdf


def test_a_distribution_of_ones_own_is_refused_where_it_lacks_a_formula():
    heavy = model(observation=lambda x: Laplace(x, 1))
    for run in (sb.extended_kalman_filter, sb.unscented_kalman_filter, sb.ensemble_kalman_filter):
        with pytest.raises(sb.InputError, match="mean and variance, since Laplace gives none"):
            run(heavy, [1.0])
    with pytest.raises(sb.InputError, match="not linear with Gaussian noise"):
        sb.kalman_filter(heavy, [1.0])
    with pytest.raises(sb.InputError, match="Laplace"):
        sb.grid_filter(model(lambda x, step: Laplace(x, 1)), [1.0])
    with pytest.raises(sb.InputError, match="no density, since Undescribed gives none"):
        sb.particle_filter(model(observation=lambda x: Undescribed(x, 1)), [1.0])
    with pytest.raises(sb.InputError, match="Laplace's scale must be above zero"):
        Laplace(0, -1)


def test_a_distribution_of_ones_own_is_held_to_the_rules_of_a_model():
    class Frozen(Laplace):
        def sample(self, random, location, scale):
            return location + scale * np.random.default_rng().laplace()

    class Branching(Laplace):
        def log_pdf(self, value, location, scale):
            return -(value - location if value > location else location - value) / scale

    with pytest.raises(sb.InputError, match=r"Frozen\.sample.*frozen.*random\.uniform"):
        sb.simulate(model(observation=lambda x: Frozen(x, 1)), 1)
    with pytest.raises(sb.InputError, match=r"Branching\.log_pdf.*sympy\.Piecewise"):
        sb.log_likelihood(model(observation=lambda x: Branching(x, 1)), [1.0])
