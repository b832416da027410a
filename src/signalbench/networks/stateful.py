"""The form of a network that carries a state from row to row."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """state(t) = advance(row t, state(t - 1)) from a zero state; output(t) = read_out(state(t)).

    A row is a flattened window. For RTRL and EKF training, the two maps may use only the
    operations that `rules.sensitivity` knows. A network that needs neither may replace `forward`.
    """

    state_size: int

    def advance(self, row: Tensor, state: Tensor) -> Tensor:
        raise NotImplementedError

    def read_out(self, state: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(
        self, windows: Tensor, state: Tensor | None = None, teacher: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """From (batch, time, taps, inputs) to (batch, time, outputs), and the last state.

        A `teacher`, shaped like the outputs, replaces those that are fed back where it is not NaN.
        """
        if state is None:
            state = windows.new_zeros(len(windows), self.state_size)
        states = []
        for time, row in enumerate(windows.flatten(2).unbind(1)):
            state = self.advance(row, state)
            states.append(state)
            if teacher is not None:
                state = forced(state, teacher[:, time])
        return self.read_out(torch.stack(states, dim=1)), state


def forced(state: Tensor, teacher: Tensor) -> Tensor:
    """A network that feeds its outputs back keeps the latest at the start of its state."""
    teacher = nn.functional.pad(teacher, (0, state.shape[-1] - teacher.shape[-1]), value=torch.nan)
    return torch.where(teacher.isnan(), state, teacher)
