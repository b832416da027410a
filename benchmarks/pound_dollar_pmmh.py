"""Stochastic volatility on the pound/dollar returns of Kim, Shephard and Chib (1998).

    python benchmarks/pound_dollar_pmmh.py FILE   # a CSV with the 945 returns as `return_pct`

Targets: a log-likelihood of -918.73 at their posterior means, and posterior means of phi and sigma
within a quarter of a posterior standard deviation of theirs.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import signalbench as sb

PUBLISHED = {"phi": 0.97779, "sigma": 0.15850, "beta": 0.64733}
LOG_LIKELIHOOD = -918.733
PRIORS = {
    "phi": sb.Scaled(sb.Beta(20, 1.5), shift=-1, scale=2),
    "sigma": sb.OnSquare(sb.InverseGamma(shape=2.5, scale=0.025)),
    "beta": sb.OnSquare(sb.LogNormal(0, 10)),  # the paper's is flat in log beta
}


def main(path):
    returns = pd.read_csv(path)["return_pct"].to_numpy()
    y, model, met = returns - returns.mean(), sb.StochasticVolatility(**PUBLISHED), []
    for proposal, particles in (("bootstrap", 10_000), ("twisted", 1000)):
        runs = [sb.log_likelihood(model, y, particles, s, proposal=proposal) for s in range(100)]
        value, error = logsumexp(runs) - np.log(100), np.std(runs) / 10
        print(f"log-likelihood, {proposal}: {value:.3f} +- {error:.3f} (exactly {LOG_LIKELIHOOD})")
        met.append(abs(value - LOG_LIKELIHOOD) < 4 * error)

    start = time.process_time()
    posterior = sb.pmmh(model, y, PRIORS)
    seconds = time.process_time() - start
    print(f"PMMH: {posterior.proposal}, {posterior.particles} particles, {seconds:.0f} s of CPU")
    for name, published in PUBLISHED.items():
        mean, sd = posterior.draws[name].mean(), posterior.draws[name].std()
        print(
            f"  {name}: {mean:.4f} (sd {sd:.4f}), {(mean - published) / sd:+.2f} sd from "
            f"{published}; ESS {posterior.ess[name]:.0f}, R-hat {posterior.r_hat[name]:.3f}"
        )
        met.append(name == "beta" or abs(mean - published) < 0.25 * sd)
    if posterior.unreliable or not all(met):
        sys.exit(posterior.unreliable or "missed a target")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
