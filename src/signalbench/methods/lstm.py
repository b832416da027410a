from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class LSTM(Network):
    """A long short-term memory network, run over a sliding window of rows."""

    hidden_units: int = Field(32, ge=1, le=1024)
    """The units in each layer."""
    layers: int = Field(1, ge=1, le=8)
    """The number of stacked layers."""

    space = {**Network.space, "hidden_units": [8, 16, 32, 64], "layers": [1, 2]}  # noqa: RUF012

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.fused_lstm import WindowLSTM

        return WindowLSTM(inputs, self.hidden_units, self.layers, outputs)
