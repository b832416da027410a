"""What `training.train` drives: a network's weights, and the steps that are taken on them."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from signalbench.networks.optimizers import OPTIMIZERS

LONGEST_GRADIENT = 1.0  # in offline training, so that an outlier cannot wreck the weights


class Descent(ABC):
    """All the weights are one flat tensor, since a step on a small network costs by the tensor."""

    def __init__(
        self, network: nn.Module, optimizer: str, learning_rate: float, weight_decay: float
    ) -> None:
        self.network = network
        self.parameters = [part for part in network.parameters() if part.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        pieces = self.weights.split([part.numel() for part in self.parameters])
        self._views = list(map(Tensor.view_as, pieces, self.parameters))
        self._share()
        self.optimizer = OPTIMIZERS[optimizer](self.weights, learning_rate, weight_decay)
        # The mean of the weights over a round has less of the steps' noise than the last has.
        self.average, self._averaged = self.weights.clone(), 0

    def train(self, round: int) -> None:
        """One round of offline training, counted from zero."""
        self._averaged = 0
        self._train(round)

    @abstractmethod
    def _train(self, round: int) -> None: ...

    def assign(self, weights: Tensor) -> None:
        self.weights.copy_(weights)
        self._share()

    def step(self, gradient: Tensor) -> None:
        self.optimizer.step(gradient)
        self._share()

    def _share(self) -> None:
        """Make the parameters views of the flat weights, whatever has become of them.

        A module may give them new memory at any time, as `nn.LSTM` does on a GPU.
        """
        for part, view in zip(self.parameters, self._views, strict=True):
            if part.data_ptr() != view.data_ptr():
                part.data = view

    def _backward(self, outputs: Tensor, slopes: Tensor | None = None) -> Tensor:
        """The flat gradient."""
        parts = torch.autograd.grad(outputs, self.parameters, slopes, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def _descend(self, gradient: Tensor | None) -> None:
        """One offline step."""
        if gradient is not None:
            if (length := float(gradient.norm())) > LONGEST_GRADIENT:
                gradient *= LONGEST_GRADIENT / length
            self.step(gradient)
        self._remember_weights()

    def _remember_weights(self) -> None:
        self._averaged += 1
        self.average.lerp_(self.weights, 1 / self._averaged)
