"""What the networks that carry a state from row to row have in common."""

from pydantic import Field

from signalbench.methods.network import Network


class RecurrentNetwork(Network):
    """A network whose `module` is a `networks.stateful.Recurrent`."""

    hidden_units: int = Field(16, ge=1, le=512)
    """The units in each hidden layer."""
    lags: int | None = Field(1, ge=1, le=1000)
    """The rows that it reads at each step; null chooses them from the training rows."""
    sequence_length: int = Field(20, ge=1, le=1000)
    """The rows that bptt and truncated_bptt send a gradient back through."""

    learning_rules = ("truncated_bptt", "bptt", "rtrl", "ekf")
    space = {  # noqa: RUF012
        **Network.space,
        "lags": {"low": 1, "high": 24, "log": True},
        "hidden_units": [4, 8, 16, 32],
    }
