from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from signalbench.methods.bases.network import Network

if TYPE_CHECKING:
    from torch import nn


class Transformer(Network):
    """Causal self-attention over a sliding window of rows."""

    hidden_units: int = Field(16, ge=1, le=1024)
    """The width of each row's token; a multiple of `heads`."""
    layers: int = Field(1, ge=1, le=8)
    """The number of blocks, each of attention and then a perceptron."""
    heads: int = Field(4, ge=1, le=64)
    """The attention heads in each block."""

    space = {**Network.space, "hidden_units": [16, 32, 64], "layers": [1, 2]}  # noqa: RUF012

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_units % self.heads:
            raise ValueError(f"hidden_units must be a multiple of heads, which is {self.heads}")
        return self

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.transformer import CausalTransformer

        return CausalTransformer(lags, inputs, self.hidden_units, self.heads, self.layers, outputs)
