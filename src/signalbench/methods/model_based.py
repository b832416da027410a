"""What the methods that are handed a model have in common."""

from collections.abc import Mapping
from typing import Any, Protocol

from pydantic import Field

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Estimate, Prediction
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError, look_up
from signalbench.methods.base import Method, Needs
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import trace


class ModelBased(Method):
    """A method that works from a state-space model: the scenario's own, or an assumed one."""

    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""

    @property
    def unknowns(self) -> tuple[str, ...]:
        """The parameters that it learns. Their true values are withheld from it."""
        return ()

    @property
    def needs(self) -> Needs:
        return Needs(model=True, parameters=not (self.assume or self.unknowns))

    def supports(self, task: Task) -> bool:
        return True

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        values = dict(self.assume)
        name = values.pop("model", None)
        if both := sorted(set(values) & set(self.unknowns)):
            raise InputError(f"{both[0]} is both assumed and learned; choose one")
        if name is not None:
            model = look_up("model", name, models)(**values)
        elif truth is not None:
            model = truth.replace(**values)
        else:
            return None
        if truth is not None and _sizes(model) != _sizes(truth):
            raise InputError(
                f"the assumed model has {_sizes(model)}, but the scenario has {_sizes(truth)}"
            )
        return model.without(self.unknowns)

    def objection(self, model: Model | None) -> str:
        if model is None:
            return "a data file has no model; name one, as in `assume: {model: noisy_ar1}`"
        return self.model_objection(model)

    def model_objection(self, model: Model) -> str:
        """Why it cannot work with this model, or nothing if it can."""
        return ""


def model_inputs(model: Model, series: Series) -> Array | None:
    """What to pass as `inputs=`: nothing where the model takes none, or declares its own."""
    symbolic = trace(model)
    return series.inputs if symbolic.inputs and not symbolic.known_inputs else None


def problem_of(model: Model, series: Series) -> Problem:
    return prepare(model, series.observations, model_inputs(model, series))


class Run(Protocol):
    """A finished pass of a filter, from which every task can be answered."""

    def filtered(self) -> Belief: ...
    def smooth(self) -> Belief: ...
    def predict(self, horizon: int) -> Prediction: ...


def answer(run: Run, task: Task) -> Estimate:
    if task.kind == "predict":
        ahead = run.predict(task.horizon)
        return Estimate(ahead.state, ahead.observation, ahead.state.unreliable)
    state = run.smooth() if task.kind == "smooth" else run.filtered()
    return Estimate(state, unreliable=state.unreliable)


def _sizes(model: Model) -> str:
    symbolic = trace(model)
    return f"{len(symbolic.state)} state and {symbolic.observation.size} observed components"
