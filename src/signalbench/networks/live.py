"""A fitted network, a row at a time: the whole-series code on blocks of one row, with a memory."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Target
from signalbench.errors import InputError
from signalbench.networks.devices import isolated
from signalbench.networks.fitted import FittedNetwork
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.watching import verdict


class LiveNetwork(Stepper):
    """It predicts further than it was trained for by taking the coming rows for a gap."""

    def __init__(
        self, fitted: Mapping[Target, FittedNetwork], settings: TrainingSettings, seed: int
    ) -> None:
        self._fitted, self._settings, self._seed = fitted, settings, seed
        self._first = next(iter(fitted.values()))
        if self._first.smooths:
            raise InputError("a smoother reads the rows to come, so it cannot run live")
        self._memory, self._blank = Memory(), self._first.blank_row()
        with isolated(seed):  # one that learns is built afresh, and given the weights in the memory
            frozen = () if settings.learns_while_predicting else fitted
            self._networks = {target: fitted[target].build(settings) for target in frozen}

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        memory = self._memory.copy()
        state = self._run(y[None], inputs[None], np.array([dt]), memory).state
        if state and not self._first.horizon:
            memory["filtered"].kept = state.arrays()
        self._memory = memory

    def filtered(self) -> Belief:
        if self._first.is_observed:
            return super().filtered()
        if not (arrays := self._memory["filtered"].kept):
            raise InputError("it has filtered no row: it has read none, or was trained to predict")
        return Belief(**{name: part.copy() for name, part in arrays.items()})  # type: ignore[arg-type]

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        unseen = self._blank.observations.repeat(len(dt), axis=0)
        return self._run(unseen, inputs, dt, self._memory.copy())

    def state(self) -> Learned:
        return {name: np.array(part) for name, part in self._memory.arrays().items()}

    def restore(self, state: Learned) -> None:
        memory = Memory.of(state)
        try:
            self._run(self._blank.observations, self._blank.inputs, np.ones(1), memory.copy())
        except (ValueError, KeyError, IndexError, RuntimeError) as error:
            raise InputError(f"that state is not this network's: {error}") from None
        self._memory = memory

    @property
    def unreliable(self) -> str:
        reasons = (verdict(self._memory[target]["watch"]) for target in self._fitted)
        return next(filter(None, reasons), "")

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        from signalbench.networks.export import export

        export(self._first, self._settings, folder, name, variance_scale)

    def _run(self, y: Array, inputs: Array, dt: Array, memory: Memory) -> Estimate:
        """The last of these rows."""
        if inputs.shape[1] != (count := self._blank.inputs.shape[1]):
            raise InputError(f"the network needs {count} inputs, not {inputs.shape[1]}")
        rows = Series(y, inputs, memory["time"].discounted_sum(dt))
        with isolated(self._seed, self._settings.accelerator):
            beliefs = {
                target: one.estimate(
                    self._settings, rows, memory[target], self._networks.get(target)
                )[-1]
                for target, one in self._fitted.items()
            }
        return Estimate(beliefs.get("state"), beliefs.get("observation"), self.unreliable)
