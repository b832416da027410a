"""What the Kalman filter shares with its extended and unscented forms."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from signalbench.inference import kalman
from signalbench.inference.maximum_likelihood import maximise_likelihood, wide_start
from signalbench.methods.base import Estimate, Estimator, Knows, Learned, Series, Task, Training
from signalbench.methods.model_based import KALMAN_SOURCES, ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace


class _GaussianFilter(ModelBased):
    model_config = ConfigDict(serialize_by_alias=True)
    sources = (*KALMAN_SOURCES, "inference/maximum_likelihood.py")
    libraries = ("scipy", "sympy")
    unscented: ClassVar[bool] = False

    # Under another name here, because `fit` is also what every method does.
    fitted_parameters: tuple[str, ...] = Field((), alias="fit")
    """Parameters to learn from the training series, by maximum likelihood."""
    start: Literal["auto", "model", "diffuse"] = "auto"
    """The initial state: the model's, or a very wide one about the training data. `auto` is
    diffuse where `assume` names a linear model and nothing sets its initial state."""

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len(set(self.unknowns)) < len(self.unknowns):
            raise ValueError("fit names a parameter twice")
        return self

    @property
    def unknowns(self) -> tuple[str, ...]:
        return self.fitted_parameters

    @property
    def knows(self) -> Knows:
        return "form" if self.start == "diffuse" else super().knows

    def model_objection(self, model: Model) -> str:
        form = trace(model)
        if not any(mean.has(*form.state) for mean in form.observation.mean):
            return (
                f"the mean of {form.name}'s observation does not depend on the state, so a "
                "Gaussian filter learns nothing from it"
            )
        for law in (form.initial, form.transition, form.observation):
            if np.inf in form.fixed_variances(law, form.values(model)):
                return f"{form.name} has noise of infinite variance, which no Gaussian can match"
        if self.start == "diffuse" and not form.linear_gaussian:
            return "a diffuse start needs a linear-Gaussian model"
        return ""

    def seconds(self, train_steps: int, test_steps: int) -> float:
        return 0.5 + 2e-6 * test_steps + len(self.unknowns) * (0.3 + 2e-5 * train_steps)

    def learn(self, training: Training) -> Learned:
        model = training.context.model
        assert model is not None
        learned: Learned = {}
        diffuse = self._diffuse(model)
        if not (self.unknowns or diffuse):
            return learned
        problem = problem_of(model, training.series)
        if self.unknowns:
            fit = maximise_likelihood(model, problem, self.unknowns, self.unscented, diffuse)
            problem = replace(problem, parameters=fit.parameters)
            learned = {"parameters": fit.parameters, "converged": np.array(int(fit.converged))}
        return learned | ({"start": wide_start(problem)} if diffuse else {})

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        model, learned = fitted.context.model, fitted.learned
        assert model is not None
        problem = problem_of(model, series)
        values = np.array(learned.get("parameters", problem.parameters), float)
        problem = replace(problem, parameters=values.reshape(problem.parameters.shape))
        run = kalman.run_filter(problem, self.unscented, learned.get("start"))
        found = {
            name: values[problem.form.slots[name]].reshape(np.shape(getattr(model, name))).tolist()
            for name in self.unknowns
        }
        return replace(
            answer(run, task),
            unreliable="" if learned.get("converged", 1) else "the likelihood was still rising",
            diagnostics={"fitted": found} if found else {},
        )

    def _diffuse(self, model: Model) -> bool:
        if self.start != "auto":
            return self.start == "diffuse"
        form = trace(model)
        chosen = [form.slots[name] for name in (*self.assume, *self.unknowns) if name in form.slots]
        sets_start = any(form.initial.free_symbols & set(form.parameters[s]) for s in chosen)
        return "model" in self.assume and form.linear_gaussian and not sets_start
