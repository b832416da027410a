import math

from signalbench.methods.base import Belief, Estimate, Estimator, Learned, Series, Task, Training
from signalbench.methods.particle_based import Particles
from signalbench.methods.posterior_based import PosteriorMethod, record


class Pmmh(PosteriorMethod):
    """Particle marginal Metropolis-Hastings: samples the states, and parameters with priors."""

    rule = "pmmh"
    space = {"filter_particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles | None = None
    """Particles of the filter inside the chains; left out, chosen by a pilot run."""
    filter_particles: Particles = 1000
    """Particles of the bootstrap filter that predicts and filters with each draw."""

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
        if task.kind != "smooth":
            return self.filtered(fitted, series, task, self.filter_particles, resample_below=0.5)
        posterior = self.sample(fitted.context, series, fitted.context.seed + 1)
        states = posterior.states
        belief = Belief(states.mean, states.variance, states.lower, states.upper)
        estimate = Estimate(belief, unreliable=states.unreliable)
        return self.with_chains(estimate, record(posterior))
