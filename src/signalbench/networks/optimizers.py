"""The optimizers that a study can name, each on one flat tensor of weights.

The bookkeeping in a step of `torch.optim` takes a third as long as a small LSTM's whole gradient,
and its first use imports torch's compiler. These take the same steps without either.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

# Where TensorFlow, and so the thesis, starts each sum of squared gradients. Torch starts at 0.
INITIAL_SQUARES = 0.1


class Optimizer(ABC):
    """Changes `weights` in place. Its `learning_rate` may be changed between steps."""

    def __init__(self, weights: Tensor, learning_rate: float, weight_decay: float = 0.0) -> None:
        self.weights, self.learning_rate = weights.detach(), learning_rate
        self.weight_decay = weight_decay

    @abstractmethod
    def step(self, gradient: Tensor) -> None: ...

    def _penalised(self, gradient: Tensor) -> Tensor:
        """With weight decay as an L2 penalty."""
        if not self.weight_decay:
            return gradient
        return gradient.add(self.weights, alpha=self.weight_decay)


class SGD(Optimizer):
    def step(self, gradient: Tensor) -> None:
        self.weights.sub_(self._penalised(gradient), alpha=self.learning_rate)


class Adagrad(Optimizer):
    def __init__(self, weights: Tensor, learning_rate: float, weight_decay: float = 0.0) -> None:
        super().__init__(weights, learning_rate, weight_decay)
        self.squares = torch.full_like(self.weights, INITIAL_SQUARES)

    def step(self, gradient: Tensor) -> None:
        g = self._penalised(gradient)
        self.weights.addcdiv_(g, self.squares.addcmul_(g, g).sqrt(), value=-self.learning_rate)


class FTRLProximal(Adagrad):
    """Algorithm 1 of McMahan et al. (2013), "Ad Click Prediction: a View from the Trenches".

    For each weight w with gradient g, at learning rate alpha:

        z += g - (sqrt(n + g^2) - sqrt(n)) w / alpha;   n += g^2;   w = -alpha z / sqrt(n)

    As in TensorFlow, beta and both penalties are 0, n starts at 0.1 and z at 0. Eliminating z
    leaves Adagrad's steps, except that the first keeps only the share 1 - sqrt(0.1 / n) of w.
    """

    def __init__(self, weights: Tensor, learning_rate: float, weight_decay: float = 0.0) -> None:
        super().__init__(weights, learning_rate, weight_decay)
        self._started = False

    def step(self, gradient: Tensor) -> None:
        if not self._started:
            g = self._penalised(gradient)
            root = self.squares.addcmul_(g, g).sqrt()
            kept = 1 - torch.full_like(root, INITIAL_SQUARES).sqrt() / root
            self.weights.mul_(kept).addcdiv_(g, root, value=-self.learning_rate)
            self._started = True
        else:
            super().step(gradient)


class AdamW(Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019), at torch's defaults."""

    BETAS, EPSILON = (0.9, 0.999), 1e-8

    def __init__(self, weights: Tensor, learning_rate: float, weight_decay: float = 0.0) -> None:
        super().__init__(weights, learning_rate, weight_decay)
        self.mean, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = 0

    def step(self, gradient: Tensor) -> None:
        first, second = self.BETAS
        self.steps += 1
        self.mean.lerp_(gradient, 1 - first)
        self.squares.lerp_(gradient.square(), 1 - second)
        root_bias = math.sqrt(1 - second**self.steps)
        rate = self.learning_rate * root_bias / (1 - first**self.steps)
        if self.weight_decay:
            self.weights.mul_(1 - self.learning_rate * self.weight_decay)
        root = self.squares.sqrt().add_(self.EPSILON * root_bias)
        self.weights.addcdiv_(self.mean, root, value=-rate)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adagrad": Adagrad,
    "ftrl": FTRLProximal,
    "sgd": SGD,
    "adam": AdamW,
}
