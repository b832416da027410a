"""A network method's settings, as the code that trains it needs them. It imports no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from torch import nn

ROW_BY_ROW = ("temporal_backpropagation", "rtrl", "ekf")  # the rules that update at every row
Aid = Literal["conversion", "ranks", "observer", "sharing", "redrawing"]
AIDS: tuple[Aid, ...] = get_args(Aid)


@dataclass(frozen=True)
class TrainingSettings:
    """The fields of the method `Network`, which documents them, with defaults resolved."""

    module: Callable[[int, int, int], nn.Module]  # from lags, inputs and outputs
    training: str
    learning_rule: str
    keep_learning: bool
    learns_variance: bool
    pooled: bool
    scaling: str
    aids: tuple[Aid, ...]
    lags: int | None
    optimizer: str
    learning_rate: float
    optimizer_steps: int
    weight_decay: float
    update_threshold: float
    batch_size: int
    rounds: int
    updates: int | None
    patience: int
    validation_share: float
    curriculum: bool
    teacher_forcing: bool
    weight_variance: float
    weight_drift: float
    accelerator: str
    # Only some networks have these.
    gamma: float = 1.0
    sequence_length: int = 1
    # What takes their place where rows are plentiful: fresh at each update, or beside an observer.
    ample: TrainingSettings | None = None

    @property
    def learns_while_predicting(self) -> bool:
        return self.training == "online" or self.keep_learning

    @property
    def row_by_row(self) -> bool:
        return self.learning_rule in ROW_BY_ROW
