"""Choosing and fitting a network's data path: all that there is but the network itself."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.outliers import blanked, find_outliers
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.networks.aids.observer_fitting import fit_observer
from signalbench.networks.aids.readings import Conversion, Ranks
from signalbench.networks.decoding import Decoder
from signalbench.networks.encoding import USUAL_LAGS, Encoder, grown
from signalbench.networks.fitted import FittedNetwork
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.sources import steps_of
from signalbench.preparation.effects import long_periods
from signalbench.preparation.series import Preparation
from signalbench.preparation.variance import UNTRAINED

MOST_HELD_OUT = 10_000  # rows
UNEVEN = 0.01  # the spread of the time steps, over their mean, from which they are an input


def prepare(
    settings: TrainingSettings, series: Series, states: Array | None, task: Task, simulated: bool
) -> tuple[FittedNetwork, Series, Array | None, int]:
    """The data path, the series and states that it leaves to train on, and the first held-out row.

    That is 0 unless an observer had to be validated.
    """
    outliers, places, effects = np.zeros(0), None, None
    aided = settings.scaling in ("auto", "level")
    if states is None and aided and not (simulated or settings.pooled):
        effects = _known_effects(series)
        series = effects.training(series) if effects else series
    if states is not None and not (known := ~np.isnan(states).all(axis=0)).all():
        if not known.any():
            raise InputError("no state has a true value in the training rows")
        states, places = states[:, known], np.where(known, known.cumsum() - 1, -1)
    if settings.scaling != "none" and not simulated:
        series, states, outliers = _without_outliers(series, states, settings.pooled)
    fitted, cut = _prepared(settings, series, states, task)
    encoder = fitted.encoder
    steady = encoder.columns and not any(one.scaling.tracker.drifts for one in encoder.columns)
    if simulated and steady and "ranks" in settings.aids:
        readings = encoder.read(series.observations, series.inputs, steps_of(series))[0]
        encoder = replace(encoder, ranks=Ranks.fit(readings))
    fitted = replace(fitted, encoder=encoder, outliers=outliers, places=places, effects=effects)
    return fitted, series, states, cut


def _known_effects(series: Series) -> Preparation | None:
    """The forecasters' own preparation, if it finds an effect of the inputs or a long season."""
    possible = series.inputs.shape[1] or long_periods(series.calendar, series.observations)
    if not possible or (np.isfinite(series.observations).sum(axis=0) < 2).any():
        return None
    found = Preparation.fit(series)
    return found if any(one.season or len(one.weights) for one in found.effects) else None


def _prepared(
    settings: TrainingSettings, series: Series, states: Array | None, task: Task
) -> tuple[FittedNetwork, int]:
    """With an observer or with each column's own levels, whichever does better."""
    encoder, plain = Encoder(), settings.scaling == "none"
    dt, observer, cut = steps_of(series), None, 0
    if not plain:
        encoder = Encoder(marks_start=len(series.starts) > 1)
    if states is not None and not plain:
        if len(steps := dt[~np.isnan(dt)]) and steps.std() > UNEVEN * steps.mean():
            encoder = replace(encoder, usual_step=float(steps.mean()))
        if "conversion" in settings.aids:
            encoder = replace(encoder, conversion=Conversion.fit(series.observations, states))
    readings, inputs = encoder.read(series.observations, series.inputs, dt)
    read = replace(series, observations=readings, inputs=inputs)
    if states is not None and "observer" in settings.aids:
        cut = first_held_out(series, states, settings.validation_share)
        observer = fit_observer(read, states, cut, "sharing" in settings.aids)
    if observer:
        error = observer.error * np.sqrt(grown(observer.growth, np.array(task.horizon)))
        parts = replace(encoder, observer=observer), Decoder.for_observer(error), observer.unsettled
    if not observer or len(observer.reads) == 1:
        encoder = encoder.with_columns(read, states is None, settings.scaling, settings.pooled)
        decoder, marginal = _decoder(settings, encoder, series, states, task.horizon)
        # The observer must do clearly better than the columns' own levels, which are simpler.
        if not observer or np.log(error / decoder.scale[-1]).mean() > np.log(0.9):
            parts, cut = (encoder, decoder, marginal), 0
    encoder, decoder, marginal = parts
    nonnegative, lags = None, USUAL_LAGS
    if not plain:
        lags = encoder.lags(len(series), readings.shape[1], states is None)
        if states is None:
            nonnegative = np.logical_or(settings.pooled, ~(series.observations < 0).any(axis=0))
        else:
            nonnegative = _counts(states)
    fitted = FittedNetwork(
        encoder,
        decoder,
        task.horizon,
        smooths=task.kind == "smooth",
        is_observed=states is None,
        lags=settings.lags or lags,
        variance_models=(UNTRAINED,) * len(marginal),
        marginal=marginal,
        nonnegative=nonnegative,
        trained_rows=len(series) // len(series.starts),
    )
    return fitted, cut


def _decoder(
    settings: TrainingSettings, encoder: Encoder, series: Series, states: Array | None, horizon: int
) -> tuple[Decoder, Array]:
    """For an encoder of columns, and each target's variance where there is nothing to go by."""
    truth, observed = states, series.observations.shape[1]
    if truth is None:
        truth = np.vstack([encoder.transformed(one) for one in series.sequences()])
    if settings.scaling == "none":
        return Decoder.plain(observed, truth.shape[1]), np.ones(truth.shape[1])
    if settings.pooled:
        return Decoder.for_pooled(observed), np.zeros(observed)
    sequences = [encoder.encode(one, horizon) for one in series.sequences()]
    decoder = Decoder.fit(sequences, truth, states is None)
    return decoder, np.nanvar(truth, axis=0) * (not decoder.knows_opening)


def _counts(states: Array) -> NDArray[np.bool_]:
    """(dim,): the states that are whole numbers from zero up, as counts and regimes are.

    Any other may yet go below zero, and its true values would never come in to say so.
    """
    known = np.nan_to_num(states)
    return ((known >= 0) & (known % 1 == 0)).all(axis=0) & (np.nanmin(states, axis=0) == 0)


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
