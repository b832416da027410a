"""Short-term memories. Each turns rows (steps, count) into taps (steps, taps, count).

The last tap is the row itself, and earlier taps reach further back. Both start empty, at zero.
"""

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor


def delay_line(rows: Tensor, taps: int) -> Tensor:
    """The latest `taps` rows, as a view that takes no memory of its own."""
    padded = torch.cat([rows.new_zeros(taps - 1, rows.shape[1]), rows])
    return padded.unfold(0, taps, 1).transpose(1, 2)


def gamma_memory(rows: Tensor, taps: int, mu: float) -> Tensor:
    """A chain of leaky integrators (de Vries and Principe 1992); the delay line at mu = 1.

    x_k(t) = (1 - mu) x_k(t - 1) + mu x_{k-1}(t - 1), where x_0 is the row. Tap k is a mean of rows
    about k / mu back: a smaller mu gives more depth and less resolution.
    """
    chain = [rows.numpy()]
    for _ in range(taps - 1):
        chain.append(lfilter([0, mu], [1, mu - 1], chain[-1], axis=0).astype(chain[0].dtype))
    return torch.from_numpy(np.stack(chain[::-1], axis=1))
