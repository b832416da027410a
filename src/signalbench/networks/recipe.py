"""A network method's settings, as the code that trains it needs them."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Recipe:
    """The fields of `methods.network.Network`, which documents them, with defaults resolved."""

    module: Callable[[int, int, int], nn.Module]  # from lags, inputs and outputs
    training: str
    learning_rule: str
    keep_learning: bool
    scaling: str
    lags: int | None
    gamma: float
    optimizer: str
    learning_rate: float
    optimizer_steps: int
    weight_decay: float
    update_threshold: float
    batch_size: int
    rounds: int
    patience: int
    validation_share: float
    sequence_length: int
    curriculum: bool
    teacher_forcing: bool
    weight_variance: float
    weight_drift: float
    accelerator: str

    @property
    def learns_while_predicting(self) -> bool:
        return self.training == "online" or self.keep_learning
