"""The epidemic model in pypomp, with its own quick, approximate binomial sampler."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pypomp
from jax.scipy.special import gammaln, xlogy
from pypomp.random import fast_binomial

REAL = ("beta", "mu", "rho", "eta", "dispersion")


def epidemic(y, settings):
    population = settings["population"]

    def rinit(theta_, key, covars, t0):
        return {"S": jnp.round(theta_["eta"] * population), "I": 1.0, "H": 0.0}

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):
        first, second = jax.random.split(key)
        risk = -jnp.expm1(-theta_["beta"] * X_["I"] / population * dt)
        cure = jnp.broadcast_to(-jnp.expm1(-theta_["mu"] * dt), risk.shape)
        caught, healed = fast_binomial(first, X_["S"], risk), fast_binomial(second, X_["I"], cure)
        return {"S": X_["S"] - caught, "I": X_["I"] + caught - healed, "H": X_["H"] + healed}

    def dmeas(Y_, X_, theta_, covars, t):
        count, k = Y_["reports"], theta_["dispersion"]
        ratio = theta_["rho"] * X_["H"] / k
        ways = gammaln(count + k) - gammaln(k) - gammaln(count + 1)
        return ways + xlogy(count, ratio) - (count + k) * jnp.log1p(ratio)

    return pypomp.Pomp(
        ys=pd.DataFrame({"reports": y}, index=np.arange(1.0, len(y) + 1)),
        theta=pypomp.PompParameters({name: settings[name] for name in REAL}),
        statenames=["S", "I", "H"],
        t0=0.0,
        rinit=rinit,
        rproc=rproc,
        dmeas=dmeas,
        nstep=settings["substeps"],
        accumvars=("H",),
    )


def likelihood(y, parameters, particles, repeats):
    """The least CPU time after compiling, and a log-likelihood."""
    model, seconds = epidemic(y, parameters), []
    for seed in range(repeats + 1):
        start = time.process_time()
        model.pfilter(particles, key=jax.random.key(seed))
        value = float(np.ravel(model.theta.logLik)[0])
        seconds.append(time.process_time() - start)
    return {f"pypomp {pypomp.__version__}": (min(seconds[1:]), value)}


if __name__ == "__main__":
    job, series, settings = sys.argv[1:]
    print(json.dumps(globals()[job](np.load(series), **json.loads(settings))))
