"""`sb.pmmh` with its defaults, on 10,000 steps with both variances unknown.

Targets: an ESS of 400 and an R-hat under 1.05 in less CPU time than `particles` takes for 25
iterations with 1,024 particles. At phi = 1, a state estimate within 2% of the Kalman smoother's
MSE; at phi = 0.1, within 2% of that of the smoother averaged over the exact posterior.
"""

import itertools
import sys
import time

import numpy as np
from scipy import special, stats

import signalbench as sb
from peers import run_peer

STEPS = 10_000
NAMES = ("process_variance", "noise_variance")
PRIORS = dict.fromkeys(NAMES, sb.InverseGamma(shape=1, scale=10))


def exact_posterior(model, y, posterior):
    """The variances' means and sds, and the state's mean, by quadrature over log-variances."""
    logs = [np.log(posterior.draws[name]) for name in NAMES]
    axes = [np.exp(draws.mean() + draws.std() * np.linspace(-7, 7, 71)) for draws in logs]
    grid = np.array(list(itertools.product(*axes)))
    models = [model.replace(**dict(zip(NAMES, pair, strict=True))) for pair in grid.tolist()]
    likelihoods = [sb.kalman_filter(one, y).log_likelihood for one in models]
    priors = (stats.invgamma.logpdf(grid, 1, scale=10) + np.log(grid)).sum(axis=1)
    weight = special.softmax(likelihoods + priors)
    likely = np.flatnonzero(weight > 1e-6)
    state = sum(weight[i] * sb.kalman_filter(models[i], y).smooth().mean for i in likely)
    mean = weight @ grid
    return mean, np.sqrt(weight @ (grid - mean) ** 2), state / weight[likely].sum()


def sample(phi, noise_variance):
    """The CPU time, and whether the answer is right."""
    model = sb.NoisyAR1(phi=phi, noise_variance=noise_variance)
    series = sb.simulate(model, STEPS)
    y, start = series.observations, time.process_time()
    posterior = sb.pmmh(model, y, PRIORS)
    state, seconds = posterior.state_mean, time.process_time() - start

    mean, sd, averaged = exact_posterior(model, y, posterior)
    off = max(abs(posterior.draws[n].mean() - mean[i]) / sd[i] for i, n in enumerate(NAMES))
    ours, kalman, exact = (
        np.mean((estimate - series.states) ** 2)
        for estimate in (state, sb.kalman_filter(model, y).smooth().mean, averaged)
    )
    ess, r_hat = min(posterior.ess.values()), max(posterior.r_hat.values())
    print(
        f"phi {phi}, noise variance {noise_variance}: {seconds:.1f} s, "
        f"{posterior.draws[NAMES[0]].size} draws, ESS {ess:.0f}, R-hat {r_hat:.3f}, means within "
        f"{off:.2f} sd; MSE {ours / kalman - 1:+.2%} on Kalman's, {ours / exact - 1:+.2%} on the "
        "exact posterior's"
    )
    close = abs(ours / (kalman if phi == 1 else exact) - 1) < 0.02
    return seconds, ess >= 400 and r_hat < 1.05 and off < 0.25 and close


def main():
    seconds, right = zip(*(sample(phi, r) for phi in (1, 0.1) for r in (1, 4, 25)), strict=True)
    y = sb.simulate(sb.NoisyAR1(), STEPS).observations
    ((name, allowed),) = run_peer("particles", "pmmh", y, count=1024, iterations=25).items()
    print(
        f"{name}: {allowed:.1f} s for 25 iterations, {allowed / max(seconds):.0f} times our slowest"
    )
    if not all(right) or max(seconds) > allowed:
        sys.exit("missed a target")


if __name__ == "__main__":
    main()
