"""Running live any code that predicts a block of rows with a `Memory`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import unpack
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError

BLOCK = 16  # so many rows cost little more than one, so they wait to be taken in together

# From rows, horizons, a memory and the sources' estimates of those rows, to one at each horizon.
Run = Callable[[Series, Sequence[int], Memory, list[Estimate]], list[Estimate]]


def horizon_for(step: int, horizons: Sequence[int]) -> int:
    """The furthest of the horizons that has all the data, so many steps after their end."""
    return max((horizon for horizon in horizons if horizon <= step), default=min(horizons))


class Source:
    """Another stepper, whose prediction of each row is needed as it stood `horizon` rows before."""

    def __init__(self, make: Callable[[], Stepper], horizon: int) -> None:
        self.now, self._horizon = make(), horizon
        self._then = make() if horizon > 1 else self.now
        self._between: Learned = {}  # the rows that `_then` has yet to take in

    def update(self, y: Array, inputs: Array, dt: float) -> Estimate:
        """Take in a row, and return what had been predicted of it."""
        rows = _appended(
            self._between, {"y": y[None], "inputs": inputs[None], "dt": np.array([dt])}
        )
        estimate = self._then.predict(rows["inputs"], rows["dt"])
        self.now.update(y, inputs, dt)
        due = int(len(rows["dt"]) == self._horizon)
        if due and self._then is not self.now:
            self._then.update(rows["y"][0], rows["inputs"][0], float(rows["dt"][0]))
        self._between = {name: part[due:] for name, part in rows.items()}
        return estimate

    def state(self) -> Learned:
        then = {} if self._then is self.now else self._then.state()
        return _named({"now": self.now.state(), "then": then, "between": self._between})

    def restore(self, state: Learned) -> None:
        self.now.restore(_under("now", state))
        if self._then is not self.now:
            self._then.restore(_under("then", state))
        self._between = _under("between", state)


class Streamed(Stepper):
    """Answers by running the waiting rows and the coming ones on a copy of its memory."""

    def __init__(
        self, run: Run, horizons: Sequence[int], observed: int, sources: Sequence[Source] = ()
    ) -> None:
        """It keeps up the errors at those `horizons`. Among them, 0 is for a filter."""
        self._run, self._horizons, self._sources = run, sorted(set(horizons)), sources
        self._observed, self._memory = observed, Memory()
        self._waiting: Learned = {}

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        memory, waiting, self._observed = self._memory, self._waiting, len(y)
        if len(waiting.get("y", ())) == BLOCK:
            memory, waiting = memory.copy(), {}
            self._answers(self._waiting, self._horizons, memory)
        before = [source.state() for source in self._sources]
        try:
            told = [source.update(y, inputs, dt) for source in self._sources]
        except BaseException:
            for source, state in zip(self._sources, before, strict=True):
                source.restore(state)
            raise
        self._memory, self._waiting = memory, _appended(waiting, _rows(y, inputs[None], told))

    def filtered(self) -> Belief:
        if self._horizons[0] or not self._waiting:
            return super().filtered()
        return self._last(self._waiting, 0).state or super().filtered()

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        if not (horizon := horizon_for(len(dt), self._horizons)):
            raise InputError("this method was fitted to filter, and cannot predict")
        told = [source.now.predict(inputs, dt) for source in self._sources]
        coming = _rows(np.full(self._observed, np.nan), inputs, told)
        estimate = self._last(_appended(self._waiting, coming), horizon)
        return replace(estimate, state=told[0].state) if told and not estimate.state else estimate

    def state(self) -> Learned:
        parts = {str(index): source.state() for index, source in enumerate(self._sources)}
        return _named(parts | {"memory": self._memory.arrays(), "waiting": self._waiting})

    def restore(self, state: Learned) -> None:
        for index, source in enumerate(self._sources):
            source.restore(_under(str(index), state))
        self._memory, self._waiting = Memory.of(_under("memory", state)), _under("waiting", state)

    def _answers(self, rows: Learned, horizons: Sequence[int], memory: Memory) -> list[Estimate]:
        parts: list[Any] = [_under(str(index), rows) for index in range(len(self._sources))]
        told = [Estimate(observation=Belief(**part)) for part in parts]
        return self._run(Series(rows["y"], rows["inputs"]), horizons, memory, told)

    def _last(self, rows: Learned, horizon: int) -> Estimate:
        (estimate,) = self._answers(rows, [horizon], self._memory.copy())
        state, observation = estimate.state, estimate.observation
        return replace(
            estimate, state=state and state[-1], observation=observation and observation[-1]
        )


def _rows(y: Array, inputs: Array, told: Sequence[Estimate]) -> Learned:
    """A row for each of the inputs. A blank one teaches nothing, so the last stands for all."""
    beliefs = {str(i): one.observation.arrays() for i, one in enumerate(told) if one.observation}
    single = {"y": y} | _named(beliefs)
    return {k: np.repeat(a[None], len(inputs), 0) for k, a in single.items()} | {"inputs": inputs}


def _appended(rows: Learned, later: Learned) -> Learned:
    return {k: np.concatenate([rows.get(k, part[:0]), part]) for k, part in later.items()}


def _named(parts: dict[str, Learned]) -> Learned:
    return {f"{name}.{k}": array for name, part in parts.items() for k, array in part.items()}


def _under(name: str, arrays: Learned) -> Learned:
    return unpack(dict[str, Array], arrays, name)
