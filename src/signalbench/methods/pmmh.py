import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from signalbench.inference.kalman import run_filter
from signalbench.inference.moments import Moments
from signalbench.inference.pooling import Mixture
from signalbench.methods.base import (
    Array,
    Belief,
    Estimate,
    Estimator,
    Learned,
    Series,
    Task,
    Training,
)
from signalbench.methods.model_based import KALMAN_SOURCES, answer, problem_of
from signalbench.methods.particle_based import Particles
from signalbench.methods.posterior_based import PosteriorMethod, record
from signalbench.models.problem import Problem


class Pmmh(PosteriorMethod):
    """Particle marginal Metropolis-Hastings: samples the states, and parameters with priors."""

    rule = "pmmh"
    sources = (*PosteriorMethod.sources, *KALMAN_SOURCES)
    space = {"filter_particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles | None = None
    """Particles of the filter inside the chains; left out, chosen by a pilot run."""
    filter_particles: Particles = 1000
    """Particles of the bootstrap filter that predicts and filters with each draw. A
    linear-Gaussian model takes the Kalman filter instead, unless `proposal` is bootstrap."""

    @property
    def chain_particles(self) -> int | None:
        return self.particles

    @property
    def max_threads(self) -> int:
        return self.chains if self.priors or self.proposal == "bootstrap" else 1

    def seconds(self, train_steps: int, test_steps: int) -> float:
        filtering = 1.5e-8 * self.filter_particles * test_steps
        if not self.priors:
            return 1 + filtering + self.sampling_seconds(test_steps) / 4
        sampling = self.sampling_seconds(train_steps) + self.sampling_seconds(test_steps)
        return 1 + filtering * self.averaged_draws + sampling

    def megabytes(self, train_steps: int, test_steps: int) -> float:
        history = 1e-4 * (self.particles or min(test_steps, 20_000)) * math.sqrt(test_steps)
        return 100 + history + 3e-4 * self.filter_particles + 1e-3 * (train_steps + test_steps)

    def learn(self, training: Training) -> Learned:
        causal = any(task.kind != "smooth" for task in training.tasks)
        return super().learn(training) if causal else {}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        context, learned = fitted.context, fitted.learned
        if task.kind == "smooth":
            posterior = self.sample(context, series, context.seed + 1)
            estimate = Estimate(_belief(posterior.states), unreliable=posterior.states.unreliable)
            return self.with_chains(estimate, record(posterior))
        assert context.model is not None
        problem = problem_of(context.model, series)
        if self.proposal == "bootstrap" or not problem.form.linear_gaussian:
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
    beliefs = {target: _belief(mixture.moments()) for target, mixture in mixtures.items()}
    return Estimate(beliefs["state"], beliefs.get("observation"))


def _belief(moments: Moments) -> Belief:
    return Belief(moments.mean, moments.variance, moments.lower, moments.upper)
