from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases import recurrent
from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class NARX(Network):
    """A perceptron of lagged observations and inputs, and of its own fed-back outputs."""

    hidden_units: recurrent.HiddenUnits = 16
    sequence_length: recurrent.SequenceLength = 20
    output_lags: int = Field(2, ge=1, le=100)
    """How many of its own latest outputs are fed back."""

    learning_rules = recurrent.RULES
    space = recurrent.SPACE
    feeds_outputs_back = True

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import OutputFeedback

        return OutputFeedback(lags * inputs, self.hidden_units, outputs, self.output_lags)
