"""Give a live filter the checks that need a whole series, on its opening rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.stepping import LiveBelief, Stepper, Wrapper
from signalbench.filters.result import FilterResult
from signalbench.models.problem import Problem

CHECKED_ROWS = (30, 100, 300)  # only so many lengths are checked, however often it is asked


class Rechecked(Wrapper):
    """`run` is the same filter over a series. It is called only when the flag is read."""

    def __init__(
        self, inner: Stepper, problem: Problem, run: Callable[[Problem], FilterResult]
    ) -> None:
        super().__init__(inner)
        self._problem, self._run, self._count = problem, run, 0
        self._rows = np.zeros((CHECKED_ROWS[-1], 1 + problem.y.shape[1] + problem.inputs.shape[1]))
        self._verdicts = {0: ""}

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        self.inner.update(y, inputs, dt)
        if self._count < len(self._rows):
            self._rows[self._count] = dt, *y, *inputs
            self._count += 1

    def answer(self) -> LiveBelief:
        return self.inner.answer()

    def state(self) -> Learned:
        return self.inner.state() | {"opening": self._rows.copy(), "kept": np.array(self._count)}

    def restore(self, state: Learned) -> None:
        self.inner.restore({k: part for k, part in state.items() if k not in ("opening", "kept")})
        self._rows[:], self._count, self._verdicts = state["opening"], int(state["kept"]), {0: ""}

    @property
    def unreliable(self) -> str:
        if reason := self.inner.unreliable:
            return reason
        count = max((rows for rows in CHECKED_ROWS if rows <= self._count), default=0)
        if count not in self._verdicts:
            parts = np.hsplit(self._rows[:count], [1, 1 + self._problem.y.shape[1]])
            dt, y, inputs = map(np.ascontiguousarray, parts)
            problem = replace(self._problem, y=y, inputs=inputs, dt=dt[:, 0])
            self._verdicts[count] = self._run(problem).unreliable
        return self._verdicts[count]
