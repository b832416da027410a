"""Short-term memories. Each turns rows (steps, ..., count) into taps (steps, ..., taps, count).

The last tap is the row itself, and earlier taps reach further back. Both start empty, at zero.
"""

import numpy as np
import torch
from torch import Tensor

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory


def delay_line(rows: Array, taps: int, memory: Memory) -> Tensor:
    """The latest `taps` rows, as a view of one copy of them."""
    padded = torch.from_numpy(memory.with_past(rows, taps - 1)).float()
    return padded.unfold(0, taps, 1).transpose(-1, -2)


def gamma_memory(rows: Array, taps: int, mu: float, memory: Memory) -> Tensor:
    """A chain of leaky integrators (de Vries and Principe 1992); the delay line at mu = 1.

    x_k(t) = (1 - mu) x_k(t - 1) + mu x_{k-1}(t - 1), where x_0 is the row. Tap k is a mean of rows
    about k / mu back: a smaller mu gives more depth and less resolution.
    """
    chain = [rows]
    for tap in range(1, taps):
        chain.append(mu * memory[tap].discounted_sum(memory[-tap].delayed(chain[-1], 1), 1 - mu))
    return torch.from_numpy(np.stack(chain[::-1], axis=-2)).float()
