from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.hybrid.sizes import head_weights
from signalbench.methods.bases import network_simulation as simulation
from signalbench.methods.bases.assumed import NO_MODEL
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.model_rows import ModelRows
from signalbench.methods.extended_kalman import ExtendedKalman
from signalbench.models.base import Model
from signalbench.models.problem import problem_of
from signalbench.models.tracing import trace

SIMULATED_ROWS = 30_000  # which set its units, and the last of which validate
MOST_WEIGHTS = 3_000_000


class KalmanNet(Method):
    """KalmanNet: the given model predicts, and a network trained on true states gives the gain."""

    family = "hybrid"
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 2e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
    }

    learns_from: Literal["states", "simulator"] = "states"
    """The true states of the training series, or fresh sequences of the model in each round."""
    priors: dict[str, dict[str, Any] | list[Any]] = Field(default_factory=dict)
    """For the simulator: the parameters that each sequence draws anew, with a prior for each."""
    assume: dict[str, Any] = Field(default_factory=dict)
    """Parameter values to use instead of the true ones; with `model: name`, another model."""
    rounds: int = Field(30, ge=1, le=100_000)
    """The most rounds of training, each of 20 updates. The learning rate decays over them."""
    patience: int = Field(10, ge=1)
    """The rounds without progress on the validation rows that end training."""
    learning_rate: float = Field(0.005, gt=0)
    """Adam's, at the start."""
    weight_decay: float = Field(0.01, ge=0)
    """Pulls the weights towards zero."""
    streams: int = Field(64, ge=1, le=1000)
    """The stretches of the training rows that an update filters side by side."""
    sequence_length: int = Field(10, ge=1, le=200)
    """The rows of each stretch in an update, which is how far back the gradient reaches."""

    _read_priors = field_validator("priors")(simulation.readable)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.priors and self.learns_from != "simulator":
            raise ValueError("priors are for the model of learns_from: simulator")
        return self

    @property
    def needs(self) -> Needs:
        exact = not (self.assume or self.priors)
        return Needs(model=True, parameters=exact, states=self.learns_from == "states")

    def supports(self, task: Task) -> bool:
        return task.kind != "smooth"

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        return simulation.given_model(self.assume, self.priors, truth, models)

    def objection(self, model: Model | None) -> str:
        if model is None:
            return NO_MODEL
        symbolic = trace(model)
        weights = head_weights(symbolic.state_size, symbolic.observation_size)
        if weights > MOST_WEIGHTS:
            return f"its network would have {weights:,} weights for a model as wide as this"
        return kalman_objection(model)

    def simulated(self, training: Training) -> tuple[Series, Array]:
        """Sequences of its simulator and their states, on which its settings can be tuned."""
        return simulation.for_tuning(training, self.priors)

    def learn(self, training: Training) -> Learned:
        from signalbench.hybrid.kalman_net_training import Course, Settings, fit_kalman_net
        from signalbench.networks.devices import isolated

        context, series, states = training.context, training.series, training.states
        random, simulator, guess = np.random.default_rng(context.seed), None, None
        if self.learns_from == "simulator":
            simulator = simulation.simulator(training, self.priors)
            course = next(Course.simulated(simulator, SIMULATED_ROWS, random))
        else:
            assert context.model is not None and states is not None
            if np.isnan(states).any():
                extended = ExtendedKalman.model_validate({}).fit(training)
                guess = extended.estimate(series, Task("filter")).state
            problems = [problem_of(context.model, one) for one in series.sequences()]
            course = Course.recorded(problems, states, guess)
        settings = Settings(**{one.name: getattr(self, one.name) for one in fields(Settings)})
        horizon = max(task.horizon for task in training.tasks)
        unknown = None if guess is None or guess.variance is None else guess.variance.mean(axis=0)
        with isolated(context.seed):
            given = horizon, random, training.progress, simulator, unknown
            return pack(fit_kalman_net(course, settings, *given))

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.predict(fitted, series, [task.horizon])[0]

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        from signalbench.hybrid.kalman_net import FittedKalmanNet
        from signalbench.networks.devices import isolated

        assert fitted.context.model is not None
        problem = problem_of(fitted.context.model, series)
        with isolated(fitted.context.seed):
            return unpack(FittedKalmanNet, fitted.learned).estimates(problem, horizons)

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        from signalbench.hybrid.kalman_net import FittedKalmanNet, LiveKalmanNet

        assert fitted.context.model is not None
        network = unpack(FittedKalmanNet, fitted.learned)
        return ModelRows(fitted.context.model, lambda problem: LiveKalmanNet(network, problem))
