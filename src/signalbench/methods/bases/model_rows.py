"""Live rows as a model takes them: what `problem_of` does for a whole series."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.stepping import LiveBelief, Stepper, Wrapper
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.problem import Problem, filled_inputs, prepare, refuse_impossible
from signalbench.models.tracing import trace


class ModelRows(Wrapper):
    """Hands a filter the model's own inputs, and refuses readings that the model cannot give.

    `make` starts the filter, from a problem whose one row is blank.
    """

    def __init__(self, model: Model, make: Callable[[Problem], Stepper]) -> None:
        symbolic, timed = trace(model), trace(model, timed=True)
        blank = np.full((1, symbolic.observation_size), np.nan)
        problem = prepare(model, blank, np.zeros((1, symbolic.input_size)))
        super().__init__(make(replace(problem, symbolic=timed) if timed.uses_dt else problem))
        self._symbolic, self._row = symbolic, 0
        self._timed, self._input_size = timed.uses_dt, symbolic.input_size
        self._declared = bool(symbolic.known_inputs)
        self._restricted = not all(one.is_unlimited for one in symbolic.observation_support)

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        if self._declared or len(inputs) != self._input_size:
            inputs = self._inputs(inputs[None])[0]
        if self._restricted:
            refuse_impossible(self._symbolic, y[None])
        if self._input_size and math.isnan(sum(inputs.tolist())):
            inputs = filled_inputs(self._symbolic, inputs[None], y[None])[0]
        self.inner.update(y, inputs, dt if self._timed else 1.0)
        self._row += 1

    def answer(self) -> LiveBelief:
        return self.inner.answer()

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        return self.inner.predict(self._inputs(inputs), dt if self._timed else np.ones(len(dt)))

    def state(self) -> Learned:
        return self.inner.state() | {"model_row": np.array(self._row)}

    def restore(self, state: Learned) -> None:
        self.inner.restore({name: part for name, part in state.items() if name != "model_row"})
        self._row = int(state["model_row"])

    def _inputs(self, given: Array) -> Array:
        """Of the next rows."""
        if self._declared:
            return self._symbolic.declared_inputs(len(given), self._row)
        if self._input_size not in (0, given.shape[1]):
            name, count = self._symbolic.name, self._input_size
            raise InputError(f"{name} needs {count} inputs, not {given.shape[1]}")
        return np.ascontiguousarray(given[:, : self._input_size])
