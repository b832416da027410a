"""Training inside somebody else's process, such as a notebook's."""

import logging
import signal
import warnings

import numpy as np
import pytest
import torch

import signalbench as sb
from fitting import series
from signalbench.methods.tlfn import TLFN
from signalbench.networks.devices import choose_device, isolated

TASK = sb.Task("predict", 1)
VALUES = np.random.default_rng(0).normal(size=300)


def learn(values=VALUES, progress=lambda round, loss: None):
    return TLFN(rounds=3).learn(sb.Training(series(values), (TASK,), sb.Context(0), None, progress))


def process_state():
    return (
        [signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)],
        [logging.getLogger(name).level for name in ("", "pytorch_lightning", "lightning_fabric")],
        list(warnings.filters),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
    )


def test_ctrl_c_raises_and_leaves_the_process_as_it_was():
    learn()  # imports
    before = process_state()

    def interrupt(round, loss):
        assert process_state()[0] == before[0]
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        learn(VALUES, interrupt)
    assert process_state() == before
    learn(VALUES)
    assert process_state() == before


def test_auto_takes_the_cpu_even_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
    assert (str(choose_device("auto")), str(choose_device("gpu"))) == ("cpu", "cuda:2")


@pytest.mark.parametrize(
    ("message", "raised"),
    [("CUDA error: no kernel image is available", OSError), ("shapes differ", RuntimeError)],
)
def test_only_a_devices_error_is_the_machines_fault(message, raised):
    with pytest.raises(raised, match=message), isolated(0, "gpu"):
        raise RuntimeError(message)
