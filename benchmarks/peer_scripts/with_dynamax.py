"""dynamax's nonlinear Gaussian filters, and its hidden Markov filter on a fixed grid."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import hidden_markov_model as hmm
from dynamax import nonlinear_gaussian_ssm as ssm
from jax.scipy.stats import norm

jax.config.update("jax_enable_x64", True)


def lorenz(x):
    rates, mean = jnp.array([[-10, 10, 0], [28, -1, -x[0]], [0, x[0], -8 / 3]]), x
    for power in range(5, 0, -1):
        mean = x + rates @ mean * (0.02 / power)
    return mean


def lorenz96(x, h=0.05):
    def rates(x):
        return (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + 8

    k1 = rates(x)
    k2 = rates(x + h / 2 * k1)
    k3 = rates(x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + rates(x + h * k3))


def timed(function, y):
    """The CPU time after compiling, and the answer.

    It is a mean over many calls, since another thread's time is counted only now and then.
    """
    compiled, calls = jax.jit(function), 0
    answer = jax.block_until_ready(compiled(y))
    start = time.process_time()
    while calls < 3 or time.process_time() - start < 0.3:
        jax.block_until_ready(compiled(y))
        calls += 1
    return (time.process_time() - start) / calls, float(answer[0])


def gaussian(y, model, kind, start, process_variance):
    """Its first state is our x_1. The answer is the root mean square of the estimates."""
    advance, identity = globals()[model], jnp.eye(len(start))
    noise = process_variance * identity
    first = advance(jnp.array(start, float))
    given = ssm.ParamsNLGSSM(first, noise, advance, noise, lambda x: x, identity)

    def run(y):
        if kind == "smoother":
            found = ssm.extended_kalman_smoother(given, y)
            mean, covariance = found.smoothed_means, found.smoothed_covariances
        else:
            settings = [ssm.UKFHyperParams()] if kind == "unscented" else []
            found = getattr(ssm, f"{kind}_kalman_filter")(given, y, *settings)
            mean, covariance = found.filtered_means, found.filtered_covariances
        return jnp.sqrt(jnp.mean(mean**2)), covariance

    return timed(run, y.reshape(-1, len(start)))


def volatility_grid(y, phi, sigma, beta, points):
    """The log-likelihood, on points that span six stationary standard deviations either way."""
    spread = sigma / (1 - phi**2) ** 0.5
    x = jnp.linspace(-6 * spread, 6 * spread, points)

    def run(y):
        first = jax.nn.softmax(norm.logpdf(x, 0, spread))
        moves = jax.nn.softmax(norm.logpdf(x, phi * x[:, None], sigma))
        found = hmm.hmm_filter(first, moves, norm.logpdf(y[:, None], 0, beta * jnp.exp(x / 2)))
        return found.marginal_loglik, found.filtered_probs @ x

    return timed(run, y)


if __name__ == "__main__":
    job, series, settings = sys.argv[1:]
    print(json.dumps(globals()[job](np.load(series), **json.loads(settings))))
