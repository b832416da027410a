"""Run any filter whose step is in C one row at a time; see live.h."""

import ctypes
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import address, aligned, invoke
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError
from signalbench.export.folder import CompiledStep, write_c
from signalbench.filters.divergence import WATCH_SIZE, impossible, verdict
from signalbench.filters.result import within_support
from signalbench.models.tracing import SymbolicModel


class Status(IntEnum):
    """Mirrors that of row.h."""

    OK = 0
    NOT_FINITE = 1
    IMPOSSIBLE = 2
    LOST = 3
    COLLAPSED = 4


NOT_FINITE = int(Status.NOT_FINITE)


@dataclass(frozen=True)
class Kernel(CompiledStep):
    burst: int = 0  # its BURST_ALLOWED; see watch.h

    def failure(self, symbolic: SymbolicModel, row: int) -> InputError:
        return InputError(
            f"the {self.name} of {symbolic.name} has no finite value at row {row}: it diverged, or "
            "met a negative or infinite variance. Check the parameters, or try another filter"
        )


class KernelStepper(Stepper):
    """Owns a `Live` struct, in `block`, and `room` bytes after it.

    The kernel's `describe` writes so many numbers, which `_belief` reads.
    """

    def __init__(
        self,
        kernel: Kernel,
        symbolic: SymbolicModel,
        described: int,
        room: int = 0,
        library: ctypes.CDLL | None = None,
    ) -> None:
        self.kernel, self.symbolic = kernel, symbolic
        self.library = library = library or build.load(kernel.source, kernel.header)
        observed = symbolic.observation_size
        words = -(-(invoke(library.live_bytes) + room) // 8)
        before_state = 4 + (2 + WATCH_SIZE) * observed
        self.block, self._spare = (aligned(words, at=8 * before_state) for _ in range(2))
        self._described = np.empty(described)
        self._row = np.zeros(1 + observed + symbolic.input_size)
        self._y, self._inputs = np.split(self._row[1:], [observed])
        self._dt: Any = self._row.data  # which is quicker to set
        forecast, watches = np.split(self.block[4:before_state], [2 * observed])
        self._forecast, self._watches = forecast.reshape(2, -1), watches.reshape(observed, -1)

        own = map(address, (kernel.parameters, self._row, self._described))
        fields = address(self.block), address(self._spare), self.block.nbytes, *own
        self._fields = np.array(fields, np.uint64)  # of a `Call`
        self._call = ctypes.c_void_p(address(self._fields))
        self._update, self._describe = library.live_update, library.live_describe
        if invoke(library.live_start, self._fields, kernel.settings):
            raise kernel.failure(symbolic, 1)

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        self._dt[0], self._y[...] = dt, y
        if len(inputs):
            self._inputs[...] = inputs
        if self._update(self._call) == NOT_FINITE:
            raise self.kernel.failure(self.symbolic, self.rows + 1)

    def filtered(self) -> Belief:
        self._describe(self._call)
        return within_support(self._belief(self._described.copy()), self.symbolic)

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        kept, blank = self.block.copy(), np.full(len(self._y), np.nan)
        try:
            for row in zip(inputs, dt, strict=True):
                self.update(blank, *row)
            state, observation = self.filtered(), self._observed()
        finally:
            self.block[:] = kept
        observation = within_support(observation, self.symbolic, observed=True)
        return Estimate(state, observation, self.unreliable)

    def state(self) -> Learned:
        return {"filter": self.block.view(np.uint8).copy()}

    def restore(self, state: Learned) -> None:
        saved = np.asarray(state.get("filter"))
        if saved.dtype != np.uint8 or saved.shape != (self.block.nbytes,):
            raise InputError(f"that is not a saved state of this {self.kernel.name}")
        self.block.view(np.uint8)[:] = saved

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        kept = self.block.copy()
        try:
            invoke(self.library.live_start, self._fields, self.kernel.settings)
            write_c(folder, name, *self._exported(), self.symbolic, variance_scale)
        finally:
            self.block[:] = kept

    def _exported(self) -> tuple[Kernel, list[Stepper], int]:
        """The step to export, fresh filters that run it, and how many numbers it describes."""
        return self.kernel, [self], len(self._described)

    @property
    def rows(self) -> int:
        return int(self.block[0])

    @property
    def log_likelihood(self) -> float:  # type: ignore[override]
        return float(self.block[1])

    @property
    def unreliable(self) -> str:
        warning, row = map(int, self.block[2:4])
        return verdict(self._watches) or (self._warning(Status(warning), row) if warning else "")

    def _belief(self, described: Array) -> Belief:
        """Of the state."""
        states = self.symbolic.state_size
        return Belief(described[:states], described[states : 2 * states])

    def _observed(self) -> Belief:
        """The forecast that it had of the last row."""
        return Belief(*self._forecast.copy())

    def _warning(self, status: Status, row: int) -> str:
        if status == Status.IMPOSSIBLE:
            return impossible(row)
        return f"the {self.kernel.name} collapsed at row {row}"
