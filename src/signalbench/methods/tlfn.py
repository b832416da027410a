from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class TLFN(Network):
    """The focused time-lagged feedforward network: tanh layers behind a short-term memory."""

    hidden_units: int = Field(32, ge=1, le=4096)
    """The units in each hidden layer."""
    layers: int = Field(2, ge=1, le=8)
    """The number of hidden layers."""
    gamma: float = Field(1.0, gt=0, le=1)
    """The gamma memory's mu: it reaches lags / gamma rows back. At 1 it is the delay line."""

    learning_rules = ("bptt", "ekf")
    space = {**Network.space, "hidden_units": [8, 16, 32, 64], "layers": [1, 2]}  # noqa: RUF012

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.feedforward import Focused

        return Focused(lags * inputs, [self.hidden_units] * self.layers, outputs)
