"""Fitting a network for one task: the path that all of them share."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.outliers import LONGEST_RUN, blanked, wild_values
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.networks.decoding import Decoder
from signalbench.networks.encoding import USUAL_LAGS, Encoded, Encoder
from signalbench.networks.examples import Examples
from signalbench.networks.fitted import FittedNetwork, squared_errors
from signalbench.networks.rules.base import frozen_outputs
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.training import train_offline
from signalbench.preparation.sampling import MOST_ROWS
from signalbench.preparation.variance import UNTRAINED, VarianceModel

MOST_HELD_OUT = 10_000  # rows
LUCKY_F = 4.0  # an F statistic that the best of several useless rounds may well reach
SURE_F = 40.0
LEAST_SHARE = 0.2


def fit_network(
    settings: TrainingSettings,
    series: Series,
    states: Array | None,
    task: Task,
    report: Callable[[int, float], None],
) -> FittedNetwork:
    """The preprocessing, and unless it is to start untrained, the weights.

    The target is `states`, or else the observations. `report` gets each round's validation loss.
    """
    is_observed, observed = states is None, series.observations.shape[1]
    wild, nonnegative, lags = np.zeros(0), None, USUAL_LAGS
    if settings.scaling != "none":
        series, states, wild = _without_wild_values(series, states, settings.pooled)
    encoder = Encoder.fit(series, states, settings.scaling, settings.pooled)
    sequences = [encoder.encode(one, task.horizon) for one in series.sequences()]
    truth = states
    if truth is None:
        truth = np.vstack([encoder.transformed(one) for one in series.sequences()])
    decoder, marginal = Decoder.plain(observed, truth.shape[1]), np.ones(truth.shape[1])
    if settings.scaling != "none":
        if settings.pooled:
            decoder = Decoder.for_pooled(observed)
        else:
            decoder = Decoder.fit(sequences, truth, is_observed)
        marginal = np.nanvar(truth, axis=0)
        if decoder.knows_opening or settings.pooled:  # their first rows have scales of their own
            marginal *= 0
        lags = encoder.lags(len(truth), observed, is_observed)
        if is_observed:
            nonnegative = np.logical_or(settings.pooled, ~(series.observations < 0).any(axis=0))
        else:
            nonnegative = _counts(truth)
    fitted = FittedNetwork(
        encoder,
        decoder,
        task.horizon,
        smooths=task.kind == "smooth",
        is_observed=is_observed,
        lags=settings.lags or lags,
        variance_models=(UNTRAINED,) * truth.shape[1],
        marginal=marginal,
        wild=wild,
        nonnegative=nonnegative,
        trained_rows=len(series) // len(sequences),
    )
    if settings.training == "online":
        return fitted
    truths = [truth[rows] for rows in series.slices()]
    return _trained(fitted, settings, sequences, truths, report)


def _trained(
    fitted: FittedNetwork,
    settings: TrainingSettings,
    sequences: Sequence[Encoded],
    truths: Sequence[Array],
    report: Callable[[int, float], None],
) -> FittedNetwork:
    """Train on the earlier rows, until the latest ones show no more progress."""
    network = fitted.build(settings, sequences[0])
    pairs = zip(sequences, truths, strict=True)
    examples = Examples.of([fitted.examples(settings, network, *pair) for pair in pairs])
    first = _first_held_out(examples, settings.validation_share)
    rule = fitted.rule(settings, network, examples[:first])
    units = float(np.mean(fitted.decoder.scale[-1] ** 2))  # so that scalings can be compared
    train_offline(
        rule,
        examples.to(rule.weights.device),
        first,
        lambda round, loss: report(round, loss * units),
    )
    recent = examples[-MOST_ROWS:]
    outputs = frozen_outputs(network.cpu(), recent.windows, recent.starts)
    inflation = np.vstack([fitted.inflation(one) for one in sequences])[-MOST_ROWS:]
    held_out = len(examples) - first
    if settings.scaling != "none" and not settings.keep_learning:
        share = _shrinkage(outputs[-held_out:].numpy(), recent.targets[-held_out:].numpy())
        fitted = replace(
            fitted, decoder=replace(fitted.decoder, scale=share * fitted.decoder.scale)
        )
        recent = replace(recent, targets=recent.targets / recent.targets.new_tensor(share))
    squares = squared_errors(outputs, recent, inflation)
    return replace(
        fitted,
        variance_models=tuple(VarianceModel.fit(own, held_out) for own in squares),
        weights={name: part.numpy() for name, part in network.state_dict().items()},
        carried=rule.carried if settings.keep_learning else {},
        calibrates=fitted.is_observed,
    )


def _shrinkage(outputs: Array, targets: Array) -> Array:
    """(outputs,): the share of each output to keep, by how surely it helps the held-out rows.

    A few of those can favour a network by luck, all the more as they also chose its round.
    """
    known = ~np.isnan(targets)
    outputs, targets = (np.where(known, one, 0).astype(float) for one in (outputs, targets))
    agreement = np.maximum((outputs * targets).sum(axis=0), 0) ** 2
    explained = agreement / ((outputs**2).sum(axis=0) * (targets**2).sum(axis=0) + 1e-30)
    f_statistic = known.sum(axis=0) * explained / np.maximum(1 - explained, 1e-12)
    share = np.maximum(1 - LUCKY_F / np.maximum(f_statistic, LUCKY_F), LEAST_SHARE)
    return np.where(f_statistic > SURE_F, 1, share)


def _counts(states: Array) -> NDArray[np.bool_]:
    """(dim,): the states that are whole numbers from zero up, as counts and regimes are.

    Any other may yet go below zero, and its true values would never come in to say so.
    """
    known = np.nan_to_num(states)
    return ((known >= 0) & (known % 1 == 0)).all(axis=0) & (np.nanmin(states, axis=0) == 0)


def _first_held_out(examples: Examples, share: float) -> int:
    """The latest rows validate, as whole sequences unless that would take twice as many."""
    usable = examples.usable_rows()
    if len(usable) < 2:
        raise InputError("the training series is too short to train a network at this horizon")
    held_out = np.clip(round(share * len(usable)), 1, min(MOST_HELD_OUT, len(usable) - 1))
    first = int(usable[-held_out])
    start = examples.starts[bisect_right(examples.starts, first) - 1]
    return start if usable[0] < start and first - start <= held_out else first


def _without_wild_values(
    series: Series, states: Array | None, pooled: bool
) -> tuple[Series, Array | None, Array]:
    """Both with NaN for their wild values, and those of the series, for `blanked`."""
    if pooled:
        wild = np.vstack([wild_values(one) for one in series.sequences()])
        columns = np.hstack([series.observations, series.inputs]).T
        for values, column in zip(wild.T, columns, strict=True):
            # What is wild in one series, such as a zero, may be usual in another.
            values[[np.count_nonzero(column == one) > LONGEST_RUN for one in values]] = np.nan
        return blanked(series, wild), states, wild
    # Among the inputs, a state's spike that the observations show is not taken for a wild value.
    inputs = series.inputs if states is None else np.hstack([series.inputs, states])
    together = replace(series, inputs=inputs)
    wild = wild_values(together)
    together, count = blanked(together, wild), series.inputs.shape[1]
    series = replace(together, inputs=together.inputs[:, :count])
    states = None if states is None else together.inputs[:, count:]
    return series, states, wild[:, : series.observations.shape[1] + count]
