"""Learning while predicting, over a whole sequence or a block of one."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import LearningRule, Progress
from signalbench.networks.settings import TrainingSettings

BLOCKS_IN_A_STEP = 10  # of the Trainer


def predict_online(
    make: Callable[[Examples], LearningRule],
    settings: TrainingSettings,
    examples: Examples,
    memory: Memory | None,
) -> Tensor:
    """The outputs for the examples, made while a rule learns from them.

    With no `memory` they are a whole sequence, and it runs under Lightning. With one they are the
    next rows of a live one, for which a Trainer would take far longer than the learning.
    """
    size, first, past = settings.batch_size, 0, 0
    if memory:
        first = int(memory["row"].rows(len(examples))[0])
        needed = 0 if settings.row_by_row else size + examples.delay
        past = min(needed, first)
        windows, targets = (
            torch.from_numpy(memory[name].with_past(part.numpy(), needed)[needed - past :]).float()
            for name, part in (("windows", examples.windows), ("targets", examples.targets))
        )
        examples = Examples(windows, targets, examples.delay)
    rule, blocks = make(examples), []
    edges = sorted({past, *range(past + -first % size, len(examples), size), len(examples)})

    def follow_blocks(step: int) -> bool:
        own = edges[step * BLOCKS_IN_A_STEP :][: BLOCKS_IN_A_STEP + 1]
        for start, stop in zip(own, own[1:], strict=False):  # noqa: RUF007
            opens = not (first + start - past) % size
            blocks.append(rule.follow(start, stop, opens).cpu())
        return False

    steps = math.ceil((len(edges) - 1) / BLOCKS_IN_A_STEP)
    if memory:
        if memory.kept:
            rule.resume(unpack(Progress, memory.kept))
        any(map(follow_blocks, range(steps)))
        memory.kept = {name: np.array(part) for name, part in pack(rule.progress()).items()}
    else:
        from signalbench.networks import lightning

        lightning.run(rule.network, follow_blocks, steps)
    return torch.cat(blocks)
