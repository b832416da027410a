from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Target, Task
from signalbench.filters.gaussian.kalman import gaussian_objection
from signalbench.hybrid.fitted import FittedFilter
from signalbench.hybrid.from_observations import learn_from_observations
from signalbench.hybrid.from_states import learn_from_states
from signalbench.hybrid.model import PARTS, Blank
from signalbench.hybrid.supervised import Supervised
from signalbench.methods.bases.assumed import NO_MODEL, assumed_model, problem_of
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_based import answer
from signalbench.methods.bases.particle_based import Particles
from signalbench.models.base import Model
from signalbench.models.problem import Problem
from signalbench.models.tracing import trace


class LearnedFilter(Method):
    """A filter on the given model plus learned corrections to its means and its noise."""

    family = "hybrid"

    learns_from: Literal["states", "observations"] = "states"
    """The true states of the training series, or its observations alone."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""
    correct: Literal["transition", "observation"] | None = None
    """The part whose mean may be wrong. Observations need it; from states it is both by default."""
    physics: bool = True
    """If false it is given no model, whatever `assume` says, and learns all from the states."""
    particles: Particles | None = None
    """How many to carry if a particle filter is chosen; by default 10,000, or 2,000 with units."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.learns_from == "observations" and not self.physics:
            raise ValueError(
                "with physics: false nothing says what the state is; learn from states"
            )
        if self.learns_from == "observations" and not self.correct:
            raise ValueError(
                "observations cannot tell which part of a model is wrong; name it, with "
                "correct: transition or correct: observation"
            )
        if self.correct and not self.physics:
            raise ValueError("with physics: false both parts are learned; leave out correct")
        return self

    @property
    def needs(self) -> Needs:
        true_model = self.physics and not self.assume
        return Needs(self.physics, parameters=true_model, states=self.learns_from == "states")

    def supports(self, task: Task) -> bool:
        return True

    def targets(self, task: Task) -> tuple[Target, ...]:
        return ("state", "observation") if task.kind == "predict" else ("state",)

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        return assumed_model(self.assume, truth, models) if self.physics else None

    def objection(self, model: Model | None) -> str:
        if model is None:
            return f"{NO_MODEL}, or set `physics: false`" if self.physics else ""
        symbolic = trace(model)
        if not symbolic.traceable:
            return f"{symbolic.name} has too many parameters to be corrected"
        if self.learns_from == "observations" and gaussian_objection(symbolic):
            return f"{symbolic.name} has no formula for a mean to correct; learn from states"
        return ""

    def learn(self, training: Training) -> Learned:
        model, seed, states = training.context.model, training.context.seed, training.states
        sequences = training.series.sequences()
        problems = [_problem(model, one) for one in sequences] if model else []
        if self.learns_from == "observations":
            assert self.correct
            return pack(learn_from_observations(problems, self.correct, seed, self.particles))
        assert states is not None
        blank = Blank(states=states.shape[1], observed=training.series.observations.shape[1])
        unaided = [_problem(blank, one) for one in sequences]
        given = Supervised(model, problems, states, seed) if model else None
        parts = [self.correct] if self.correct else PARTS
        free = Supervised(None, unaided, states, seed)
        return pack(learn_from_states(given, free, parts, self.particles))

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        learned, problem = _unpacked(fitted, series)
        return _reported(answer(learned.run(problem, fitted.context.seed), task), learned)

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        learned, problem = _unpacked(fitted, series)
        return [
            _reported(Estimate(one.state, one.observation, one.state.unreliable), learned)
            for one in learned.run(problem, fitted.context.seed).predictions(horizons)
        ]


def _reported(estimate: Estimate, learned: FittedFilter) -> Estimate:
    failed = "even on its training rows it is further from the states than their mean is"
    reason = failed if learned.failed else estimate.unreliable
    return replace(estimate, unreliable=reason, diagnostics=learned.diagnostics())


def _unpacked(fitted: Estimator, series: Series) -> tuple[FittedFilter, Problem]:
    learned, model = unpack(FittedFilter, fitted.learned), fitted.context.model
    if learned.blank or model is None:
        states, observed = (len(learned.corrections[part].scale) for part in PARTS)
        model = Blank(states=states, observed=observed)
    return learned, _problem(model, series)


def _problem(model: Model, series: Series) -> Problem:
    """The model's own inputs are followed by the series', and by the time since the last row."""
    problem, gaps = problem_of(model, series), np.full(len(series), np.nan)
    if series.times is not None:
        gaps[1:] = np.diff(series.times)
    return replace(problem, inputs=np.column_stack([problem.inputs, series.inputs, gaps]))
