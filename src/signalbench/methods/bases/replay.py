"""Running a method live when all that it can do is estimate a whole series."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.errors import InputError


class Replay(Stepper):
    """Keeps the rows, and estimates them again for each answer.

    That costs more with every row, unless the method looks back over a `window` of rows at most.
    """

    def __init__(
        self, estimate: Callable[[Series, Task], Estimate], window: int | None = None
    ) -> None:
        self._estimate, self._window = estimate, window
        self._rows: Learned = {}

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        rows = self._followed_by(y[None], inputs[None], np.array([dt]))
        self._rows = {name: part[-(self._window or 0) :] for name, part in rows.items()}

    def filtered(self) -> Belief:
        state = self._last(self._rows, Task("filter")).state
        return state or super().filtered()

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        if not self._rows:
            raise InputError("this method needs a reading before it can predict")
        unseen = np.full((len(dt), self._rows["y"].shape[1]), np.nan)
        return self._last(self._followed_by(unseen, inputs, dt), Task("predict", len(dt)))

    def state(self) -> Learned:
        return dict(self._rows)

    def restore(self, state: Learned) -> None:
        self._rows = dict(state)

    def _followed_by(self, y: Array, inputs: Array, dt: Array) -> Learned:
        new = {"y": y, "inputs": inputs, "dt": dt}
        return {k: np.concatenate([self._rows.get(k, part[:0]), part]) for k, part in new.items()}

    def _last(self, rows: Learned, task: Task) -> Estimate:
        times = None if (rows["dt"] == 1).all() else rows["dt"].cumsum()
        estimate = self._estimate(Series(rows["y"], rows["inputs"], times), task)

        def last(belief: Belief | None) -> Belief | None:
            arrays: dict[str, Any] = belief.arrays() if belief else {}
            return belief and replace(belief, **{k: part[-1] for k, part in arrays.items()})

        return replace(estimate, state=last(estimate.state), observation=last(estimate.observation))
