from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.recurrent import RecurrentNetwork

if TYPE_CHECKING:
    from torch import nn


class RecurrentMLP(RecurrentNetwork):
    """A multilayer perceptron with feedback around every layer, the output layer included."""

    layers: int = Field(2, ge=1, le=8)
    """The number of hidden layers."""

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Layered

        return Layered(lags * inputs, [self.hidden_units] * self.layers, outputs, output_layer=True)
