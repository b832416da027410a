"""The costs of the forecasters that see no model."""

from signalbench.baselines import regression, structural
from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods import hmm
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.structural import Structural


@cost.register
def _autoregression(method: Autoregression, size: Size) -> Cost:
    fitted = min(size.train_steps, regression.MOST_ROWS)
    return Cost(0.05 + 1e-5 * size.steps, 3e-3 * fitted + 2e-4 * size.steps)


@cost.register
def _hmm(method: hmm.HMM, size: Size) -> Cost:
    fitted = min(size.train_steps, hmm.MOST_ROWS)
    return Cost(
        0.1 + 5e-6 * method.iterations * fitted + 2e-5 * size.test_steps,
        100 + 8e-5 * (method.hidden_states or 16) * (fitted + size.test_steps),
    )


@cost.register
def _structural(method: Structural, size: Size) -> Cost:
    fitted = min(size.train_steps, structural.CHOOSING_ROWS)
    return Cost(0.2 + 1e-3 * fitted + 1e-5 * size.test_steps, 100 + 2e-4 * size.steps)
