"""What an estimator does to run live: it takes one row at a time, and carries a state."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.errors import InputError


class LiveBelief:
    """A belief about one row. Each array has an entry for each component."""

    def __init__(self, belief: Belief) -> None:
        self._belief, self.mean, self.variance = belief, belief.mean, belief.variance

    @property
    def covariance(self) -> Array | None:
        return self._belief.covariance

    @property
    def lower(self) -> Array:
        """The lower end of the central 95% band."""
        return self.band()[0]

    @property
    def upper(self) -> Array:
        """The upper end of the central 95% band."""
        return self.band()[1]

    def band(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central band of that probability; NaN if the method gives no spread."""
        return self._belief.band(level) or (self.mean * np.nan, self.mean * np.nan)

    def __repr__(self) -> str:
        return f"<Belief with mean {self.mean}, from {self.lower} to {self.upper}>"


class Stepper(ABC):
    """A filter or a fitted method, part of the way through one sequence.

    Its beliefs are about one row, so their arrays have no axis of time: a mean is (dim,). They are
    those that the whole-series pass gives that row. Readings are checked before they get here.
    """

    log_likelihood: float | None = None  # of the rows so far, where it has one

    @abstractmethod
    def update(self, y: Array, inputs: Array, dt: float) -> None:
        """Take in the next row, `dt` after the last. `y` is (observed,), with NaN where missing.

        If it raises, the state is as it was.
        """

    def filtered(self) -> Belief:
        """The last row's state, given the rows so far."""
        raise InputError("this method predicts observations, and has no state to estimate")

    def answer(self) -> LiveBelief:
        """`filtered`, as a user gets it. A quick filter may leave the most of it for later."""
        return LiveBelief(self.filtered())

    @abstractmethod
    def predict(self, inputs: Array, dt: Array) -> Estimate:
        """The last of some coming rows, whose `inputs` are (steps, count). Nothing changes."""

    @abstractmethod
    def state(self) -> Learned:
        """A copy of all that it carries from row to row, as numbers."""

    @abstractmethod
    def restore(self, state: Learned) -> None:
        """Go on from a `state`, which may come from another process."""

    @property
    def unreliable(self) -> str:
        """Why its estimates cannot be trusted, or nothing."""
        return ""

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        """Write its step into an empty folder, to run without Python, with this prefix.

        The exported variances are multiplied by `variance_scale`, which is (states,).
        """
        raise InputError(
            "this method cannot be exported: only the Kalman family, the bootstrap filter and "
            "networks that estimate states can"
        )


class Wrapper(Stepper):
    """Passes everything on to another stepper. A subclass changes what goes in or comes out."""

    def __init__(self, inner: Stepper) -> None:
        self.inner = inner

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        self.inner.update(y, inputs, dt)

    def filtered(self) -> Belief:
        return self.inner.filtered()

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        return self.inner.predict(inputs, dt)

    def state(self) -> Learned:
        return self.inner.state()

    def restore(self, state: Learned) -> None:
        self.inner.restore(state)

    @property
    def log_likelihood(self) -> float | None:  # type: ignore[override]
        return self.inner.log_likelihood

    @property
    def unreliable(self) -> str:
        return self.inner.unreliable

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        self.inner.export(folder, name, variance_scale)
