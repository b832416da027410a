"""The CPU time of the thesis's online LSTM grid, against one nn.LSTM per Lightning Trainer.

    python benchmarks/training_speed.py

Each of the 72 settings is 100 blocks of 10 or 100 steps. A step's time does not depend on the
learning rate, so this times every other combination on 1,000 steps and scales up to the grid.
Our side runs the whole method, set-up included; the peer's set-up is left out.

To hold both sides to AVX2 on a newer CPU, set SIGNALBENCH_CFLAGS=-march=x86-64-v3,
ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import gc
import logging
import sys
import time
import warnings
from itertools import product, repeat

import numpy as np
import pytorch_lightning as pl
import torch
from torch import nn

import signalbench as sb
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Context, Training
from signalbench.methods.lstm import LSTM

TARGET, GOAL = 4, 8  # over the grid
SINGLE_TARGET, SINGLE_GOAL = 7, 10  # for 2 layers and 10 lags
HEAD_TARGET = 6  # likewise, with the head that learns the variance
UNITS, BLOCK, BLOCKS, PEER_STEPS = 16, 100, 100, 60
TASK = Task("predict", 1)


class Peer(pl.LightningModule):
    """The ordinary way. Torch has no FTRL, so Adagrad stands for both optimizers."""

    def __init__(self, layers, learns_variance=False):
        super().__init__()
        self.lstm = nn.LSTM(1, UNITS, layers, batch_first=True)
        self.output = nn.Linear(UNITS, 1 + learns_variance)
        self.times = []

    def training_step(self, batch):
        self.times.append(time.process_time())
        windows, targets = batch
        outputs = self.output(self.lstm(windows)[0][:, -1])
        if outputs.shape == targets.shape:
            return nn.functional.mse_loss(outputs, targets)
        mean, log_variance = outputs.chunk(2, dim=1)
        deviance = (mean - targets) ** 2 * (-log_variance).exp() + log_variance
        return (deviance * (log_variance.detach() / 2).exp()).mean()

    def configure_optimizers(self):
        return torch.optim.Adagrad(self.parameters(), lr=0.1, initial_accumulator_value=0.1)


def peer_step_seconds(series, lags, layers, learns_variance=False):
    rows = torch.from_numpy(series.observations[: BLOCK + lags]).float()
    batch = rows[:-1].unfold(0, lags, 1).transpose(1, 2).contiguous(), rows[lags:]
    peer = Peer(layers, learns_variance)
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(peer, repeat(batch, PEER_STEPS + 10))
    return (peer.times[-1] - peer.times[-1 - PEER_STEPS]) / PEER_STEPS


def our_step_seconds(series, steps, **settings):
    blocks = BLOCKS - 1 if steps == 10 else 10
    method = LSTM(
        training="online",
        scaling="none",
        hidden_units=UNITS,
        learning_rate=0.1,
        optimizer_steps=steps,
        **settings,
    )
    series = series[: (blocks + 1) * BLOCK]
    start = time.process_time()
    method.fit(Training(series, (TASK,), Context(seed=0))).estimate(series, TASK)
    return (time.process_time() - start) / (blocks * steps)


def single_ratio(series, learns_variance=False):
    """For one whole fit with 10 steps on each block, where our set-up weighs the most."""
    ours = our_step_seconds(
        series, 10, optimizer="adagrad", lags=10, layers=2, learns_variance=learns_variance
    )
    return peer_step_seconds(series, 10, 2, learns_variance) / ours


def main():
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    simulation = sb.simulate(sb.NoisyAR1(noise_variance=4), steps=BLOCK * BLOCKS, seed=0)
    series = Series(simulation.observations, simulation.inputs)
    our_step_seconds(series, 10, lags=1)  # compiles the kernel
    gc.freeze()  # or one collection of the imports' objects lands on a single sample
    print("lags layers  ours (us/step)  nn.LSTM (us/step)  ratio")
    totals = [0.0, 0.0]
    for lags, layers in product((5, 10, 20), (1, 2, 3)):
        cases = list(product(("adagrad", "ftrl"), (10, 100)))
        ours = sum(
            steps * our_step_seconds(series, steps, optimizer=name, lags=lags, layers=layers)
            for name, steps in cases
        )
        count = sum(steps for _, steps in cases)
        peer = count * peer_step_seconds(series, lags, layers)
        totals = [totals[0] + ours, totals[1] + peer]
        per_step = f"{1e6 * ours / count:15.0f} {1e6 * peer / count:18.0f}"
        print(f"{lags:4} {layers:6} {per_step} {peer / ours:6.1f}")
    ours, peer = (total * BLOCKS * 2 * 6 / 60 for total in totals)  # 2 rates, 6 scenarios
    print(f"All 432 fits: {ours:.1f} CPU-minutes against {peer:.1f}")
    print(f"Ratio {peer / ours:.1f} (target {TARGET}, goal {GOAL})")
    single = np.median([single_ratio(series) for _ in range(5)])
    print(f"2 layers, 10 lags: ratio {single:.1f} (target {SINGLE_TARGET}, goal {SINGLE_GOAL})")
    head = np.median([single_ratio(series, learns_variance=True) for _ in range(5)])
    print(f"With a variance: ratio {head:.1f} (target {HEAD_TARGET}, goal {SINGLE_GOAL})")
    return peer / ours >= TARGET and single >= SINGLE_TARGET and head >= HEAD_TARGET


if __name__ == "__main__":
    sys.exit(not main())
