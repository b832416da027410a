"""The costs of the networks."""

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods.bases.network import Network
from signalbench.methods.lstm import LSTM
from signalbench.methods.transformer import Transformer


@cost.register
def _network(method: Network, size: Size) -> Cost:
    # Each task is trained anew, and smoothing takes a network for each direction.
    networks = sum(2 if task.kind == "smooth" else 1 for task in size.tasks)
    longest = max(size.train_steps, size.test_steps)
    megabytes = 100 + (5e-4 + 2e-5 * (method.lags or 16)) * longest
    return Cost(networks * _seconds(method, size), megabytes)


def _seconds(method: Network, size: Size) -> float:
    """For one network."""
    settings = method.training_settings()
    rounds = min(method.rounds, 6 * method.patience) * (method.training == "offline")
    live = settings.learns_while_predicting
    if settings.row_by_row:
        weights, units = _weights(method), getattr(method, "hidden_units", 1)
        row = 1e-4 + 4e-9 * weights * units + 5e-10 * weights**2 * (settings.learning_rule == "ekf")
        return 0.2 + row * (rounds * 1000 + live * size.test_steps)
    batch, row = min(settings.batch_size, size.train_steps or 1), _row_seconds(method)
    updates = rounds * min(max(size.train_steps / batch, 20), 400)
    updates += live * method.optimizer_steps * size.test_steps / batch
    return 0.1 + updates * max(batch * row, 1.5e-4) + size.test_steps * row


def _row_seconds(method: Network) -> float:
    """One row's share of an update."""
    if isinstance(method, LSTM):
        units, layers = method.hidden_units, method.layers
        return 1e-6 + 2e-10 * (method.lags or 16) * units * (units * (2 * layers - 1) + 16 * layers)
    if isinstance(method, Transformer):  # whose last block updates one token only
        token = 1.5e-6 + 1e-9 * method.hidden_units**2
        return 1e-5 + (3 * method.layers - 2) * (method.lags or 16) * token
    return (5e-6 + 1.5e-10 * _weights(method)) * (2 if method.is_recurrent else 1)


def _weights(method: Network) -> int:
    units, layers = getattr(method, "hidden_units", 1), getattr(method, "layers", 1)
    return units * ((method.lags or 16) + units * max(layers - 1, 1))
