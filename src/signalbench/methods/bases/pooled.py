"""A filter that runs live under several draws of its parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate, Prediction
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError, MachineError
from signalbench.filters.pooling import Averaged, Beliefs, Widened
from signalbench.models.problem import Problem


class Pooled(Stepper):
    """One filter for each draw, pooled as over a whole series. A draw that fails drops out.

    Args:
        problem: With the point estimate, at which it is exported.
        draws: Parameter vectors; there may be none.
        make: Starts a filter, from a problem and the draw's number.
        widen: Whether the estimates are those at the point estimate, or else the draws' average.
        fault: Why not to trust the parameters.
    """

    def __init__(
        self,
        problem: Problem,
        draws: Array,
        make: Callable[[Problem, int], Stepper],
        widen: bool,
        fault: str,
    ) -> None:
        self._problem, self._draws, self._widen, self._fault = problem, draws, widen, fault
        self._point = make(problem, 0)
        self._each = [make(replace(problem, parameters=one), i) for i, one in enumerate(draws)]
        self._failed = np.zeros(len(draws), bool)

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        if self._widen:
            self._point.update(y, inputs, dt)
        failed = self._failed.copy()
        for number in np.flatnonzero(~failed):
            try:
                self._each[number].update(y, inputs, dt)
            except InputError as error:
                failed[number] = True
                if isinstance(error, MachineError) or (failed.all() and not self._widen):
                    raise
        self._failed = failed

    def filtered(self) -> Belief:
        return self._beliefs(np.empty((0, 0)), np.empty(0)).filtered()[0]

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        (ahead,) = self._beliefs(inputs, dt).predictions([len(dt)])
        return Estimate(ahead.state[0], ahead.observation[0], self.unreliable)

    def state(self) -> Learned:
        parts = enumerate(one.state() for one in (self._point, *self._each))
        joined = {f"{number}.{name}": part for number, own in parts for name, part in own.items()}
        return joined | {"failed": self._failed.astype(int)}

    def restore(self, state: Learned) -> None:
        if np.shape(state.get("failed", ())) != self._failed.shape:
            raise InputError("the saved state is that of another filter")
        for number, one in enumerate((self._point, *self._each)):
            prefix = f"{number}."
            one.restore({k.removeprefix(prefix): state[k] for k in state if k.startswith(prefix)})
        self._failed = state["failed"] > 0

    @property
    def log_likelihood(self) -> float | None:  # type: ignore[override]
        if self._widen:
            return self._point.log_likelihood
        each = [self._each[i].log_likelihood for i in np.flatnonzero(~self._failed)]
        return float(np.array(each, float).mean())

    @property
    def unreliable(self) -> str:
        if self._fault or self._widen:
            return self._fault or self._point.unreliable
        pairs = zip(self._each, self._failed, strict=True)
        reasons = [_FAILED if failed else one.unreliable for one, failed in pairs]
        return max(reasons) if 2 * sum(map(bool, reasons)) > len(reasons) else ""

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        self._point.export(folder, name, variance_scale)

    def _beliefs(self, inputs: Array, dt: Array) -> Beliefs:
        def run(problem: Problem, number: int) -> Beliefs:
            if self._failed[number]:
                raise InputError(_FAILED)
            return _OneRow(self._each[number], inputs, dt)

        point, averaged = (
            _OneRow(self._point, inputs, dt),
            Averaged(self._problem, self._draws, run),
        )
        if self._failed.all():
            return point
        return Widened(self._problem, point, averaged) if self._widen else averaged


_FAILED = "the filter could not go on under most draws of its parameters"


@dataclass(frozen=True)
class _OneRow:
    """A live filter's beliefs, as those of a series of one row. The coming rows are given."""

    stepper: Stepper
    inputs: Array
    dt: Array

    def filtered(self) -> Belief:
        return self.stepper.filtered()[None]  # type: ignore[index]

    smooth = filtered

    def predictions(self, horizons: Sequence[int]) -> list[Prediction]:
        ahead = self.stepper.predict(self.inputs, self.dt)
        return [Prediction(ahead.state[None], ahead.observation[None])]  # type: ignore[index]
