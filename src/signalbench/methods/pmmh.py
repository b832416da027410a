from collections.abc import Sequence
from dataclasses import replace

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.filters.particles.filter import ParticleFilter
from signalbench.filters.particles.live import ParticleStepper
from signalbench.filters.pooling import Beliefs
from signalbench.methods.bases.method import Estimator, Rule, Training
from signalbench.methods.bases.model_based import ModelBased
from signalbench.methods.bases.particle_based import (
    Particles,
    ProposalChoice,
    particle_learner,
    particle_objection,
)
from signalbench.models.base import Model
from signalbench.models.problem import Problem, problem_of
from signalbench.parameters import record
from signalbench.parameters.particle_learner import ParticleLearner


class Pmmh(ModelBased):
    """Particle marginal Metropolis-Hastings: samples the states, and parameters with priors."""

    family = "particle"
    space = {"filter_particles": [100, 1000, 10_000]}  # noqa: RUF012

    particles: Particles | None = None
    """Particles of the filter inside the chains; left out, chosen by a pilot run."""
    filter_particles: Particles = 1000
    """Particles of the bootstrap filter that predicts and filters with each draw."""
    proposal: ProposalChoice = "auto"
    """The filter inside the chains; `auto` is twisted where that does better."""

    @property
    def rule(self) -> Rule:
        return "pmmh"

    @property
    def max_threads(self) -> int:
        return self.chains if self.priors or self.proposal == "bootstrap" else 1

    def model_objection(self, model: Model) -> str:
        return particle_objection(model, self.proposal)

    def run(self, problem: Problem, seed: int, start: Array | None) -> ParticleFilter:
        return ParticleFilter(problem, self.filter_particles, seed)

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> ParticleStepper:
        return ParticleStepper(problem, self.filter_particles, seed)

    def averaged(self, problem: Problem, draws: Array, seed: int, start: Array | None) -> Beliefs:
        return ParticleFilter(problem, self.filter_particles, seed, draws=draws)

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> ParticleLearner:
        return particle_learner(problems, self.proposal, self.particles)

    def learn(self, training: Training) -> Learned:
        needed = any(not self._samples(task) for task in training.tasks)
        return super().learn(training) if needed else {}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        if not self._samples(task):
            return super().estimate(fitted, series, task)
        context = fitted.context
        assert context.model is not None
        learner = self.learner([problem_of(context.model, series)], diffuse=False)
        space = self.parameter_space(context.model)
        posterior = learner.sample(space, context.seed + 1, **self.chain_settings(context))
        # These chains are the ones to judge, but the training series' parameters are reported.
        own = record.of_posterior(posterior, self.averaged_draws)
        learned = fitted.learned | own | {k: v for k, v in fitted.learned.items() if k == "summary"}
        estimate = Estimate(posterior.states, unreliable=posterior.states.unreliable)
        return self.reported(estimate, replace(fitted, learned=learned))

    def _samples(self, task: Task) -> bool:
        """Whether it runs its chains on the series that it is asked about."""
        return task.kind == "smooth" and not (
            self.fitted_parameters or self.per_series or self.needs.states
        )
