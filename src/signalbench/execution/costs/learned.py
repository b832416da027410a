"""The costs of the learned filters."""

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.hybrid.sizes import head_weights
from signalbench.methods.kalman_net import KalmanNet
from signalbench.methods.learned_filter import LearnedFilter
from signalbench.models.tracing import trace


@cost.register
def _learned_filter(method: LearnedFilter, size: Size) -> Cost:
    """Between that of its Gaussian filter and that of its particles, since either may be chosen."""
    row = 3e-4 if method.learns_from == "observations" else 8e-5
    fitting = row * min(size.train_steps, 50_000)
    return Cost(2 + fitting + 1e-4 * len(size.tasks) * size.test_steps, 250 + 1e-3 * size.steps)


@cost.register
def _kalman_net(method: KalmanNet, size: Size) -> Cost:
    assert size.model is not None
    symbolic = trace(size.model)
    weights = head_weights(symbolic.state_size, symbolic.observation_size)
    steps = 20 * method.rounds * method.sequence_length
    training = steps * (2.5e-3 + 3e-10 * method.streams * weights)
    passes = len({task.kind for task in size.tasks})
    estimating = passes * size.test_steps * (4e-4 + 1e-10 * weights)
    return Cost(1 + training + estimating, 150 + 3e-5 * weights + 2e-3 * size.steps)
