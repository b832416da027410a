"""The forecasters' help with outliers and bands, for a method that works in the series' own units.

It is given where `learn` stored a preparation, and changes only predictions of the observations.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.memory import Memory
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Training
from signalbench.methods.bases.resumable import source
from signalbench.preparation.series import Preparation, Prepared
from signalbench.preparation.streaming import Source, Streamed

NAME = "preparation"


def learn(training: Training, own: Callable[[Training], Learned]) -> Learned:
    """What the method's `own` fit finds without the outliers, and the preparation."""
    preparation = Preparation.plain(training.series)
    series = replace(
        training.series, observations=preparation.training(training.series).observations
    )
    return own(replace(training, series=series)) | pack(preparation, NAME)


def predict(
    learned: Learned,
    series: Series,
    horizons: Sequence[int],
    own: Callable[[Series], list[Estimate]],
) -> list[Estimate]:
    """The method's `own` predictions of one sequence at those horizons, with the help."""
    if f"{NAME}.centre" not in learned:
        return own(series)
    preparation, memory = unpack(Preparation, learned, NAME), Memory()
    prepared = preparation.apply(series, memory, horizons)
    pairs = zip(own(replace(series, observations=prepared.observations)), horizons, strict=True)
    return [_finished(preparation, one, prepared, horizon, memory) for one, horizon in pairs]


def live(learned: Learned, task: Task, own: Callable[[], Stepper]) -> Stepper:
    if f"{NAME}.centre" not in learned or task.kind != "predict":
        return own()
    preparation = unpack(Preparation, learned, NAME)
    return _Live(preparation, source(own, task.horizon, len(preparation.nonnegative)), task.horizon)


class _Live(Streamed):
    def __init__(self, preparation: Preparation, source: Source, horizon: int) -> None:
        super().__init__(self._finish, [horizon], len(preparation.nonnegative), [source])
        self._preparation, self._own, self._blanking = preparation, source.now, Memory()

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        memory = self._blanking.copy()
        prepared = self._preparation.apply(Series(y[None], inputs[None]), memory)
        super().update(prepared.observations[0], inputs, dt)
        self._blanking, self.log_likelihood = memory, self._own.log_likelihood

    def filtered(self) -> Belief:
        return self._own.filtered()

    def state(self) -> Learned:
        return super().state() | pack(self._blanking.arrays(), "blanking")

    def restore(self, state: Learned) -> None:
        super().restore(state)
        self._blanking = Memory.of(unpack(dict[str, Array], state, "blanking"))
        self.log_likelihood = self._own.log_likelihood

    @property
    def unreliable(self) -> str:
        return self._own.unreliable

    def export(self, folder: Path, name: str, variance_scale: Array | None = None) -> None:
        self._own.export(folder, name, variance_scale)

    def _finish(
        self, rows: Series, horizons: Sequence[int], memory: Memory, told: list[Estimate]
    ) -> list[Estimate]:
        prepared = self._preparation.apply(rows, memory, horizons)
        return [_finished(self._preparation, told[0], prepared, horizons[0], memory)]


def _finished(
    preparation: Preparation, estimate: Estimate, prepared: Prepared, horizon: int, memory: Memory
) -> Estimate:
    """A count keeps its own distribution, and so does one with no variance to measure errors by."""
    own = estimate.observation
    if own is None or own.variance is None:
        return estimate
    kept = own.counts() | np.isinf(own.variance)
    belief = preparation.finish(own, prepared, horizon, memory, ~kept)
    if own.quantiles is not None and belief.quantiles is not None:
        belief.quantiles[kept] = own.quantiles[kept]
    return replace(estimate, observation=belief)
