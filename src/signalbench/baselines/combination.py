"""Combining forecasts, with weights from each member's past errors alone."""

from collections.abc import Sequence

import numpy as np

from signalbench.baselines.calibration import calibrate, never_negative
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief

# A weight is the member's mean squared error to a negative power, which starts at 1 and gains 1 for
# so many errors, or for proportionally more when looking further ahead.
ERRORS_PER_POWER, LARGEST_POWER = 30, 5.0
DISCOUNT = 0.99  # of an error, for each later row
TRAINING_ERRORS = 30  # those on the training rows count as at most so many
LARGEST_SQUARE = 16.0  # times a good member's mean: no row counts for more
SHOCK_ROWS = 10  # so many rows may belong to one shock


def combine(
    observations: Array, beliefs: Sequence[Belief], horizon: int, trained: int
) -> tuple[Belief, Array]:
    """The belief about one sequence, and the members' weights, (steps, dim, members).

    The members were fitted on the first `trained` rows. One with no finite mean has no weight.
    """
    shares = _weights(observations, beliefs, horizon, trained)
    belief = calibrate(_mixture(beliefs, shares), observations, horizon)
    # Rows that were not trained on may be positive so far by chance; the members know better.
    lowest = [band[0][0] for one in beliefs if (band := one[:1].band())]
    nonnegative = np.any([lower >= 0 for lower in lowest], axis=0) | (trained > 0)
    return never_negative(belief, observations, horizon, nonnegative), shares


def _weights(observations: Array, beliefs: Sequence[Belief], horizon: int, trained: int) -> Array:
    """From the errors up to `horizon` rows before each row."""
    means = _stacked([belief.mean for belief in beliefs])
    squares = np.minimum((observations[..., None] - means) ** 2, 1e200)
    claimed = _stacked([0 * b.mean if b.variance is None else b.variance for b in beliefs])
    losses = np.stack(
        [_losses(squares[:, j], claimed[:, j], trained) for j in range(means.shape[1])], axis=1
    )
    losses = np.where(np.isnan(means), np.inf, gaps.delayed(losses, horizon, first=1.0))
    best = losses.min(axis=-1, keepdims=True)
    seen = gaps.delayed(np.cumsum(np.isfinite(observations), axis=0), horizon)
    powers = np.clip(seen / gaps.age(observations, horizon) / ERRORS_PER_POWER, 1, LARGEST_POWER)
    shares = (np.where(np.isinf(best), 1, best) / losses) ** powers[..., None]
    return shares / np.maximum(shares.sum(axis=-1, keepdims=True), 1e-300)


def _mixture(beliefs: Sequence[Belief], shares: Array) -> Belief:
    """The mean and variance of the members' mixture; NaN where none has a mean."""
    means = _stacked([belief.mean for belief in beliefs])
    mean = np.where(shares.any(axis=-1), np.nansum(shares * means, axis=-1), np.nan)
    variances = _stacked([b.mean * np.nan if b.variance is None else b.variance for b in beliefs])
    stated = np.where(np.isnan(variances), 0, shares).sum(axis=-1)
    variance = np.nansum(shares * variances, axis=-1) / np.maximum(stated, 1e-300)
    between = np.nansum(shares * (means - mean[..., None]) ** 2, axis=-1)
    return Belief(mean, variance + between)


def _stacked(parts: Sequence[Array]) -> Array:
    table = np.stack(parts, axis=-1)
    return np.where(np.isfinite(table), table, np.nan)


def _losses(squares: Array, claimed: Array, trained: int) -> Array:
    """(steps, members): each one's discounted sum of squared errors, once that row is in."""
    seen = np.isfinite(squares).any(axis=1)
    # A member with no forecast of a row is charged as the worst that had one.
    worst = np.nan_to_num(np.fmax.reduce(squares, axis=1, keepdims=True))
    squares = np.where(np.isnan(squares), worst, squares)
    if seen.any():
        squares[seen] = _tempered(squares[seen])
    losses = gaps.discounted_sum(squares, DISCOUNT)
    if 0 < trained <= len(squares):
        # The first rows are left out, since every member starts cold.
        rows = np.flatnonzero(seen[:trained])
        rows = rows[len(rows) // 3 :]
        prior = _training_loss(squares[rows], claimed[rows], DISCOUNT ** (trained - 1 - rows))
        losses[trained - 1 :] = gaps.discounted_sum(np.vstack([prior, squares[trained:]]), DISCOUNT)
    return np.maximum(losses, 1e-300)


def _tempered(squares: Array) -> Array:
    """Scaled down in rows that surprise the good members, or a shock would decide the weights.

    The runner-up stands for those, since the leader may have memorised its training rows.
    """
    sums = gaps.discounted_sum(np.column_stack([np.ones(len(squares)), squares]), DISCOUNT)
    usual = gaps.delayed(sums[:, 1:] / sums[:, :1], SHOCK_ROWS, first=1e250)
    runner_up = np.argsort(usual, axis=1, kind="stable")[:, :2][:, -1:]
    usual, now = (np.take_along_axis(part, runner_up, axis=1) for part in (usual, squares))
    limit = LARGEST_SQUARE * usual
    return squares * np.divide(limit, now, out=np.ones_like(now), where=(now > limit) & (limit > 0))


def _training_loss(squares: Array, claimed: Array, discounts: Array) -> Array:
    """Errors on the training rows flatter a member that overfits, so they are believed less.

    No member counts as better than its own variances say, nor as twice as good as every other.
    """
    if not len(squares) or not discounts.any():
        return np.zeros(squares.shape[1])
    mean = np.average(squares, axis=0, weights=discounts)
    mean = np.maximum(mean, np.median(np.nan_to_num(claimed), axis=0))
    runner_up = np.sort(mean)[:2][-1]
    return np.maximum(mean, runner_up / 2) * min(len(squares), TRAINING_ERRORS)
