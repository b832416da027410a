"""Running steps of training under a Lightning Trainer, and leaving the process as it was."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

_formatter = warnings.formatwarning
with warnings.catch_warnings():  # the import adds filters, and replaces the formatter
    from pytorch_lightning import LightningModule, Trainer
    from pytorch_lightning.plugins.environments import LightningEnvironment
warnings.formatwarning = _formatter

_PACKAGES = ("pytorch_lightning", "lightning_fabric")


class Learner(LightningModule):
    """The one LightningModule. `step` updates the weights, and says whether training is over.

    A step is a whole round of offline updates, or several blocks of rows online, since the
    Trainer's own work on a step takes longer than an update of a small network.
    """

    def __init__(self, network: nn.Module, step: Callable[[int], bool]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self._step = network, step
        self._handlers = {one: signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)}
        self._random_state = torch.get_rng_state()

    def configure_optimizers(self) -> None:
        """The learning rule has its own."""

    def on_train_start(self) -> None:
        self.restore_signals()  # or SIGTERM would end the process as if all had gone well
        torch.set_rng_state(self._random_state)

    def training_step(self, index: int) -> None:
        self.trainer.should_stop = self._step(index)

    def restore_signals(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in self._handlers.items():
                if handler is not None:
                    signal.signal(number, handler)


def run(network: nn.Module, step: Callable[[int], bool], steps: int) -> None:
    """Call `step` with 0, 1, ... on the network's device, until it returns True or `steps` ends."""
    learner, device = Learner(network, step), next(network.parameters()).device
    devices: Any = 1 if device.type == "cpu" else [device.index]
    try:
        with _quiet():
            Trainer(
                accelerator=device.type,
                devices=devices,
                max_epochs=1,
                barebones=True,
                plugins=LightningEnvironment(),  # or in a Slurm job it takes over ranks and signals
            ).fit(learner, range(steps))
    except SystemExit as stop:
        # On Ctrl-C the Trainer makes the process deaf to the next one, and then exits.
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        learner.restore_signals()


@contextmanager
def _quiet() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, _PACKAGES)}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(_PACKAGES))
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
