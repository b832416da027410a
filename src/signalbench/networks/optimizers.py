"""The optimizers that a study can name.

A small network's step is mostly overhead, so each is the form with the fewest tensor operations.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adagrad, AdamW, Optimizer

from signalbench.errors import unknown

# Where TensorFlow, and so the thesis, starts each sum of squared gradients. Torch starts at 0.
INITIAL_SQUARES = 0.1


class FTRLProximal(Optimizer):
    """Algorithm 1 of McMahan et al. (2013), "Ad Click Prediction: a View from the Trenches".

    For each weight w with gradient g, at learning rate alpha:

        z += g - (sqrt(n + g^2) - sqrt(n)) w / alpha;   n += g^2;   w = -alpha z / sqrt(n)

    The defaults are TensorFlow's: beta and both penalties are 0, n starts at 0.1 and z at 0. So
    the first step keeps only the share 1 - sqrt(0.1 / n) of an initial weight, and each later one
    is a step of Adagrad. Weight decay adds its multiple of w to g, as in Adagrad.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else torch.enable_grad()(closure)()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group["lr"], group["weight_decay"])
        return loss

    def _update(self, w: Tensor, g: Tensor, alpha: float, decay: float) -> None:
        state = self.state[w]
        if not state:
            state["z"] = torch.zeros_like(w)
            state["n"] = torch.full_like(w, INITIAL_SQUARES)
            state["root"], state["alpha"] = state["n"].sqrt(), alpha
        if alpha != state["alpha"]:  # or halving the rate would halve every weight
            state["z"] *= state["alpha"] / alpha
            state["alpha"] = alpha
        if decay:
            g = g.add(w, alpha=decay)
        root = state["n"].addcmul_(g, g).sqrt()
        state["z"].add_(g).addcmul_(state["root"].sub_(root), w, value=1 / alpha)
        state["root"] = root
        w.zero_().addcdiv_(state["z"], root, value=-alpha)


def make_optimizer(
    name: str, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0.0
) -> Optimizer:
    """The optimizer of that name. Adam's weight decay is decoupled from its gradients."""
    weights = list(parameters)
    shared: dict[str, Any] = {"params": weights, "lr": learning_rate, "weight_decay": weight_decay}
    match name:
        case "adagrad":
            fused = all(weight.is_cpu for weight in weights)  # older torch has no other kernel
            return Adagrad(**shared, initial_accumulator_value=INITIAL_SQUARES, fused=fused)
        case "ftrl":
            return FTRLProximal(**shared)
        case "sgd":
            return SGD(**shared)
        case "adam":
            return AdamW(**shared, fused=True)
    raise unknown("optimizer", name, ["adagrad", "ftrl", "sgd", "adam"])
