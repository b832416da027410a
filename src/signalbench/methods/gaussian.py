"""What the Kalman filter shares with its extended and unscented forms."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.filters.gaussian import kalman
from signalbench.methods.base import Estimator, Needs, Training
from signalbench.methods.model_based import ModelBased, answer, problem_of
from signalbench.models.base import Model
from signalbench.models.tracing import trace
from signalbench.parameters.maximum_likelihood import maximise_likelihood, wide_start


class _GaussianFilter(ModelBased):
    family = "kalman"
    model_config = ConfigDict(serialize_by_alias=True)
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
    def needs(self) -> Needs:
        return Needs(model=True) if self.start == "diffuse" else super().needs

    def model_objection(self, model: Model) -> str:
        symbolic = trace(model)
        if not any(mean.has(*symbolic.state) for mean in symbolic.observation.mean):
            return (
                f"the mean of {symbolic.name}'s observation does not depend on the state, so a "
                "Gaussian filter learns nothing from it"
            )
        for distribution in (symbolic.initial, symbolic.transition, symbolic.observation):
            if np.inf in symbolic.fixed_variances(distribution, symbolic.values(model)):
                return (
                    f"{symbolic.name} has noise of infinite variance, which no Gaussian can match"
                )
        if self.start == "diffuse" and not symbolic.linear_gaussian:
            return "a diffuse start needs a linear-Gaussian model"
        return ""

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
            name: values[problem.symbolic.slots[name]]
            .reshape(np.shape(getattr(model, name)))
            .tolist()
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
        symbolic = trace(model)
        chosen = [
            symbolic.slots[name]
            for name in (*self.assume, *self.unknowns)
            if name in symbolic.slots
        ]
        sets_start = any(
            symbolic.initial.free_symbols & set(symbolic.parameters[s]) for s in chosen
        )
        return "model" in self.assume and symbolic.linear_gaussian and not sets_start
