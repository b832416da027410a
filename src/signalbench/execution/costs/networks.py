"""The costs of the networks."""

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods.lstm import LSTM
from signalbench.methods.network import Network


@cost.register
def _network(method: Network, size: Size) -> Cost:
    horizons = max(1, sum(task.kind == "predict" for task in size.tasks))  # each is trained anew
    longest = max(size.train_steps, size.test_steps)
    megabytes = 100 + (5e-4 + 2e-5 * (method.lags or 16)) * longest
    return Cost(horizons * _seconds(method, size), megabytes)


def _seconds(method: Network, size: Size) -> float:
    settings = method.training_settings()
    rounds = min(method.rounds, 6 * method.patience) * (method.training == "offline")
    networks = 4 if method.learns_from == "states" else 1
    live = settings.learns_while_predicting
    if settings.row_by_row:
        weights, units = _weights(method), getattr(method, "hidden_units", 1)
        row = 1e-4 + 4e-9 * weights * units + 5e-10 * weights**2 * (settings.learning_rule == "ekf")
        return 0.2 + row * (networks * rounds * 1000 + live * size.test_steps)
    batch, row = min(settings.batch_size, size.train_steps or 1), _row_seconds(method)
    updates = networks * rounds * min(max(size.train_steps / batch, 20), 400)
    updates += live * method.optimizer_steps * size.test_steps / batch
    return 0.1 + updates * max(batch * row, 1.5e-4) + networks * size.test_steps * row


def _row_seconds(method: Network) -> float:
    """One row's share of an update."""
    if isinstance(method, LSTM):
        units, layers = method.hidden_units, method.layers
        return 1e-6 + 2e-10 * (method.lags or 16) * units * (units * (2 * layers - 1) + 16 * layers)
    return (5e-6 + 1.5e-10 * _weights(method)) * (2 if method.is_recurrent else 1)


def _weights(method: Network) -> int:
    units, layers = getattr(method, "hidden_units", 1), getattr(method, "layers", 1)
    return units * ((method.lags or 16) + units * max(layers - 1, 1))
