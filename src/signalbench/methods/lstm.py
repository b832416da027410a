from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from signalbench.methods.bases.network import AMPLE_BATCH, Network
from signalbench.networks.settings import TrainingSettings

if TYPE_CHECKING:
    from torch import nn

SEQUENCE_LENGTH = 25  # the rows that a gradient goes back through, when it carries its state
MOST_NARROW_INPUTS = 16  # for which 32 units are enough to carry a state


class LSTM(Network):
    """A long short-term memory network, over a sliding window or, on ample rows, with a state."""

    hidden_units: int | None = Field(None, ge=1, le=1024)
    """The units in each layer; by default 32, or 64 on a simulator or a wide observer."""
    layers: int = Field(1, ge=1, le=8)
    """The number of stacked layers."""

    space = {**Network.space, "hidden_units": [8, 16, 32, 64], "layers": [1, 2]}  # noqa: RUF012

    def _units(self, ample: bool) -> int:
        return self.hidden_units or (64 if ample or self.learns_from == "simulator" else 32)

    def module(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.fused_lstm import WindowLSTM

        return WindowLSTM(inputs, self._units(False), self.layers, outputs)

    def where_ample(self, settings: TrainingSettings) -> TrainingSettings:
        """Unless it was given a window, it carries its state from row to row."""
        if self.lags or type(self).module is not LSTM.module:
            return super().where_ample(settings)
        return replace(
            settings,
            module=self._stateful,
            learning_rule="truncated_bptt",
            lags=1,
            sequence_length=SEQUENCE_LENGTH,
            batch_size=self.batch_size or AMPLE_BATCH,
        )

    def _stateful(self, lags: int, inputs: int, outputs: int) -> nn.Module:
        from signalbench.networks.architectures.fused_lstm import StatefulLSTM

        return StatefulLSTM(inputs, self._units(inputs > MOST_NARROW_INPUTS), self.layers, outputs)
