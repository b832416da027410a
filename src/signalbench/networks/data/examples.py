"""What a learning rule is given."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Examples:
    """One example for each row of a series, in order."""

    windows: Tensor  # (steps, taps, inputs): all that the estimate of the row may see
    targets: Tensor  # (steps, outputs); NaN where missing
    delay: int  # the target of row t may be learned from before estimating row t + delay

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return replace(self, windows=self.windows[rows], targets=self.targets[rows])

    def to(self, device: torch.device) -> Self:
        return replace(self, windows=self.windows.to(device), targets=self.targets.to(device))

    def sequences(self, starts: Tensor, length: int) -> Self:
        """Runs of rows, along a new first axis. Rows outside the series have no target."""
        rows = (starts[:, None] + torch.arange(length)).to(self.targets.device)
        inside = rows.clamp(0, len(self) - 1)
        taken = self[inside]
        taken.targets[rows != inside] = torch.nan
        return taken


def errors(outputs: Tensor, targets: Tensor) -> Tensor:
    """Zero where the target is missing. An output that is NaN otherwise stays so."""
    return torch.where(targets.isnan(), 0, outputs - targets)
