"""A hand-written bootstrap filter in JAX: jit, scan and O(N) systematic resampling."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
LOG_TWO_PI = np.log(2 * np.pi)


def noisy_ar1(phi, process_variance, noise_variance, initial_mean, initial_variance):
    def log_density(y, x):
        return -(LOG_TWO_PI + np.log(noise_variance) + (y - x) ** 2 / noise_variance) / 2

    return initial_mean, initial_variance**0.5, phi, process_variance**0.5, log_density


def stochastic_volatility(phi, sigma, beta):
    def log_density(y, x):
        return -(LOG_TWO_PI + 2 * np.log(beta) + x + (y / beta) ** 2 * jnp.exp(-x)) / 2

    return 0.0, sigma / (1 - phi**2) ** 0.5, phi, sigma, log_density


def likelihood_function(model, n):
    start, start_sd, phi, sd, log_density = model

    def step(x, row):
        y, key, offset = row
        x = phi * x + sd * jax.random.normal(key, (n,))
        log_weight = log_density(y, x)
        peak = log_weight.max()
        cumulative = jnp.cumsum(jnp.exp(log_weight - peak))
        ends = (cumulative * (n / cumulative[-1]) + offset).astype(jnp.int32)
        ancestors = jnp.cumsum(jnp.zeros(n, jnp.int32).at[ends].add(1, mode="drop"))
        return x[ancestors], peak + jnp.log(cumulative[-1] / n)

    @jax.jit
    def likelihood(key, y):
        first, moves, offsets = jax.random.split(key, 3)
        x = start + start_sd * jax.random.normal(first, (n,))
        rows = y, jax.random.split(moves, len(y)), jax.random.uniform(offsets, y.shape)
        return jax.lax.scan(step, x, rows)[1].sum()

    return likelihood


def filters(y, model, parameters, counts, repeats):
    """For each number of particles, the least CPU time after compiling, and a log-likelihood."""
    results = {}
    for n in counts:
        likelihood = likelihood_function(globals()[model](**parameters), n)
        seconds = []
        for seed in range(repeats + 1):
            start = time.process_time()
            value = float(likelihood(jax.random.key(seed), y))
            seconds.append(time.process_time() - start)
        results[n] = min(seconds[1:]), value
    return {f"JAX {jax.__version__}, hand-written": results}


if __name__ == "__main__":
    job, series, settings = sys.argv[1:]
    print(json.dumps(globals()[job](np.load(series), **json.loads(settings))))
