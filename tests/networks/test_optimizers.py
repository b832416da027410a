import math

import numpy as np
import pytest
import torch

from signalbench.networks.optimizers import OPTIMIZERS

RATE = 0.3
START = np.random.default_rng(0).normal(size=5)
GRADIENTS = np.random.default_rng(1).normal(size=(30, 5)) * [0, 0.01, 1, 1, 100]


def descend(name, gradients, start=START, weight_decay=0.0):
    """The weights after each of the gradients."""
    weights = torch.tensor(start, requires_grad=True)
    optimizer = OPTIMIZERS[name](weights, RATE, weight_decay)
    path = []
    for gradient in gradients:
        optimizer.step(torch.tensor(gradient))
        path.append(weights.detach().numpy().copy())
    return np.array(path)


def mcmahan(w, gradients, weight_decay):
    """One coordinate of the paper's Algorithm 1, from TensorFlow's starting values."""
    z, n = 0.0, 0.1
    for g in gradients:
        g += weight_decay * w
        sigma = (math.sqrt(n + g * g) - math.sqrt(n)) / RATE
        z += g - sigma * w
        n += g * g
        w = -z / (math.sqrt(n) / RATE)
        yield w


@pytest.mark.parametrize("weight_decay", [0.0, 0.2])
def test_ftrl_follows_the_papers_update(weight_decay):
    exact = [list(mcmahan(w, g, weight_decay)) for w, g in zip(START, GRADIENTS.T, strict=True)]
    found = descend("ftrl", GRADIENTS, weight_decay=weight_decay)
    np.testing.assert_allclose(found.T, exact, atol=1e-12)


def test_ftrl_forgets_an_initial_weight_that_has_no_gradient():
    assert descend("ftrl", GRADIENTS)[0, 0] == 0


def test_ftrl_from_zero_is_adagrad():
    ftrl, adagrad = (descend(name, GRADIENTS, np.zeros(5)) for name in ("ftrl", "adagrad"))
    np.testing.assert_allclose(ftrl, adagrad, atol=1e-8)


def test_a_lower_rate_shortens_ftrls_steps_and_leaves_its_weights():
    weights = torch.zeros(5, dtype=torch.double, requires_grad=True)
    optimizer, rates = OPTIMIZERS["ftrl"](weights, RATE), RATE / 2 ** (np.arange(30) // 10)
    for rate, gradient in zip(rates, GRADIENTS, strict=True):
        optimizer.learning_rate = float(rate)
        optimizer.step(torch.tensor(gradient))
    steps = GRADIENTS / np.sqrt(0.1 + np.cumsum(GRADIENTS**2, axis=0))
    np.testing.assert_allclose(weights.detach(), -rates @ steps, atol=1e-8)


def test_adagrad_starts_its_accumulator_at_a_tenth():
    steps = RATE * GRADIENTS / np.sqrt(0.1 + np.cumsum(GRADIENTS**2, axis=0))
    np.testing.assert_allclose(descend("adagrad", GRADIENTS), START - steps.cumsum(0), atol=1e-8)


def test_sgd_steps_down_the_gradient():
    np.testing.assert_allclose(descend("sgd", GRADIENTS), START - RATE * GRADIENTS.cumsum(0))


def test_adams_weight_decay_is_decoupled():
    found = descend("adam", np.zeros((3, 5)), weight_decay=0.1)
    np.testing.assert_allclose(found[-1], START * (1 - RATE * 0.1) ** 3)


@pytest.mark.parametrize("weight_decay", [0.0, 0.2])
@pytest.mark.parametrize(
    ("name", "kind", "more"),
    [
        ("adam", torch.optim.AdamW, {}),
        ("sgd", torch.optim.SGD, {}),
        ("adagrad", torch.optim.Adagrad, {"initial_accumulator_value": 0.1, "eps": 0}),
    ],
)
def test_the_steps_equal_torchs(name, kind, more, weight_decay):
    weights = torch.tensor(START, requires_grad=True)
    theirs = kind([weights], lr=RATE, weight_decay=weight_decay, **more)
    for gradient, found in zip(
        GRADIENTS, descend(name, GRADIENTS, START, weight_decay), strict=True
    ):
        weights.grad = torch.tensor(gradient)
        theirs.step()
        np.testing.assert_allclose(found, weights.detach(), atol=1e-10)
