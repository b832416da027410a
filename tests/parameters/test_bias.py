import re

import pytest
import sympy

import signalbench as sb


class Exponential(sb.NoisyAR1):
    gain: float = 1

    def observation(self, x, step):
        return sb.Normal(self.gain * sympy.exp(x), self.noise_variance)


def fitted(variance, seed, likelihood="extended_kalman"):
    model = Exponential(phi=0.7, process_variance=variance, initial_variance=2 * variance)
    y = sb.simulate(model, 4000, seed).observations
    return sb.fit(model, y, ["gain"], likelihood=likelihood)


@pytest.mark.parametrize("seed", range(3))
def test_a_biased_likelihood_is_flagged_with_its_bias(seed):
    fit = fitted(0.1, seed)
    stated = float(re.search(r"puts gain about (\S+) too high", fit.unreliable)[1])
    error = fit.parameters.standard_error["gain"]
    assert fit.model.gain - stated == pytest.approx(1, abs=3 * error)


def test_a_likelihood_that_is_nearly_exact_is_not_flagged():
    assert not any(fitted(0.002, seed).unreliable for seed in range(10))


def test_a_study_flags_it_too(tmp_path):
    values = {"phi": 0.7, "process_variance": 0.1, "initial_variance": 0.2}
    study = {
        "name": "bias",
        "steps": {"train": 4000, "test": 50},
        "replicates": 1,
        "tasks": ["filter"],
        "scenarios": [{"model": Exponential(**values)}],
        "methods": [{"method": "extended_kalman", "fit": ["gain"]}],
    }
    scores = sb.run_study(study, out=tmp_path).scores.set_index("method")
    assert "puts gain about" in scores.reason["extended_kalman"]
