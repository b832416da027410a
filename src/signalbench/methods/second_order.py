from __future__ import annotations

from typing import TYPE_CHECKING

from signalbench.methods.bases import recurrent
from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class SecondOrder(Network):
    """A recurrent network on products of state and input, which suits finite automata."""

    hidden_units: recurrent.HiddenUnits = 16
    lags: recurrent.Lags = 1
    sequence_length: recurrent.SequenceLength = 20

    learning_rules = recurrent.RULES
    space = recurrent.SPACE

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Bilinear

        return Bilinear(lags * inputs, self.hidden_units, outputs)
