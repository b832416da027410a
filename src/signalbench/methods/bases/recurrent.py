"""The settings that recurrent networks share. Their modules are `networks.stateful.Recurrent`."""

from typing import Annotated

from pydantic import Field

from signalbench.methods.bases.network import Network, RuleName

HiddenUnits = Annotated[int, Field(ge=1, le=512, description="The units in each hidden layer.")]
Lags = Annotated[
    Annotated[int, Field(ge=1, le=1000)] | None,
    Field(
        description="The rows that it reads at each step; null chooses them from the training rows."
    ),
]
SequenceLength = Annotated[
    int,
    Field(
        ge=1,
        le=1000,
        description="The rows that bptt and truncated_bptt send a gradient back through.",
    ),
]

RULES: tuple[RuleName, ...] = ("truncated_bptt", "bptt", "rtrl", "ekf")
SPACE = {
    **Network.space,
    "lags": {"low": 1, "high": 24, "log": True},
    "hidden_units": [4, 8, 16, 32],
}
