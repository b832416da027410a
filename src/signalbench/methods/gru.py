from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.recurrent import RecurrentNetwork

if TYPE_CHECKING:
    from torch import nn


class GRU(RecurrentNetwork):
    """Gated recurrent units, whose state is carried through the whole series."""

    layers: int = Field(1, ge=1, le=8)
    """The number of stacked layers."""

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Gated

        return Gated(lags * inputs, self.hidden_units, self.layers, outputs)
