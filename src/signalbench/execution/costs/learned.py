"""The costs of the learned filters."""

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods.learned_filter import LearnedFilter


@cost.register
def _learned_filter(method: LearnedFilter, size: Size) -> Cost:
    """Between that of its Gaussian filter and that of its particles, since either may be chosen."""
    row = 3e-4 if method.learns_from == "observations" else 8e-5
    fitting = row * min(size.train_steps, 50_000)
    return Cost(2 + fitting + 1e-4 * len(size.tasks) * size.test_steps, 250 + 1e-3 * size.steps)
