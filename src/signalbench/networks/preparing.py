"""Choosing and fitting a network's data path: all that there is but the network itself."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.outliers import blanked, find_outliers
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.networks.aids.observer_fitting import FEWEST_SEQUENCES, fit_observer
from signalbench.networks.aids.readings import Conversion, Ranks
from signalbench.networks.decoding import Decoder
from signalbench.networks.encoding import USUAL_LAGS, Encoder, grown
from signalbench.networks.fitted import FittedNetwork
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.sources import Simulator, steps_of
from signalbench.networks.states import StateTargets
from signalbench.preparation.effects import long_periods
from signalbench.preparation.series import Preparation
from signalbench.preparation.variance import UNTRAINED

SIMULATED_ROWS = 50_000  # on which the preparation is fitted, and the last of which validate
MOST_HELD_OUT = 10_000  # rows
CLEARLY_BETTER = 0.9  # the most of the levels' root mean square error that an observer may leave
UNEVEN = 0.01  # the spread of the time steps, over their mean, from which they are an input


def sample(simulator: Simulator, random: np.random.Generator) -> tuple[Series, Array]:
    """Enough of its sequences to fit a data path on, and their states."""
    count = max(SIMULATED_ROWS // simulator.steps, math.ceil(1.3 * FEWEST_SEQUENCES))
    return simulator.draw(count, random).end_to_end()


class DataPath:
    """What the networks of all tasks share, if their target is the same.

    That is the `states`, or else the observations. `periods` has a full turn for each state that is
    known to be an angle. With a `simulator`, the series is a `sample` of it.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        series: Series,
        states: Array | None,
        periods: Sequence[float],
        simulator: Simulator | None,
    ) -> None:
        self.settings, self.simulator, self._plain = settings, simulator, settings.scaling == "none"
        self._outliers, self._state_targets, self._effects = np.zeros(0), None, None
        targets = None
        if states is not None:
            self._state_targets = StateTargets.fit(series, states, periods)
            targets = self._state_targets.targets(states)
        elif settings.scaling in ("auto", "level") and not (simulator or settings.pooled):
            self._effects = _known_effects(series)
            series = self._effects.training(series) if self._effects else series
        if not (self._plain or simulator):
            series, targets, self._outliers = _without_outliers(series, targets, settings.pooled)
        self.series, self.targets = series, targets  # those of the states
        self._nonnegative = None if self._plain else _nonnegative(series, states, settings.pooled)
        self._reader = Encoder() if self._plain else _reader(settings, series, targets)
        readings, inputs = self._reader.read(series.observations, series.inputs, steps_of(series))
        self._read = replace(series, observations=readings, inputs=inputs)
        self.cut, self._observer = 0, None  # the first row that the observer was not fitted to
        if targets is not None and "observer" in settings.aids:
            self.cut = first_held_out(series, targets, settings.validation_share)
            self._observer = fit_observer(self._read, targets, self.cut, "sharing" in settings.aids)

    def untrained(self, task: Task) -> FittedNetwork:
        encoder, decoder, marginal = self._ends(task.horizon)
        series, is_observed = self.series, self.targets is None
        lags = encoder.lags(len(series), self._read.observations.shape[1], is_observed)
        return FittedNetwork(
            encoder,
            decoder,
            task.horizon,
            smooths=task.kind == "smooth",
            is_observed=is_observed,
            lags=self.settings.lags or (USUAL_LAGS if self._plain else lags),
            variance_models=(UNTRAINED,) * len(marginal),
            marginal=marginal,
            outliers=self._outliers,
            nonnegative=self._nonnegative,
            trained_rows=len(series) // len(series.starts),
            state_targets=self._state_targets,
            effects=self._effects,
        )

    def _ends(self, horizon: int) -> tuple[Encoder, Decoder, Array]:
        """With the observer, if it is shared or does clearly better than the columns' levels.

        Last comes each target's variance where there is nothing to go by.
        """
        if not (observer := self._observer):
            return self._columns, *self._decoder(horizon)
        error = observer.error * np.sqrt(grown(observer.growth, np.array(horizon)))
        if observer.sites == 1:
            decoder, marginal = self._decoder(horizon)
            if np.log(error / decoder.scale[-1]).mean() > np.log(CLEARLY_BETTER):
                return self._columns, decoder, marginal
        encoder = replace(self._reader, observer=observer)
        return encoder, Decoder.for_observer(error), observer.unsettled

    @cached_property
    def _columns(self) -> Encoder:
        settings, read, predicts = self.settings, self._read, self.targets is None
        encoder = self._reader.with_columns(read, predicts, settings.scaling, settings.pooled)
        ranked = self.simulator and "ranks" in settings.aids
        return replace(encoder, ranks=Ranks.fit(read.observations) if ranked else None)

    def _decoder(self, horizon: int) -> tuple[Decoder, Array]:
        encoder, sequences, truth = self._columns, self.series.sequences(), self.targets
        observed = self.series.observations.shape[1]
        if truth is None:
            truth = np.vstack([encoder.transformed(one) for one in sequences])
        if self._plain:
            return Decoder.plain(observed, truth.shape[1]), np.ones(truth.shape[1])
        if self.settings.pooled:
            return Decoder.for_pooled(observed), np.zeros(observed)
        encoded = [encoder.encode(one, horizon) for one in sequences]
        decoder = Decoder.fit(encoded, truth, self.targets is None)
        return decoder, np.nanvar(truth, axis=0) * (not decoder.knows_opening)


def _reader(settings: TrainingSettings, series: Series, targets: Array | None) -> Encoder:
    """An encoder with only what `Encoder.read` needs."""
    steps = steps_of(series)[series.positions() > 0]
    uneven = len(steps) and steps.std() > UNEVEN * steps.mean()
    conversion = None
    if targets is not None and "conversion" in settings.aids:
        conversion = Conversion.fit(series.observations, targets)
    return Encoder(
        conversion=conversion,
        marks_start=len(series.starts) > 1,
        usual_step=float(steps.mean()) if uneven and not settings.pooled else 0.0,
    )


def _known_effects(series: Series) -> Preparation | None:
    """The forecasters' own preparation, if it finds an effect of the inputs or a long season."""
    possible = series.inputs.shape[1] or long_periods(series.calendar, series.observations)
    if not possible or (np.isfinite(series.observations).sum(axis=0) < 2).any():
        return None
    found = Preparation.fit(series)
    return found if any(one.season or len(one.weights) for one in found.effects) else None


def _nonnegative(series: Series, states: Array | None, pooled: bool) -> NDArray[np.bool_]:
    """The observations that never were negative, or the states that are counts or regimes.

    Any other state may yet go below zero, and its true values would never come in to say so.
    """
    if states is None:
        return np.logical_or(pooled, ~(series.observations < 0).any(axis=0))
    return (np.nan_to_num(states) % 1 == 0).all(axis=0) & (np.fmin.reduce(states) == 0)


def first_held_out(series: Series, targets: Array, share: float) -> int:
    """The latest rows validate, as whole sequences unless that would take twice as many."""
    usable = np.flatnonzero(~np.isnan(targets).all(axis=1))
    if len(usable) < 2:
        raise InputError("the training series is too short to train a network at this horizon")
    held_out = np.clip(round(share * len(usable)), 1, min(MOST_HELD_OUT, len(usable) - 1))
    first = int(usable[-held_out])
    start = series.starts[bisect_right(series.starts, first) - 1]
    return start if usable[0] < start and first - start <= held_out else first


def _without_outliers(
    series: Series, states: Array | None, pooled: bool
) -> tuple[Series, Array | None, Array]:
    """Both with NaN for their outliers, and those of the series, for `blanked`."""
    if pooled:
        outliers = np.vstack([find_outliers(one) for one in series.sequences()])
        return blanked(series, outliers), states, outliers
    # Among the inputs, a state's spike that the observations show is not taken for an outlier.
    inputs = series.inputs if states is None else np.hstack([series.inputs, states])
    together = replace(series, inputs=inputs)
    outliers = find_outliers(together)
    together, count = blanked(together, outliers), series.inputs.shape[1]
    series = replace(together, inputs=together.inputs[:, :count])
    states = None if states is None else together.inputs[:, count:]
    return series, states, outliers[..., : series.observations.shape[1] + count]
