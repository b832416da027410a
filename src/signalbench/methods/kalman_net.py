from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.hybrid.sizes import head_weights
from signalbench.methods.bases.assumed import NO_MODEL, assumed_model, problem_of
from signalbench.methods.bases.gaussian import kalman_objection
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.models.base import Model
from signalbench.models.tracing import trace

MOST_WEIGHTS = 3_000_000


class KalmanNet(Method):
    """KalmanNet: the given model predicts, and a network trained on true states gives the gain."""

    family = "hybrid"
    space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-3, "high": 2e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
    }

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

    @property
    def needs(self) -> Needs:
        return Needs(model=True, parameters=not self.assume, states=True)

    def supports(self, task: Task) -> bool:
        return task.kind != "smooth"

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        return assumed_model(self.assume, truth, models)

    def objection(self, model: Model | None) -> str:
        if model is None:
            return NO_MODEL
        symbolic = trace(model)
        weights = head_weights(symbolic.state_size, symbolic.observation_size)
        if weights > MOST_WEIGHTS:
            return f"its network would have {weights:,} weights for a model as wide as this"
        return kalman_objection(model)

    def learn(self, training: Training) -> Learned:
        from signalbench.hybrid.kalman_net_training import Settings, train
        from signalbench.networks.devices import isolated

        model, seed, states = training.context.model, training.context.seed, training.states
        assert model is not None and states is not None
        problems = [problem_of(model, one) for one in training.series.sequences()]
        settings = Settings(**self.model_dump(exclude={"assume"}))
        horizon = max(task.horizon for task in training.tasks)
        with isolated(seed):
            return pack(train(problems, states, settings, horizon, seed, training.progress))

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.predict(fitted, series, [task.horizon])[0]

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        from signalbench.hybrid.kalman_net import FittedKalmanNet
        from signalbench.networks.devices import isolated

        assert fitted.context.model is not None
        problem = problem_of(fitted.context.model, series)
        with isolated(fitted.context.seed):
            return unpack(FittedKalmanNet, fitted.learned).estimates(problem, horizons)
