from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.recurrent import RecurrentNetwork

if TYPE_CHECKING:
    from torch import nn


class Elman(RecurrentNetwork):
    """The simple recurrent network: a tanh state that is fed back, and a linear read-out."""

    layers: int = Field(1, ge=1, le=8)
    """The number of stacked layers."""

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Layered

        return Layered(lags * inputs, [self.hidden_units] * self.layers, outputs)
