"""The bootstrap filter and PMMH of the `particles` package, on the noisy autoregression."""

import json
import sys
import time
from importlib.metadata import version

import numpy as np

import particles
from particles import distributions, mcmc, state_space_models

NAME = f"particles {version('particles')}"


class Standard(state_space_models.StateSpaceModel):
    """The model as the package's manual writes one. Its first state is our x_1."""

    default_params = {"phi": 1.0, "initial_mean": 0.0, "initial_variance": 1.0}  # noqa: RUF012

    def PX0(self):
        variance = self.phi**2 * self.initial_variance + self.process_variance
        return distributions.Normal(self.phi * self.initial_mean, variance**0.5)

    def PX(self, t, xp):
        return distributions.Normal(self.phi * xp, self.process_variance**0.5)

    def PY(self, t, xp, x):
        return distributions.Normal(x, self.noise_variance**0.5)


class Steered(Standard):
    """With the optimal proposal."""

    def proposal0(self, data):
        prior = self.PX0()
        return self._given(prior.loc, prior.scale**2, data[0])

    def proposal(self, t, xp, data):
        return self._given(self.phi * xp, self.process_variance, data[t])

    def _given(self, mean, variance, y):
        gain = variance / (variance + self.noise_variance)
        return distributions.Normal(mean + gain * (y - mean), (gain * self.noise_variance) ** 0.5)


class Plain(state_space_models.Bootstrap):
    """The same in plain NumPy, which avoids the overhead of scipy.stats."""

    random = np.random.default_rng(0)

    def M(self, t, xp):
        noise = self.random.standard_normal(len(xp))
        return self.ssm.phi * xp + self.ssm.process_variance**0.5 * noise

    def logG(self, t, xp, x):
        variance = self.ssm.noise_variance
        return (self.data[t] - x) ** 2 * (-0.5 / variance) - np.log(2 * np.pi * variance) / 2


def filters(y, model, parameters, counts, repeats):
    """For each number of particles, the least CPU time after compiling, and a log-likelihood."""
    assert model == "noisy_ar1"

    def run(kind, rows, n):
        start = time.process_time()
        smc = particles.SMC(fk=kind(Standard(**parameters), rows), N=n, ESSrmin=1, collect="off")
        smc.run()
        return time.process_time() - start, smc.logLt

    run(Plain, y[:10], 16)
    kinds = {"standard model": state_space_models.Bootstrap, "plain NumPy model": Plain}
    return {
        f"{NAME}, {name}": {n: min(run(kind, y, n) for _ in range(repeats)) for n in counts}
        for name, kind in kinds.items()
    }


def guided(y, count, **parameters):
    """The CPU time of the guided filter, and its log-likelihood."""

    def run(rows):
        start = time.process_time()
        model = state_space_models.GuidedPF(Steered(process_variance=1, **parameters), rows)
        smc = particles.SMC(fk=model, N=count, collect="off")
        smc.run()
        return time.process_time() - start, smc.logLt

    run(y[:10])
    return run(y)


def pmmh(y, count, iterations):
    """The CPU time of PMMH with both variances unknown, started at their true value of 1."""
    names = ("process_variance", "noise_variance")
    prior = distributions.StructDist({name: distributions.InvGamma(1, 10) for name in names})

    def run(rows, iterations):
        start = time.process_time()
        mcmc.PMMH(
            ssm_cls=Standard,
            prior=prior,
            data=rows,
            Nx=count,
            niter=iterations,
            theta0=np.ones(1, prior.dtype),
            rw_cov=1e-3 * np.eye(2),  # so that no proposal is skipped as impossible
        ).run()
        return time.process_time() - start

    run(y[:10], 2)
    return {NAME: run(y, iterations)}


def smoother(y, parameters, count, paths):
    """The CPU time of filtering and sampling backwards, and the root mean square of the means."""

    def run(rows):
        start = time.process_time()
        smc = particles.SMC(fk=Plain(Standard(**parameters), rows), N=count, store_history=True)
        smc.run()
        means = np.mean(smc.hist.backward_sampling_mcmc(paths), axis=1)
        return time.process_time() - start, float(np.sqrt(np.mean(means**2)))

    run(y[:10])
    return run(y)


if __name__ == "__main__":
    job, series, settings = sys.argv[1:]
    print(json.dumps(globals()[job](np.load(series), **json.loads(settings))))
