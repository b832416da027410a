"""Bands that hold: any forecaster's own spread, corrected by the errors that it has made so far.

Nothing is fitted, and row t depends only on the errors up to row t - horizon. The errors are
measured in the forecaster's own standard deviations. Their scale is followed at several speeds,
each weighted by how well it has predicted, and their past quantiles give the band its shape.
"""

from dataclasses import replace
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief

PROBABILITIES = np.array(LEVELS)
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])

SLOW_GAIN = 0.004
# The faster means of squared errors: their gains, and their shares beside the slow mean.
GAINS, SHARES = (0.03, 0.1, 0.25), (0.95, 0.8, 0.7)
PRIOR_EVIDENCE = 2.0  # the lead in log score with which the slow mean starts
EVIDENCE_DISCOUNT = 0.99
PERSISTENCE = 0.95  # of a faster mean's effect, for each row of a gap
FREEDOM = 8  # of the Student's t that scores them
LARGEST_SQUARE = 25.0  # times the recent median: a lone wild error counts as no more
# An estimated drift alone would make this 1. It gives about 95% on the M1, M3 and tourism series.
MISFIT, LARGEST_MISFIT = 5.0, 3.0
SHAPE_PRIOR = 40  # the normal's quantiles count as so many errors
SHAPE_ERRORS = 2_000  # the latest so many give the shape


def calibrate(belief: Belief, observations: Array, horizon: int) -> Belief:
    """The belief about `observations`, with its variance corrected and its quantiles filled in.

    It needs a variance. If it has quantiles of its own, they keep their shape. A row that is NaN in
    the observations or in the mean teaches nothing.

    >>> values = 3 * np.random.default_rng(0).normal(size=(20_000, 1))
    >>> lower, upper = calibrate(Belief(0 * values, 1 + 0 * values), values, 1).band()
    >>> print(round(np.mean((lower < values) & (values < upper)), 2))
    0.95
    """
    assert belief.variance is not None
    deviations = np.sqrt(np.maximum(belief.variance, np.finfo(float).tiny))
    errors = np.clip((observations - belief.mean) / deviations, -1e50, 1e50)
    scales = np.column_stack([_scale(column, horizon) for column in errors.T])
    mean = belief.mean[..., None]
    if belief.quantiles is None:
        shapes = np.stack([_shape(column, horizon) for column in (errors / scales).T], axis=1)
        offsets = deviations[..., None] * shapes
    else:
        offsets = belief.quantiles - mean
    quantiles = mean + scales[..., None] * offsets
    return Belief(belief.mean, belief.variance * scales**2, quantiles=quantiles)


def widened(belief: Belief, reach: Array) -> Belief:
    """A fitted model is not the true one, which matters more the further it has to look.

    `reach` is (steps, dim): the rows since the last value, over the rows that it was fitted on.
    """
    assert belief.variance is not None
    factor = np.minimum(1 + MISFIT * reach, LARGEST_MISFIT)
    quantiles, mean = belief.quantiles, belief.mean[..., None]
    if quantiles is not None:
        quantiles = mean + np.sqrt(factor)[..., None] * (quantiles - mean)
    return Belief(belief.mean, factor * belief.variance, quantiles=quantiles)


def completed(belief: Belief, values: Array, horizon: int) -> Belief:
    """With quantiles, and where its mean is NaN, the last of the standardised `values`."""
    belief, unknown = _with_quantiles(belief), np.isnan(belief.mean)
    if not unknown.any():
        return belief
    last = gaps.carry_forward(values, np.zeros(values.shape[1]), horizon)
    stand_in = _with_quantiles(Belief(last, np.ones_like(last))).arrays()
    parts = {name: part.copy() for name, part in belief.arrays().items()}
    for name, part in parts.items():
        part[unknown] = stand_in[name][unknown]
    return replace(belief, **parts)


def _with_quantiles(belief: Belief) -> Belief:
    """With those of a normal distribution, unless it has its own."""
    if belief.quantiles is not None or belief.variance is None:
        return belief
    offsets = np.sqrt(belief.variance)[..., None] * NORMAL_QUANTILES
    return replace(belief, quantiles=belief.mean[..., None] + offsets)


def nonnegative_columns(values: Array) -> NDArray[Any]:
    """(dim,): true where no value is negative."""
    return np.asarray(~(values < 0).any(axis=0))


def never_negative(
    belief: Belief, observations: Array, horizon: int, columns: NDArray[Any]
) -> Belief:
    """Cut off at zero in those `columns`, until a negative value is seen.

    `columns` is (dim,), and true where the training rows had no negative value.
    """
    negatives = gaps.delayed(np.cumsum(observations < 0, axis=0), horizon)
    least = np.where(columns & (negatives == 0), 0, -np.inf)
    quantiles = belief.quantiles
    return replace(
        belief,
        mean=np.maximum(belief.mean, least),
        quantiles=None if quantiles is None else np.maximum(quantiles, least[..., None]),
    )


def _known_before(errors: Array, horizon: int) -> NDArray[np.intp]:
    """For each row, how many errors it may see."""
    return gaps.delayed(np.cumsum(np.isfinite(errors)), horizon).astype(np.intp)


def _scale(errors: Array, horizon: int) -> Array:
    """The root mean square that each row's error is expected to have."""
    known, counts = np.isfinite(errors), _known_before(errors, horizon)
    if not known.any():
        return np.ones(len(errors))
    squares = errors[known] ** 2
    recent = np.sort(gaps.past(squares, 5, first=1.0), axis=1)[:, 2]
    squares = np.minimum(squares, LARGEST_SQUARE * np.maximum(recent, 1))

    def running_mean(gain: float) -> Array:
        return np.maximum(1 + gain * gaps.discounted_sum(np.append(0, squares - 1), 1 - gain), 1e-8)

    slow = running_mean(SLOW_GAIN)
    faster = [(1 - s) * slow + s * running_mean(g) for g, s in zip(GAINS, SHARES, strict=True)]
    variances = np.column_stack([slow, *faster])
    used = variances[counts[known]]
    scores = -0.5 * (
        np.log(used) + (FREEDOM + 1) * np.log1p(squares[:, None] / used / (FREEDOM - 2))
    )
    # Errors overlap over `horizon` rows, so each says less.
    scores = np.vstack([0 * scores[:1], scores]) / horizon
    evidence = gaps.discounted_sum(scores, EVIDENCE_DISCOUNT ** (1 / horizon))
    evidence[:, 0] += PRIOR_EVIDENCE
    weights = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    mixed = (weights * variances).sum(axis=1) / weights.sum(axis=1)
    waited = gaps.age(errors[:, None], horizon)[:, 0] - horizon
    return np.sqrt(slow[counts] + (mixed - slow)[counts] * PERSISTENCE**waited)


def _shape(errors: Array, horizon: int) -> Array:
    """(steps, levels): quantiles of the past errors, renewed less often as those accumulate."""
    known, counts = errors[np.isfinite(errors)], _known_before(errors, horizon)
    renewals, shapes = [0], [NORMAL_QUANTILES]
    while (count := renewals[-1] + min(max(8, renewals[-1] // 8), SHAPE_ERRORS // 4)) <= len(known):
        sample = np.sort(known[max(count - SHAPE_ERRORS, 0) : count])
        # A new error falls below the k-th of n with probability k / (n + 1).
        ranks = PROBABILITIES * (len(sample) + 1) - 1
        found = np.interp(ranks, np.arange(len(sample)), sample)
        # The scale is settled already, and errors on the training rows would understate it.
        found /= min(max(sqrt(sample @ sample / len(sample)), 0.7), 1)
        trust = count / (count + SHAPE_PRIOR * horizon)
        renewals.append(count)
        shapes.append(trust * found + (1 - trust) * NORMAL_QUANTILES)
    table = np.array(shapes)
    # However biased the errors, the band holds the forecast.
    table[:, 0], table[:, -1] = np.minimum(table[:, 0], 0), np.maximum(table[:, -1], 0)
    return table[np.searchsorted(renewals, counts, side="right") - 1]
