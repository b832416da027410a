"""Bands that hold: any forecaster's own spread, corrected by the errors that it has made so far.

Nothing is fitted, and row t depends only on the errors up to row t - horizon. The errors are
measured in the forecaster's own standard deviations. Their scale is followed at several speeds,
each weighted by how well it has predicted, and their past quantiles give the band its shape.
"""

from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.beliefs import LEVELS, Belief, probits
from signalbench.core.memory import Memory

PROBABILITIES = np.array(LEVELS)
NORMAL_QUANTILES = probits(LEVELS)

SLOW_GAIN = 0.004
# The faster means of squared errors: their gains, and their shares beside the slow mean.
GAINS, SHARES = (0.03, 0.1, 0.25), (0.95, 0.8, 0.7)
PRIOR_EVIDENCE = 2.0  # the lead in log score with which the slow mean starts
EVIDENCE_DISCOUNT = 0.99
PERSISTENCE = 0.95  # of a faster mean's effect, for each row of a gap
FREEDOM = 8  # of the Student's t that scores them
LARGEST_SQUARE = 25.0  # times the recent median: a lone outlier counts as no more
# An estimated drift alone would make this 1. It gives about 95% on the M1, M3 and tourism series.
MISFIT, LARGEST_MISFIT = 5.0, 3.0
SHAPE_PRIOR = 40  # the normal's quantiles count as so many errors
SHAPE_ERRORS = 2_000  # the latest so many give the shape


def calibrate(
    belief: Belief, observations: Array, horizon: int, memory: Memory | None = None
) -> Belief:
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
    memory = memory or Memory()
    scales = np.column_stack([_scale(one, horizon, memory[i]) for i, one in enumerate(errors.T)])
    mean, covariance = belief.mean[..., None], belief.covariance
    if belief.quantiles is None:
        columns = enumerate((errors / scales).T)
        shapes = np.stack([_shape(one, horizon, memory[i]["shape"]) for i, one in columns], axis=1)
        offsets = deviations[..., None] * shapes
    else:
        offsets = belief.quantiles - mean
    return replace(
        belief,
        variance=belief.variance * scales**2,
        lower=None,
        upper=None,
        quantiles=mean + scales[..., None] * offsets,
        covariance=None if covariance is None else covariance * scales[:, None] * scales[..., None],
    )


def widened(belief: Belief, lead: Array, misfit: float = MISFIT) -> Belief:
    """A fitted model is not the true one, which matters more the further it has to look.

    `lead` is (steps, dim): the rows since the last value, over the rows that it was fitted on.
    """
    assert belief.variance is not None
    factor = np.minimum(1 + misfit * lead, LARGEST_MISFIT)
    quantiles, mean = belief.quantiles, belief.mean[..., None]
    if quantiles is not None:
        quantiles = mean + np.sqrt(factor)[..., None] * (quantiles - mean)
    return Belief(belief.mean, factor * belief.variance, quantiles=quantiles)


def completed(belief: Belief, values: Array, horizon: int, memory: Memory) -> Belief:
    """With quantiles, and where its mean is NaN, the last of the standardised `values`."""
    belief, unknown = _with_quantiles(belief), np.isnan(belief.mean)
    last = memory.carry_forward(values, 0.0, horizon)
    if not unknown.any():
        return belief
    stand_in = _with_quantiles(Belief(last, np.ones_like(last))).arrays()
    parts = {name: part.copy() for name, part in belief.arrays().items() if name in stand_in}
    for name, part in parts.items():
        if part.shape == stand_in[name].shape:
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
    belief: Belief,
    observations: Array,
    horizon: int,
    columns: NDArray[Any],
    memory: Memory | None = None,
) -> Belief:
    """Cut off at zero in those `columns`, until a negative value is seen.

    `columns` is (dim,), and true where the training rows had no negative value.
    """
    negatives = np.where(observations < 0, -np.inf, np.nan)
    least = np.where(columns, (memory or Memory()).carry_forward(negatives, 0.0, horizon), -np.inf)
    quantiles = belief.quantiles
    return replace(
        belief,
        mean=np.maximum(belief.mean, least),
        quantiles=None if quantiles is None else np.maximum(quantiles, least[..., None]),
    )


def _scale(errors: Array, horizon: int, memory: Memory) -> Array:
    """The root mean square that each row's error is expected to have."""
    known = np.isfinite(errors)
    squares = errors[known] ** 2
    before = memory["squares"].with_past(squares, 5, first=1.0)
    recent = np.sort(before[np.arange(len(squares))[:, None] + np.arange(5)], axis=1)[:, 2]
    squares = np.minimum(squares, LARGEST_SQUARE * np.maximum(recent, 1))

    def running_mean(gain: float) -> Array:
        return np.maximum(1 + gain * memory[str(gain)].discounted_sum(squares - 1, 1 - gain), 1e-8)

    def in_each_row(name: str, table: Array) -> Array:
        """From a row after each error, to what each row of the sequence may see."""
        spread = np.full((len(errors), table.shape[1]), np.nan)
        spread[known] = table
        return memory[name].carry_forward(spread, 1.0, horizon)

    slow = running_mean(SLOW_GAIN)
    faster = [(1 - s) * slow + s * running_mean(g) for g, s in zip(GAINS, SHARES, strict=True)]
    variances = np.column_stack([slow, *faster])
    seen = in_each_row("variances", variances)
    used = seen[known]
    scores = -0.5 * (
        np.log(used) + (FREEDOM + 1) * np.log1p(squares[:, None] / used / (FREEDOM - 2))
    )
    # Errors overlap over `horizon` rows, so each says less.
    evidence = memory["scores"].discounted_sum(scores / horizon, EVIDENCE_DISCOUNT ** (1 / horizon))
    evidence[:, 0] += PRIOR_EVIDENCE
    weights = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    mixed = (weights * variances).sum(axis=1) / weights.sum(axis=1)
    waited = memory["waited"].age(errors, horizon) - horizon
    excess = in_each_row("mixed", mixed[:, None])[:, 0] - seen[:, 0]
    return np.sqrt(seen[:, 0] + excess * PERSISTENCE**waited)


def _shape(errors: Array, horizon: int, memory: Memory) -> Array:
    """(steps, levels): quantiles of the past errors, renewed less often as those accumulate."""
    rows, kept = np.flatnonzero(np.isfinite(errors)), memory.kept
    known = np.append(kept.get("errors", []), errors[rows])
    before, count = kept.get("counts", np.array([0, 8])).tolist()  # so far, and at the next renewal
    shapes = np.full((len(errors), len(LEVELS)), np.nan)
    while count <= before + len(rows):
        sample = np.sort(known[: len(known) - len(rows) - before + count][-SHAPE_ERRORS:])
        # A new error falls below the k-th of n with probability k / (n + 1).
        ranks = PROBABILITIES * (len(sample) + 1) - 1
        found = np.interp(ranks, np.arange(len(sample)), sample)
        # The scale is settled already, and errors on the training rows would understate it.
        found /= min(max(sqrt(sample @ sample / len(sample)), 0.7), 1)
        trust = count / (count + SHAPE_PRIOR * horizon)
        shapes[rows[count - before - 1]] = trust * found + (1 - trust) * NORMAL_QUANTILES
        count += min(max(8, count // 8), SHAPE_ERRORS // 4)
    kept |= {"errors": known[-SHAPE_ERRORS:], "counts": np.array([before + len(rows), count])}
    # However biased the errors, the band holds the forecast.
    shapes[:, 0], shapes[:, -1] = np.minimum(shapes[:, 0], 0), np.maximum(shapes[:, -1], 0)
    return memory.carry_forward(shapes, NORMAL_QUANTILES, horizon)
