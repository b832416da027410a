"""The one offline training loop: rounds of updates under Lightning, each of them validated."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from signalbench.networks.descent import Descent

DIVERGED = "the network diverged; lower learning_rate"
STALE_ROUNDS = 3  # without progress, after which the learning rate is halved


@dataclass(frozen=True)
class Schedule:
    rounds: int
    patience: float = math.inf  # the rounds without progress that end it early
    anneals: bool = False  # the learning rate falls to zero along a cosine, and not on plateaus
    margin: float = 1.0  # progress is a loss under this share of the best
    easing: int = 0  # the first rounds, which patience does not count
    limit: float = math.inf  # a loss past it is divergence


def train(
    descent: Descent,
    schedule: Schedule,
    validate: Callable[[], float],
    report: Callable[[int, float], None],
    prepare: Callable[[], None] = lambda: None,
) -> None:
    """Leave the network with the mean weights of the round that validated best.

    `prepare` is called before each round, to draw its rows.
    """
    from signalbench.networks import lightning

    network, optimizer = descent.network, descent.optimizer
    best, lowest, stale = copy.deepcopy(network.state_dict()), math.inf, 0
    rate = optimizer.learning_rate

    def train_round(round: int) -> bool:
        nonlocal best, lowest, stale
        if schedule.anneals:
            optimizer.learning_rate = rate * (1 + math.cos(math.pi * round / schedule.rounds)) / 2
        prepare()
        network.train()
        descent.train(round)
        latest = descent.weights.clone()
        descent.assign(descent.average)
        network.eval()
        with torch.no_grad():
            loss = validate()
        if not loss < schedule.limit:
            raise FloatingPointError(DIVERGED)
        stale += round >= schedule.easing
        if loss < schedule.margin * lowest:
            best, lowest, stale = copy.deepcopy(network.state_dict()), loss, 0
        descent.assign(latest)
        report(round, loss)
        if stale and stale % STALE_ROUNDS == 0:
            optimizer.learning_rate /= 2
        return stale >= schedule.patience

    lightning.run(network, train_round, schedule.rounds)
    network.load_state_dict(best)
