from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class DistributedTLFN(Network):
    """Wan's distributed time-lagged feedforward network: an FIR filter on every synapse."""

    hidden_units: int = Field(12, ge=1, le=512)
    """The units in each hidden layer."""
    layers: int = Field(2, ge=1, le=8)
    """The number of hidden layers."""
    hidden_lags: int = Field(3, ge=1, le=50)
    """The taps of each synapse after the first layer's, which have `lags`."""

    learning_rules = ("bptt", "temporal_backpropagation")
    space = {**Network.space, "hidden_units": [6, 12, 24], "hidden_lags": [2, 3, 6]}  # noqa: RUF012

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.feedforward import Distributed

        sizes = [inputs, *[self.hidden_units] * self.layers, outputs]
        return Distributed(sizes, [lags, *[self.hidden_lags] * self.layers])
