"""Running a filter or a stored winner on readings as they arrive."""

from __future__ import annotations

import math
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from signalbench import limits
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief
from signalbench.core.stepping import LiveBelief, Stepper
from signalbench.core.tasks import Target, check_horizon
from signalbench.errors import InputError
from signalbench.execution.store import DAMAGE, read_arrays, write_arrays
from signalbench.winners.timing import Timing

_NO_INPUTS = np.empty(0)


class LivePrediction(LiveBelief):
    """About a coming row: what `update` estimates, with its `state` and `observation` beside it."""

    def __init__(self, state: Belief | None, observation: Belief | None, target: Target) -> None:
        own = state if target == "state" else observation
        if own is None:
            raise InputError(f"this method does not predict the {target}")
        super().__init__(own)
        self.state = state and LiveBelief(state)
        self.observation = observation and LiveBelief(observation)


@dataclass(frozen=True)
class Signature:
    """What a live estimator takes and gives."""

    observed: int
    inputs: int
    target: Target  # the last row's state, or the next row's observation
    identity: str  # a saved state fits only an estimator that has the same


class Live:
    """An estimator that takes one reading at a time; see `sb.live` and `StudyResults.live`.

    A reading that is refused leaves it as it was.
    """

    def __init__(self, stepper: Stepper, signature: Signature, timing: Timing) -> None:
        self._stepper, self._signature, self._timing = stepper, signature, timing
        self._shape, self._filters = (signature.observed,), signature.target == "state"
        self._start = stepper.state()
        self._rows, self._inputs = 0, np.full(signature.inputs, np.nan)
        self._time = timing.start  # of the last row, if readings come with times
        self._interval = timing.interval  # the usual time between rows, once that is known
        # The first step is as long as the next one that takes any time. Until that is known, the
        # readings wait here with their inputs, to be taken again.
        self._waiting: list[Array] = []

    def update(
        self, y: ArrayLike | None, inputs: ArrayLike | None = None, time: Any = None
    ) -> LiveBelief:
        """Take in a reading, and return the belief about its state.

        A winner that predicts observations returns its belief about the next one instead.

        Args:
            y: A number for each observed component. NaN or None is missing; None alone, all are.
            inputs: This row's inputs, if there are any.
            time: When it was taken. Give every reading a time, or none.
        """
        y = np.full(self._shape, np.nan) if y is None else _vector("the reading", y, self._shape)
        if inputs is None and not self._signature.inputs:
            inputs = _NO_INPUTS
        else:
            inputs = _vector("inputs", () if inputs is None else inputs, self._inputs.shape)
        if time is None and self._time is None:
            self._stepper.update(y, inputs, self._interval or 1.0)
        else:
            self._update_at(time, y, inputs)
        self._rows, self._inputs = self._rows + 1, inputs
        return self._stepper.answer() if self._filters else self.predict()

    def predict(
        self, steps: int = 1, inputs: ArrayLike | None = None, time: Any = None
    ) -> LivePrediction:
        """The belief about a coming row. It changes nothing.

        Args:
            steps: How many rows after the last reading.
            inputs: Those of the coming rows, (steps, count). By default the last are held.
            time: That row's time. By default the rows follow at the usual interval.
        """
        check_horizon(steps)
        dt = np.full(steps, self._interval or 1.0)
        if time is not None and self._time is not None:
            whole = self._steps_to(self._timing.read(time))
            dt = whole if self._timing.even else np.full(steps, whole.sum() / steps)
        count = self._signature.inputs
        coming = np.tile(self._inputs, (len(dt), 1))
        if inputs is not None:
            coming[-steps:] = _vector("inputs", inputs, (steps * count,)).reshape(steps, count)
        estimate = self._stepper.predict(coming, dt)
        return LivePrediction(estimate.state, estimate.observation, self._signature.target)

    @property
    def log_likelihood(self) -> float | None:
        """That of the readings so far, if the method has one."""
        return self._stepper.log_likelihood

    @property
    def unreliable(self) -> str:
        """Why its estimates cannot be trusted, or nothing."""
        return self._stepper.unreliable

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its state to `path`, an .npz file of plain arrays."""
        own = {
            "identity": np.str_(self._signature.identity),
            "rows": np.array(self._rows),
            "inputs": self._inputs,
            "times": np.array([self._time, self._interval], float),
            "waiting": np.array(self._waiting),
        }
        write_arrays(Path(path), own | {f"step.{k}": a for k, a in self._stepper.state().items()})

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go on from the state in `path`, which the same estimator saved, in any process."""
        try:
            saved = read_arrays(Path(path))
            identity, rows, inputs = saved["identity"].item(), int(saved["rows"]), saved["inputs"]
            time, interval = (None if math.isnan(one) else one for one in saved["times"].tolist())
            waiting = list(saved["waiting"])
        except (*DAMAGE, KeyError, TypeError):
            raise InputError(f"{path} is damaged, or is not a saved live state") from None
        if identity != self._signature.identity:
            raise InputError(f"{path} was saved with another method, model or settings")
        self._stepper.restore(_under("step.", saved))
        self._rows, self._inputs, self._waiting = rows, inputs, waiting
        self._time, self._interval = time, interval

    def export(self, folder: str | os.PathLike[str], name: str = "filter") -> None:
        """Write the estimator as plain C, or a network as ONNX. It starts afresh there.

        Args:
            folder: A new or empty folder.
            name: The prefix of the files and of the names in them.
        """
        folder = Path(folder)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use; export to a new or empty folder")
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"name must be a name that C allows, such as filter, not {name!r}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            (draft := Path(scratch, name)).mkdir()
            self._stepper.export(draft, name)
            folder.mkdir(exist_ok=True)
            for path in draft.iterdir():
                path.replace(folder / path.name)

    def __repr__(self) -> str:
        return f"<Live estimator after {self._rows:,} readings>"

    def _update_at(self, time: Any, y: Array, inputs: Array) -> None:
        if time is None or (self._time is None and self._rows):
            raise InputError("give every reading a time, or none")
        now = self._timing.read(time)
        if self._time is None:
            self._stepper.update(y, inputs, self._interval or 1.0)
            self._time, self._waiting = now, [] if self._timing.even else [np.append(y, inputs)]
            return
        steps = self._steps_to(now)
        if len(steps) > 1 or (self._waiting and steps[0]):
            self._catch_up(steps, y, inputs)
            self._waiting = []
        else:
            self._stepper.update(y, inputs, steps[0])
            if self._waiting:
                self._waiting.append(np.append(y, inputs))
        if self._rows and not self._interval:
            self._interval = now - self._time or None
        self._time = now

    def _steps_to(self, now: float) -> Array:
        """The dt of each row up to that time. On an even clock, some may have been missed."""
        assert self._time is not None
        gap = now - self._time
        if gap < 0 or (gap == 0 and self._timing.even and self._rows):
            raise InputError("the reading's time is not after that of the last reading")
        if not self._timing.even or not self._rows:
            return np.array([gap])
        interval = self._interval or gap
        count = self._timing.multiple(gap, interval)
        if count > limits.MISSED_ROWS:
            raise InputError(f"the reading comes {count:,} rows after the last; start a new run")
        return np.full(count, interval)

    def _catch_up(self, steps: Array, y: Array, inputs: Array) -> None:
        """Take several rows, or none of them."""
        before = self._stepper.state()
        try:
            if self._waiting:
                self._stepper.restore(self._start)
            for place, row in enumerate(self._waiting):
                self._stepper.update(row[: len(y)], row[len(y) :], 0.0 if place else steps[0])
            for dt in steps[:-1]:
                self._stepper.update(y * np.nan, inputs * np.nan, dt)
            self._stepper.update(y, inputs, steps[-1])
        except BaseException:
            self._stepper.restore(before)
            raise


def _vector(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    try:
        vector = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, not {values!r}") from None
    if vector.shape != shape and (vector := vector.ravel()).shape != shape:
        raise InputError(f"{name} must have size {shape[0]}, not {vector.size}")
    numbers = vector.tolist()  # quicker than NumPy, for the few that a row has
    if not math.isfinite(sum(numbers)) and (math.inf in numbers or -math.inf in numbers):
        raise InputError(f"{name} cannot be infinite; use NaN for a missing value")
    return vector


def _under(prefix: str, arrays: Learned) -> Learned:
    return {k.removeprefix(prefix): part for k, part in arrays.items() if k.startswith(prefix)}
