from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases import recurrent
from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class GRU(Network):
    """Gated recurrent units, whose state is carried through the whole series."""

    hidden_units: recurrent.HiddenUnits = 16
    lags: recurrent.Lags = 1
    sequence_length: recurrent.SequenceLength = 20
    layers: int = Field(1, ge=1, le=8)
    """The number of stacked layers."""

    learning_rules = recurrent.RULES
    space = recurrent.SPACE

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Gated

        return Gated(lags * inputs, self.hidden_units, self.layers, outputs)
