from __future__ import annotations

from typing import TYPE_CHECKING

from signalbench.methods.recurrent import RecurrentNetwork

if TYPE_CHECKING:
    from torch import nn


class SecondOrder(RecurrentNetwork):
    """A recurrent network on products of state and input, which suits finite automata."""

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import Bilinear

        return Bilinear(lags * inputs, self.hidden_units, outputs)
