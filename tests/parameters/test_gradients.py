"""The compiled likelihoods against the filters, and their gradients against differences."""

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.filters.choice import Candidate
from signalbench.models.space import ParameterSpace
from signalbench.parameters.chain_score import chain_likelihood
from signalbench.parameters.data import Data
from signalbench.parameters.kalman_score import kalman_likelihood
from signalbench.parameters.likelihood import FilterLikelihood, Surface


class Swing(sb.Model):
    """Nonlinear everywhere, with noise that depends on the state, and an angle."""

    stiffness: float = 0.3
    q: sb.Variance = 0.05
    r: sb.Variance = 0.1
    first: float = 0.4

    def initial(self):
        return sb.Normal([self.first, 0], [self.q, 1])

    def transition(self, x, step):
        mean = [x[0] + 0.3 * x[1], 0.9 * x[1] - self.stiffness * sympy.sin(x[0])]
        return sb.Normal(mean, [0.01, self.q * (1 + x[0] ** 2 / 9)])

    def observation(self, x, step):
        return sb.Normal([x[0] * (1 + self.first * x[1]), sympy.atan2(x[1], 2)], [self.r, 0.1])


class Driven(sb.Model):
    """Regimes whose switching depends on an input."""

    moves: sb.Matrix = ((0.8, 0.1, 0.1), (0.2, 0.7, 0.1), (0.3, 0.3, 0.4))
    effect: float = 0.5
    rates: sb.Vector = (1.0, 4.0, 9.0)

    @property
    def input_count(self):
        return 1

    def initial(self):
        return sb.Categorical(self.moves[0])

    def transition(self, x, step):
        reset = 1 / (1 + sympy.exp(2 - self.effect * step.inputs[0]))
        return sb.Categorical((1 - reset) * sb.choose(x, self.moves) + reset * np.eye(3)[0])

    def observation(self, x, step):
        return sb.Poisson(sb.choose(x, self.rates))


FULL = sb.LinearGaussian(
    [[0.7, 0.2, 0], [-0.3, 0.5, 0.1], [0, 0.4, 0.6]],
    [[1, 0.5, 0], [0, 1, -1]],
    0.5 + np.eye(3),
    [[1, 0.3], [0.3, 2]],
    input_matrix=[[1], [0], [2]],
    feedthrough_matrix=[[0.5], [-1]],
)
LARGE = sb.LinearGaussian(0.9 * np.roll(np.eye(12), 1, axis=0), np.tri(2, 12, k=3))
LEVEL = ["phi", "process_variance", "noise_variance"]
CASES = {
    "matrices": (FULL, list(FULL.settings()), {}),
    "entries": (FULL, ["process_covariance[2,0]", "transition_matrix[1]"], {"diffuse": True}),
    "padded": (LARGE, ["transition_matrix[2]", "noise_covariance", "observation_matrix[0]"], {}),
    "formulas": (sb.NoisyAR1(0.8), [*LEVEL, "initial_variance"], {"per_series": ["phi"]}),
    "diffuse": (sb.NoisyAR1(0.8), LEVEL, {"diffuse": True}),
    "extended": (Swing(), list(Swing().settings()), {}),
    "chain": (sb.RegimeSwitching(stay_low=0.8), list(sb.RegimeSwitching().settings()), {}),
    "driven chain": (Driven(), ["effect", "rates"], {"per_series": ["rates[1]"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_that_of_the_filters_likelihood(case):
    model, names, settings = CASES[case]
    samples = [sb.simulate(model, steps, seed) for seed, steps in enumerate((150, 12))]
    ys, inputs = [one.observations for one in samples], [one.inputs for one in samples]
    ys[0][[5, 90, 91]], ys[0][[2, 60], 0] = np.nan, np.nan
    problems = Data.of(model, ys, inputs, None, None).problems
    space = ParameterSpace.of(model, names, settings.get("per_series", ()), (0, 1))
    if "chain" in case:
        ours, method = chain_likelihood(problems, space.indices), "grid_filter"
    else:
        ours, method = kalman_likelihood(problems, space.indices, "diffuse" in settings), "kalman"
    theirs = FilterLikelihood(problems, Candidate(method, "exact").run, "diffuse" in settings)
    surface = Surface(theirs, space)
    point = space.locate(problems[0].parameters) + np.random.default_rng(0).normal(
        0, 0.05, space.size
    )
    value, slopes = Surface(ours, space).gradient(point)
    differences = [
        (surface(point + h) - surface(point - h)) / 2e-5 for h in 1e-5 * np.eye(space.size)
    ]
    assert value == pytest.approx(surface(point), abs=1e-8)
    assert slopes == pytest.approx(differences, abs=1e-3, rel=1e-5)
