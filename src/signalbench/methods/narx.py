from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.recurrent import RecurrentNetwork

if TYPE_CHECKING:
    from torch import nn


class NARX(RecurrentNetwork):
    """A perceptron of lagged observations and inputs, and of its own fed-back outputs."""

    lags: int | None = Field(None, ge=1, le=1000)
    """The rows in its window; by default chosen from the training rows: 8 to 16, or a season."""
    output_lags: int = Field(2, ge=1, le=100)
    """How many of its own latest outputs are fed back."""

    feeds_outputs_back = True

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.recurrent import OutputFeedback

        return OutputFeedback(lags * inputs, self.hidden_units, outputs, self.output_lags)
