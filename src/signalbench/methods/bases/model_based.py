"""What the methods that filter with a model share: learning its parameters, and using them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.filters.pooling import Averaged, Beliefs, Widened
from signalbench.filters.result import FilterResult
from signalbench.methods.bases import prepared
from signalbench.methods.bases.assumed import NO_MODEL, assumed_model
from signalbench.methods.bases.method import Context, Estimator, Method, Needs, Training
from signalbench.methods.bases.model_rows import ModelRows
from signalbench.methods.bases.pooled import Pooled
from signalbench.models.base import Model
from signalbench.models.problem import Problem, problem_of
from signalbench.models.space import ParameterSpace, read_priors
from signalbench.models.tracing import trace
from signalbench.parameters import record, to_states
from signalbench.parameters.bias import bias
from signalbench.parameters.diffuse import DiffuseStart, sets_start, start_allowance
from signalbench.parameters.kalman_score import has_plain_sensor
from signalbench.parameters.learners import FilterLearner, Learner
from signalbench.parameters.likelihood import at_parameters
from signalbench.parameters.maximum_likelihood import Search, check_rows, scored_count
from signalbench.parameters.misfit import misfit, signs_of_misfit
from signalbench.parameters.sampler import MOST_CHAINS, MOST_DRAWS
from signalbench.parameters.starts import starts_from_data


class ModelBased(Method):
    """A filter on a state-space model: the scenario's own, or an assumed one.

    A subclass says which filter it runs, in `run`. It learns by that filter's likelihood, unless it
    names another in `learner`.
    """

    model_config = ConfigDict(serialize_by_alias=True)
    wide_start: ClassVar[bool] = False  # whether `run` can start from a diffuse x_0
    noisy: ClassVar[bool] = False  # whether the likelihood of `run` depends on the seed

    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""
    # Under another name here, because `fit` is also what every method does.
    fitted_parameters: tuple[str, ...] = Field((), alias="fit")
    """Parameters to learn from the training series, by maximum likelihood."""
    per_series: tuple[str, ...] = ()
    """Those learned for each training sequence apart. A new one is filtered with their mean, and
    its bands allow for their spread."""
    fit_to: Literal["observations", "states"] = "observations"
    """With `states`, tune `fit`, or else the noise, to the training series' true states."""
    priors: dict[str, dict[str, Any] | list[Any]] = Field(default_factory=dict)
    """A prior for each parameter to sample, such as {inverse_gamma: {shape: 1, scale: 10}}."""
    averaged_draws: int = Field(16, ge=1, le=1000)
    """How many draws of the learned parameters to filter with, and average over."""
    chains: int = Field(4, ge=2, le=MOST_CHAINS)
    """With priors, how many chains to run."""
    draws: int | None = Field(None, ge=4, le=MOST_DRAWS)
    """Draws per chain after the warm-up; left out, as many as the chains need to agree."""
    warm_up: int = Field(500, ge=10, le=MOST_DRAWS)
    """Iterations per chain in which the proposals adapt."""
    start: Literal["auto", "model", "diffuse"] = "auto"
    """The initial state: the model's, or for a Kalman filter a very wide one about the training
    data. `auto` is diffuse where `assume` names a linear model and nothing sets its x_0."""

    @field_validator("priors")
    @classmethod
    def _readable(cls, priors: dict[str, Any]) -> dict[str, Any]:
        for name, given in priors.items():
            read_priors(name, given)
        return _canonical(priors)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fitted_parameters and self.priors:
            raise ValueError("give either fit, for maximum likelihood, or priors")
        if self.fit_to == "states" and self.priors:
            raise ValueError("fit_to: states tunes the parameters under fit, and takes no priors")
        if self.per_series and (self.fit_to == "states" or not self.unknowns):
            raise ValueError("per_series names some of the parameters under fit or priors")
        if len(set(self.unknowns)) < len(self.unknowns):
            raise ValueError("fit names a parameter twice")
        if self.start == "diffuse" and not self.wide_start:
            raise ValueError("this filter cannot start diffuse; assume a wide initial variance")
        return self

    @abstractmethod
    def run(self, problem: Problem, seed: int, start: Array | None) -> FilterResult:
        """Filter one sequence. `start` is a diffuse x_0, or None for the model's own."""

    def stepper(self, problem: Problem, seed: int, start: Array | None) -> Stepper:
        """`run`, a row at a time. The problem's own rows are ignored."""
        raise NotImplementedError

    def learner(self, problems: Sequence[Problem], diffuse: bool) -> Learner:
        """The likelihood by which it learns."""
        return FilterLearner(problems, self.run, diffuse, self.noisy)

    def averaged(self, problem: Problem, draws: Array, seed: int, start: Array | None) -> Beliefs:
        """The filter, averaged over draws of the parameter vector."""
        return Averaged(problem, draws, lambda one, number: self.run(one, seed + number, start))

    def model_objection(self, model: Model) -> str:
        """Why it cannot work with this model, or nothing if it can."""
        return ""

    @property
    def unknowns(self) -> tuple[str, ...]:
        """The parameters that it learns. Their true values are withheld from it."""
        return self.fitted_parameters or tuple(self.priors)

    @property
    def needs(self) -> Needs:
        departs = self.assume or self.unknowns or self.start == "diffuse"
        return Needs(model=True, parameters=not departs, states=self.fit_to == "states")

    @property
    def learns(self) -> bool:
        return bool(self.unknowns) or self.fit_to == "states"

    @property
    def max_threads(self) -> int:
        return self.chains if self.priors else 1

    def supports(self, task: Task) -> bool:
        return True

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        # Beside a named model, the assumed value of a fitted parameter is a start.
        learned = self.priors if self._names_model else self.unknowns
        if both := sorted(set(self.assume) & set(learned)):
            raise InputError(f"{both[0]} is both assumed and learned; choose one")
        if (model := assumed_model(self.assume, truth, models)) is None:
            return None
        return self.parameter_space(model).model if self.unknowns else model

    def objection(self, model: Model | None) -> str:
        if model is None:
            return NO_MODEL
        if reason := self.model_objection(model):
            return reason
        if self.start == "diffuse" and not trace(model).linear_gaussian:
            return "a diffuse start needs a linear-Gaussian model"
        if self.fit_to == "states" and not self.parameter_space(model).size:
            return "the model has no noise among its fields to tune; name parameters under fit"
        return ""

    def parameter_space(self, model: Model, sequences: int = 1) -> ParameterSpace:
        if self.priors:
            return ParameterSpace.with_priors(model, self.priors, self.per_series, range(sequences))
        if self.fit_to == "states" and not self.fitted_parameters:
            return ParameterSpace.of(model, to_states.noise_parameters(model))
        return ParameterSpace.of(model, self.fitted_parameters, self.per_series, range(sequences))

    def chain_settings(self, context: Context) -> dict[str, Any]:
        return self.model_dump(include={"chains", "draws", "warm_up"}) | {
            "threads": context.threads
        }

    def learn(self, training: Training) -> Learned:
        """Fitted to predict a file, it gets the forecasters' help with outliers and bands."""
        assert training.context.model is not None
        symbolic = trace(training.context.model)
        predicts = training.states is None and any(
            task.kind == "predict" for task in training.tasks
        )
        if not (predicts and self._names_model and self.learns) or any(symbolic.periods):
            return self._learn(training)
        # Under heavy tails or a changing spread, large values are what the model is about.
        plain = has_plain_sensor(symbolic)
        return prepared.learn(training, lambda blanked: self._learn(blanked if plain else training))

    def _learn(self, training: Training) -> Learned:
        context, model = training.context, training.context.model
        assert model is not None
        diffuse = self._diffuse(model)
        if not (self.learns or diffuse or self._names_model):
            return {}
        problems = [problem_of(model, one) for one in training.series.sequences()]
        if self.fit_to == "states":
            return self._tune(problems, diffuse, training)
        learned, parameters = self._learn_parameters(problems, diffuse, context)
        learned["likelihood_rows"] = np.array(scored_count(problems, diffuse))
        if self.per_series:
            learned["sequences"] = np.array(len(problems))
        fitted, space = at_parameters(problems, parameters), self.parameter_space(model)
        start = DiffuseStart(problems) if diffuse else None
        if start:
            learned["start"] = start(fitted[0].parameters)
        if not self.priors and (diffuse or not sets_start(space.symbolic, space.names)):
            learned["start_allowance"] = np.array(start_allowance(fitted, start))
        if self.fitted_parameters or (self.priors and self.assume):
            runs = [self.run(one, context.seed, learned.get("start")) for one in fitted]
            learned |= signs_of_misfit(runs, space, diffuse)
        return learned

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        if task.kind == "predict":
            return self.predict(fitted, series, [task.horizon])[0]
        return self.reported(answer(self._beliefs(fitted, series), task), fitted)

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        def own(rows: Series) -> list[Estimate]:
            predictions = self._beliefs(fitted, rows).predictions(horizons)
            estimates = [Estimate(p.state, p.observation, p.state.unreliable) for p in predictions]
            return [self.reported(estimate, fitted) for estimate in estimates]

        return prepared.predict(fitted.learned, series, horizons, own)

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        model, seed, learned = fitted.context.model, fitted.context.seed, fitted.learned
        assert model is not None
        if type(self).stepper is ModelBased.stepper:
            return super().live(fitted, task)

        def make(problem: Problem, number: int = 0) -> Stepper:
            return self.stepper(problem, seed + number, learned.get("start"))

        def pooled(problem: Problem) -> Stepper:
            draws = np.array(learned.get("draws", []), float)
            point = learned["parameters"] if "parameters" in learned else draws.mean(axis=0)
            fault = self._fault(fitted, predicts=task.kind == "predict")
            problem = replace(problem, parameters=np.array(point, float))
            return Pooled(problem, draws, make, "parameters" in learned, fault)

        start = pooled if {"parameters", "draws"} & set(learned) else make
        return prepared.live(learned, task, lambda: ModelRows(model, start))

    def reported(self, estimate: Estimate, fitted: Estimator) -> Estimate:
        """With what was learned as its diagnostics, and any reason not to trust that."""
        space, learned = self._learned_space(fitted), fitted.learned
        reason = record.unreliable(space, learned) or estimate.unreliable
        reason = reason or self._fault(fitted, predicts=bool(estimate.observation))
        return replace(estimate, unreliable=reason, diagnostics=record.diagnostics(space, learned))

    def _fault(self, fitted: Estimator, predicts: bool) -> str:
        """Why not to trust what was learned."""
        reason = record.unreliable(self._learned_space(fitted), fitted.learned)
        # No model is right for a file. Its predictions are judged by their errors, which are seen.
        return reason if reason or (predicts and self._names_model) else misfit(fitted.learned)

    def _learned_space(self, fitted: Estimator) -> ParameterSpace:
        assert fitted.context.model is not None
        return self.parameter_space(fitted.context.model, int(fitted.learned.get("sequences", 1)))

    @property
    def _names_model(self) -> bool:
        """As it must for a data file, where rival models are compared by their likelihoods."""
        return "model" in self.assume

    def _approximates(self, model: Model) -> bool:
        """Whether its likelihood is a smooth stand-in for that of the model as it is written."""
        gaussian = self.family == "kalman" and not (self.noisy or getattr(self, "robust", None))
        return gaussian and not trace(model).linear_gaussian

    def _diffuse(self, model: Model) -> bool:
        if self.start != "auto":
            return self.start == "diffuse"
        symbolic = trace(model)
        possible = self.wide_start and self._names_model and symbolic.linear_gaussian
        return possible and not sets_start(
            symbolic, (*self.assume, *self.parameter_space(model).names)
        )

    def _learn_parameters(
        self, problems: Sequence[Problem], diffuse: bool, context: Context
    ) -> tuple[Learned, Array]:
        """The record, and the one parameter vector that best stands for it."""
        assert context.model is not None
        learner = self.learner(problems, diffuse)
        space = self.parameter_space(context.model, len(problems))
        if self.fitted_parameters:
            check_rows(problems, diffuse)
            starts = starts_from_data(space, np.vstack([problem.y for problem in problems]))
            search = Search(space, starts, self._guess(context.model, space), context.seed)
            maximum = learner.maximise(search)
            if self._approximates(context.model) and not maximum.unreliable:
                maximum = replace(maximum, fault=bias(maximum, problems, self.run))
            return record.of_maximum(space, maximum, self.averaged_draws), maximum.parameters
        learned, parameters = {}, space.known
        if self.priors:
            posterior = learner.sample(space, context.seed, **self.chain_settings(context))
            learned = record.of_posterior(posterior, self.averaged_draws)
            parameters = space.parameters(posterior.points).mean(axis=0)
            if self._names_model or space.symbolic.linear_gaussian:  # otherwise it takes long
                learned["log_evidence"] = np.array(posterior.log_evidence)
        learned["log_likelihood"] = np.array(learner.measure(parameters, context.seed))
        return learned, parameters

    def _tune(self, problems: Sequence[Problem], diffuse: bool, training: Training) -> Learned:
        model, seed = training.context.model, training.context.seed
        assert model is not None and training.states is not None
        space = self.parameter_space(model)
        guess = self._guess(model, space) if self.unknowns else space.locate(problems[0].parameters)
        starts = starts_from_data(space, training.series.observations)
        start = DiffuseStart(problems) if diffuse else lambda parameters: None

        def run(problem: Problem) -> FilterResult:
            return self.run(problem, seed, start(problem.parameters))

        rough = self.noisy or self.family == "particle"
        top = to_states.tune(run, problems, training.states, space, starts, guess, rough)
        learned = record.of_point(space, top.point)
        wide = start(learned["parameters"])
        return learned if wide is None else learned | {"start": wide}

    def _guess(self, model: Model, space: ParameterSpace) -> Array | None:
        """A named model's defaults. Those of the scenario's own model may well be the truth."""
        if not self._names_model:
            return None
        given = {name: value for name, value in self.assume.items() if name != "model"}
        return space.shared.locate(space.symbolic.values(type(model)(**given)))

    def _beliefs(self, fitted: Estimator, series: Series) -> Beliefs:
        model, seed, learned = fitted.context.model, fitted.context.seed, fitted.learned
        assert model is not None
        problem, start = problem_of(model, series), learned.get("start")
        if "parameters" in learned:
            problem = replace(problem, parameters=np.array(learned["parameters"], float))
        if "draws" not in learned:
            return self.run(problem, seed, start)
        averaged = self.averaged(problem, np.array(learned["draws"], float), seed, start)
        return (
            averaged if self.priors else Widened(problem, self.run(problem, seed, start), averaged)
        )


def answer(beliefs: Beliefs, task: Task) -> Estimate:
    if task.kind == "predict":
        (ahead,) = beliefs.predictions([task.horizon])
        return Estimate(ahead.state, ahead.observation, ahead.state.unreliable)
    state = beliefs.smooth() if task.kind == "smooth" else beliefs.filtered()
    return Estimate(state, unreliable=state.unreliable)


def _canonical(value: Any) -> Any:
    """Sorted keys and floats, so that one prior has one spelling, and with it one seed."""
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_canonical(one) for one in value]
    return value if isinstance(value, bool) else float(value)
