from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class NeuronalFilter(Network):
    """One neuron for each output, on a short-term memory of every observation and input."""

    activation: Literal["linear", "tanh"] = "linear"
    """With tanh, the output levels off at five standard deviations of the target."""
    gamma: float = Field(1.0, gt=0, le=1)
    """The gamma memory's mu: it reaches lags / gamma rows back. At 1 it is the delay line."""

    learning_rules = ("bptt", "ekf")
    space = {**Network.space, "gamma": [0.25, 0.5, 0.75, 1.0]}  # noqa: RUF012

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.feedforward import Focused

        return Focused(lags * inputs, [], outputs, bounded=self.activation == "tanh")
