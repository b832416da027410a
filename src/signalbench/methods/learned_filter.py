from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.gaps import carry_forward
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Target, Task
from signalbench.errors import InputError
from signalbench.filters.result import FilterResult
from signalbench.hybrid.learned import LearnedModel
from signalbench.hybrid.noise import column_means
from signalbench.hybrid.recorded import Recorded
from signalbench.methods.bases.assumed import NO_MODEL
from signalbench.methods.bases.calibrated import stretched
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_based import ModelBased, answer
from signalbench.methods.bases.model_rows import ModelRows
from signalbench.methods.bases.particle_based import Particles
from signalbench.methods.bases.refitted import Refittable
from signalbench.methods.bootstrap import Bootstrap
from signalbench.methods.ensemble_kalman import EnsembleKalman
from signalbench.methods.extended_kalman import ExtendedKalman
from signalbench.methods.grid_filter import GridFilter
from signalbench.methods.iterated_kalman import IteratedKalman
from signalbench.methods.kalman import Kalman
from signalbench.methods.switching_kalman import SwitchingKalman
from signalbench.models.base import Model
from signalbench.models.problem import problem_of
from signalbench.models.tracing import trace

_FILTERS: dict[str, type[ModelBased]] = {
    "kalman": Kalman,
    "extended_kalman": ExtendedKalman,
    "iterated_kalman": IteratedKalman,
    "switching_kalman": SwitchingKalman,
    "grid_filter": GridFilter,
    "bootstrap": Bootstrap,
    "ensemble_kalman": EnsembleKalman,
}


class LearnedFilter(Method):
    """The given model mended, or one identified from true states, with the filter that suits."""

    family = "hybrid"

    learns_from: Literal["states", "observations"] = "states"
    """The true states of the training series, or its observations alone."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""
    correct: Literal["transition", "observation"] | None = None
    """The only part whose mean may be wrong; left out, either may."""
    physics: bool = True
    """If false it is given no model, whatever `assume` says, and learns all from the states."""
    particles: Particles | None = None
    """How many to carry if a particle filter is chosen; by default 4,096."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.learns_from == "observations" and not self.physics:
            raise ValueError(
                "with physics: false nothing says what the state is; learn from states"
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

    def objection(self, model: Model | None) -> str:
        return f"{NO_MODEL}, or set `physics: false`" if self.physics and model is None else ""

    def learn(self, training: Training) -> Learned:
        return self.fit(training).learned

    def fit(self, training: Training) -> Estimator:
        from signalbench.hybrid.learning import identified, mended

        model, usual = training.context.model, column_means(training.series.inputs)
        series = Series.of([_filled(one, usual) for one in training.series.sequences()])
        data = Recorded(series, training.states, training.context.seed)
        if self.learns_from == "states" and not data.known:
            raise InputError("the states have no value in the training rows")
        found = mended(model, data, self.correct) if model else identified(data)
        if self.particles and "particles" in found.filter.settings:
            found = replace(
                found, filter=replace(found.filter, settings={"particles": self.particles})
            )

        def arrays(model: Model) -> Learned:
            return replace(found, model=model).arrays() | {"usual_inputs": usual}

        fitted = self, training.context, arrays(found.model)
        if refit := found.refit:
            return Refittable(*fitted, without=lambda rows: arrays(refit(rows)))
        return Estimator(*fitted)

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        found, run = _filtered(fitted, series)
        return _reported(answer(run, task), found, smoothed=task.kind == "smooth")

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        found, run = _filtered(fitted, series)
        return [
            _reported(Estimate(one.state, one.observation, one.state.unreliable), found)
            for one in run.predictions(horizons)
        ]

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        found, seed = LearnedModel.of(fitted.learned), fitted.context.seed
        method = _FILTERS[found.filter.method](**found.filter.settings)
        rows = ModelRows(found.model, lambda problem: method.stepper(problem, seed, None))
        return _Live(rows, found, fitted.learned["usual_inputs"])


def _filled(series: Series, usual: Array) -> Series:
    """With each missing input held at its last value, or else at its training mean."""
    if not np.isnan(series.inputs).any():
        return series
    return replace(series, inputs=carry_forward(series.inputs, usual))


def _filtered(fitted: Estimator, series: Series) -> tuple[LearnedModel, FilterResult]:
    found = LearnedModel.of(fitted.learned)
    problem = problem_of(found.model, _filled(series, fitted.learned["usual_inputs"]))
    return found, found.filter.run(problem, fitted.context.seed)


def _reported(estimate: Estimate, found: LearnedModel, smoothed: bool = False) -> Estimate:
    assert estimate.state is not None
    diagnostics = {
        "filter": found.filter.how,
        "changes": found.changes,
        "equations": found.equations,
    }
    return replace(
        estimate,
        state=_reported_state(estimate.state, found, smoothed),
        unreliable=found.unreliable or estimate.unreliable,
        diagnostics=diagnostics,
    )


def _reported_state(belief: Belief, found: LearnedModel, smoothed: bool = False) -> Belief:
    """Without any states that the repairs have added."""
    factors = found.widening[int(smoothed)]
    own = (*[slice(None)] * (belief.mean.ndim - 1), slice(len(factors)))
    parts = {name: part[own] for name, part in belief.arrays().items()}
    if "covariance" in parts:
        parts["covariance"] = parts["covariance"][..., : len(factors)]
    belief = replace(belief, **parts)
    return stretched(belief, factors) if (factors != 1).any() else belief


class _Live(Stepper):
    """Holds a missing input at its last value, and reports as the whole-series pass does."""

    def __init__(self, rows: Stepper, found: LearnedModel, usual_inputs: Array) -> None:
        self._rows, self._found, self._inputs = rows, found, usual_inputs

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        inputs = self._held(inputs[None])[0]
        self._rows.update(y, inputs, dt)
        self._inputs = inputs

    def filtered(self) -> Belief:
        return _reported_state(self._rows.filtered(), self._found)

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        return _reported(self._rows.predict(self._held(inputs), dt), self._found)

    def state(self) -> Learned:
        return self._rows.state() | {"last_inputs": np.array(self._inputs)}

    def restore(self, state: Learned) -> None:
        self._rows.restore({name: part for name, part in state.items() if name != "last_inputs"})
        self._inputs = np.array(state["last_inputs"], float)

    @property
    def log_likelihood(self) -> float | None:  # type: ignore[override]
        return self._rows.log_likelihood

    @property
    def unreliable(self) -> str:
        return self._found.unreliable or self._rows.unreliable

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        own = self._found.widening[0] * (1 if variance_scale is None else variance_scale)
        scale = np.ones(trace(self._found.model).state_size)
        scale[: len(own)] = own
        self._rows.export(folder, name, scale if (scale != 1).any() else None)

    def _held(self, inputs: Array) -> Array:
        blank = inputs.shape[1:] == self._inputs.shape and np.isnan(inputs).any()
        return carry_forward(inputs, self._inputs) if blank else inputs
