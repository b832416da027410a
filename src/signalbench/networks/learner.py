"""The one LightningModule, which applies any learning rule to any architecture."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor

from signalbench.networks.data.examples import Examples
from signalbench.networks.rules.base import EASING_ROUNDS, Rule

DIVERGED = "the network diverged; lower learning_rate"
STALE_ROUNDS = 3  # without progress, after which the learning rate is halved
HOPELESS = 1000  # times the loss of always answering zero, which counts as divergence


class Learner(LightningModule):
    """A training step is a round of offline updates, or one block of rows online.

    The Trainer's own work on a step takes longer than an update of a small network.
    """

    def __init__(self, rule: Rule, online: bool) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.rule, self.network, self.online = rule, rule.network, online
        self.predictions: list[Tensor] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.rule.optimizer

    def training_step(self, index: int) -> None:
        if self.online:
            size = self.rule.recipe.batch_size
            self.predictions.append(self.rule.follow(index * size, (index + 1) * size).cpu())
        else:
            self.network.train()
            self.rule.train(index)


class EarlyStopping(Callback):
    """Validates each round's mean weights, keeps the best, and slows and stops on a plateau."""

    def __init__(
        self, rule: Rule, examples: Examples, first: int, report: Callable[[int, float], None]
    ) -> None:
        self.rule, self.examples, self.first, self.report = rule, examples, first, report
        self.best, self.lowest, self.stale = rule.network.state_dict(), math.inf, 0
        self.limit = HOPELESS * (1 + float(examples.targets[first:].square().nanmean()))
        # Among few rows, a small gain is likely to be luck. The margin is that of AIC.
        self.margin = math.exp(-2 / (len(examples) - first))

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *step: object) -> None:
        rule, recipe, round = self.rule, self.rule.recipe, trainer.fit_loop.batch_idx
        latest = rule.weights.clone()
        rule.weights.copy_(rule.average)
        rule.network.eval()
        loss = rule.loss(self.examples, self.first)
        if not loss < self.limit:
            raise FloatingPointError(DIVERGED)
        easing = (recipe.curriculum or recipe.teacher_forcing) and round < EASING_ROUNDS
        self.stale += not easing
        if loss < self.margin * self.lowest:
            self.best, self.lowest, self.stale = copy.deepcopy(rule.network.state_dict()), loss, 0
        rule.weights.copy_(latest)
        self.report(round, loss)
        if self.stale and self.stale % STALE_ROUNDS == 0:
            rule.optimizer.param_groups[0]["lr"] /= 2
        trainer.should_stop = self.stale >= recipe.patience


def train_offline(
    rule: Rule, examples: Examples, first: int, report: Callable[[int, float], None]
) -> None:
    """Leave the network with the weights that did best on the examples from row `first` on."""
    stopping = EarlyStopping(rule, examples, first, report)
    _fit(Learner(rule, online=False), rule.recipe.rounds, stopping)
    rule.network.load_state_dict(stopping.best)


def predict_online(rule: Rule) -> Tensor:
    """The outputs for all the rule's examples, made while it learns from them."""
    learner = Learner(rule, online=True)
    _fit(learner, math.ceil(len(rule.examples) / rule.recipe.batch_size))
    return torch.cat(learner.predictions)


def choose_device(accelerator: str) -> torch.device:
    if accelerator == "gpu" and not torch.cuda.is_available():
        # The machine's fault and not the method's, so a run on another machine tries again.
        raise OSError("accelerator is gpu, but torch finds no CUDA device; use auto or cpu")
    return torch.device("cuda:0" if accelerator != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def reproducibly(seed: int) -> Iterator[None]:
    """Seeded, and on one thread: more would change the order of sums, and gain little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _fit(learner: Learner, steps: int, *callbacks: Callback) -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = Trainer(
            accelerator=learner.rule.weights.device.type,
            devices=1,
            max_epochs=1,
            barebones=True,
            callbacks=list(callbacks),
            plugins=LightningEnvironment(),  # or in a Slurm job it takes over ranks and signals
        )
        trainer.fit(learner, range(steps))
