"""Applying a learning rule: offline with early stopping, or online while predicting."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor

from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import EASING_ROUNDS, LearningRule

DIVERGED = "the network diverged; lower learning_rate"
STALE_ROUNDS = 3  # without progress, after which the learning rate is halved
DIVERGED_ABOVE = 1000  # times the loss of always answering zero
BLOCKS_IN_A_STEP = 10  # of the Trainer, online


class EarlyStopping:
    """Validates each round's mean weights, keeps the best, and slows and stops on a plateau."""

    def __init__(
        self,
        rule: LearningRule,
        examples: Examples,
        first: int,
        report: Callable[[int, float], None],
    ) -> None:
        self.rule, self.examples, self.first, self.report = rule, examples, first, report
        self.best, self.lowest, self.stale = rule.network.state_dict(), math.inf, 0
        self.limit = DIVERGED_ABOVE * (1 + float(examples.targets[first:].square().nanmean()))
        # Among few rows, a small gain is likely to be luck. The margin is that of AIC.
        self.margin = math.exp(-2 / (len(examples) - first))

    @torch.no_grad()
    def stops_after(self, round: int) -> bool:
        rule, settings = self.rule, self.rule.settings
        latest = rule.weights.clone()
        rule.weights.copy_(rule.average)
        rule.network.eval()
        loss = rule.loss(self.examples, self.first)
        if not loss < self.limit:
            raise FloatingPointError(DIVERGED)
        easing = (settings.curriculum or settings.teacher_forcing) and round < EASING_ROUNDS
        if not easing:
            self.stale += 1
        if loss < self.margin * self.lowest:
            self.best, self.lowest, self.stale = copy.deepcopy(rule.network.state_dict()), loss, 0
        rule.weights.copy_(latest)
        self.report(round, loss)
        if self.stale and self.stale % STALE_ROUNDS == 0:
            rule.optimizer.learning_rate /= 2
        return self.stale >= settings.patience


def train_offline(
    rule: LearningRule, examples: Examples, first: int, report: Callable[[int, float], None]
) -> None:
    """Leave the network with the weights that did best on the examples from row `first` on."""
    stopping = EarlyStopping(rule, examples, first, report)

    def train_round(round: int) -> bool:
        rule.network.train()
        rule.train(round)
        return stopping.stops_after(round)

    if rule.settings.rounds and rule.settings.uses_trainer(len(examples)):
        from signalbench.networks import lightning

        lightning.run(rule.network, train_round, rule.settings.rounds)
    else:
        for round in range(rule.settings.rounds):
            if train_round(round):
                break
    rule.network.load_state_dict(stopping.best)


def predict_online(rule: LearningRule) -> Tensor:
    """The outputs for all the rule's examples, made while it learns from them."""
    from signalbench.networks import lightning

    size, blocks = rule.settings.batch_size, []
    starts = range(0, len(rule.examples), size)

    def follow_blocks(step: int) -> bool:
        for start in starts[step * BLOCKS_IN_A_STEP :][:BLOCKS_IN_A_STEP]:
            blocks.append(rule.follow(start, start + size).cpu())
        return False

    lightning.run(rule.network, follow_blocks, math.ceil(len(starts) / BLOCKS_IN_A_STEP))
    return torch.cat(blocks)
