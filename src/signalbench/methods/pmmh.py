from collections import defaultdict
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.filters.gaussian.kalman import run_filter
from signalbench.filters.pooling import Mixture
from signalbench.methods.base import Estimator, Rule, Training
from signalbench.methods.model_based import answer, problem_of
from signalbench.methods.particle_based import Particles
from signalbench.methods.posterior_based import PosteriorMethod, record
from signalbench.models.problem import Problem


class Pmmh(PosteriorMethod):
    """Particle marginal Metropolis-Hastings: samples the states, and parameters with priors."""

    space = {"filter_particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles | None = None
    """Particles of the filter inside the chains; left out, chosen by a pilot run."""
    filter_particles: Particles = 1000
    """Particles of the bootstrap filter that predicts and filters with each draw. A
    linear-Gaussian model takes the Kalman filter instead, unless `proposal` is bootstrap."""

    @property
    def rule(self) -> Rule:
        return "pmmh"

    @property
    def chain_particles(self) -> int | None:
        return self.particles

    @property
    def max_threads(self) -> int:
        return self.chains if self.priors or self.proposal == "bootstrap" else 1

    def learn(self, training: Training) -> Learned:
        causal = any(task.kind != "smooth" for task in training.tasks)
        return super().learn(training) if causal else {}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        context, learned = fitted.context, fitted.learned
        if task.kind == "smooth":
            posterior = self.sample(context, series, context.seed + 1)
            estimate = Estimate(posterior.states, unreliable=posterior.states.unreliable)
            return self.with_chains(estimate, record(posterior))
        assert context.model is not None
        problem = problem_of(context.model, series)
        if self.proposal == "bootstrap" or not problem.symbolic.linear_gaussian:
            return self.filtered(fitted, series, task, self.filter_particles, resample_below=0.5)
        estimate = _kalman_average(
            problem, learned.get("parameters", problem.parameters[None]), task
        )
        return self.with_chains(estimate, learned) if self.priors else estimate


def _kalman_average(problem: Problem, draws: Array, task: Task) -> Estimate:
    mixtures: dict[str, Mixture] = defaultdict(Mixture)
    for vector in np.asarray(draws, float):
        estimate = answer(run_filter(replace(problem, parameters=vector)), task)
        for target in ("state", "observation"):
            if belief := getattr(estimate, target):
                mixtures[target].add(np.array([belief.mean, belief.variance, *belief.band()]))
    beliefs = {target: mixture.moments() for target, mixture in mixtures.items()}
    return Estimate(beliefs["state"], beliefs.get("observation"))
