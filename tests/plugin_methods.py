"""A plug-in of cheap methods, most of which misbehave in one way."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from signalbench.core.beliefs import Belief, Estimate
from signalbench.execution import costs
from signalbench.methods.bases.method import Method


class Shrunk(Method):
    """Predicts a share of the value `horizon` rows back, plus seeded noise."""

    space: ClassVar = {"share": {"low": 0, "high": 1}}

    share: float = 1.0
    jitter: float = 0.01

    def estimate(self, fitted, series, task):
        mean = np.zeros_like(series.observations)
        mean[task.horizon :] = self.share * np.nan_to_num(series.observations[: -task.horizon])
        noise = np.random.default_rng(fitted.context.seed).normal(size=mean.shape)
        return Estimate(observation=Belief(mean + self.jitter * noise))


class Waits(Shrunk):
    """While the file `hold` exists, writes its process id to `waiting` and waits."""

    family = "idle"

    def learn(self, training):
        if Path("hold").exists():
            Path("pid").write_text(str(os.getpid()))
            Path("pid").replace("waiting")
        while Path("hold").exists():
            time.sleep(0.05)
        return {}


costs.BOUNDS["idle"] = lambda work: costs.Cost(0, 0)  # so that it comes last in its batch


class Raises(Shrunk):
    def learn(self, training):
        raise ZeroDivisionError("the gain is undefined")


class Diverges(Shrunk):
    def estimate(self, fitted, series, task):
        return Estimate(observation=Belief(np.full_like(series.observations, np.nan)))


class Crashes(Shrunk):
    def learn(self, training):
        signal.raise_signal(signal.SIGSEGV)


class Killed(Shrunk):
    """Is killed once if the file `short` exists, as by a machine short of memory."""

    def learn(self, training):
        if Path("short").exists() and not Path("killed").exists():
            Path("killed").touch()
            signal.raise_signal(signal.SIGKILL)
        return {}


class Starved(Shrunk):
    def learn(self, training):
        if Path("short").exists():
            raise MemoryError
        return {}
