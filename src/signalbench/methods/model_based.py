"""What the methods that are handed a model have in common."""

from typing import Any, Protocol

from pydantic import Field

from signalbench.errors import InputError
from signalbench.inference.moments import Moments, Prediction
from signalbench.methods.base import Array, Belief, Estimate, Knows, Method, Series, Task
from signalbench.models.base import Model
from signalbench.models.problem import Problem, prepare
from signalbench.models.tracing import trace

_SCALAR_SOURCES = (
    "inference/moments.py",
    "kernels/build.py",
    "kernels/row.h",
    "kernels/scalar.py",
    "kernels/series.py",
    "kernels/vector.h",
)
KALMAN_SOURCES = (*_SCALAR_SOURCES, "inference/kalman.py", "kernels/gaussian.*")
GRID_SOURCES = (*_SCALAR_SOURCES, "inference/grid.py", "kernels/grid.*")


class ModelBased(Method):
    """A method that works from a state-space model: the scenario's own, or an assumed one."""

    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""

    @property
    def unknowns(self) -> tuple[str, ...]:
        """The parameters that it learns. Their true values are withheld from it."""
        return ()

    @property
    def knows(self) -> Knows:
        return "form" if self.assume or self.unknowns else "parameters"

    def supports(self, task: Task) -> bool:
        return True

    def given_model(self, truth: Model | None) -> Model | None:
        from signalbench.catalog import model_class  # the catalog imports every method

        values = dict(self.assume)
        name = values.pop("model", None)
        if both := sorted(set(values) & set(self.unknowns)):
            raise InputError(f"{both[0]} is both assumed and learned; choose one")
        if name is not None:
            model = model_class(str(name))(**values)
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
    form = trace(model)
    return series.inputs if form.inputs and not form.known_inputs else None


def problem_of(model: Model, series: Series) -> Problem:
    return prepare(model, series.observations, model_inputs(model, series))


class Run(Protocol):
    """A finished pass of a filter, from which every task can be answered."""

    def filtered(self) -> Moments: ...
    def smooth(self) -> Moments: ...
    def predict(self, horizon: int) -> Prediction: ...


def answer(run: Run, task: Task) -> Estimate:
    if task.kind == "predict":
        ahead = run.predict(task.horizon)
        return Estimate(_belief(ahead.state), _belief(ahead.observation), ahead.state.unreliable)
    state = run.smooth() if task.kind == "smooth" else run.filtered()
    return Estimate(_belief(state), unreliable=state.unreliable)


def _belief(moments: Moments) -> Belief:
    return Belief(moments.mean, moments.variance, moments.lower, moments.upper)


def _sizes(model: Model) -> str:
    form = trace(model)
    return f"{len(form.state)} state and {form.observation.size} observed components"
