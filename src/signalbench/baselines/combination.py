"""Combining forecasts, with weights from each member's past errors alone."""

from collections.abc import Sequence

import numpy as np

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.preparation.calibration import calibrate, never_negative

DISCOUNT = 0.99  # of an error, for each later row
TRAINING_ERRORS = 30  # those on the training rows count as at most so many
LARGEST_SQUARE = 16.0  # times a good member's mean: no row counts for more
SHOCK_ROWS = 10  # so many rows may belong to one shock
RIDGE = 2.0  # how firmly the weights hold against least squares, which sees the correlations
RENEWAL = 4  # the correlations are renewed after so many rows
CHUNK = 10_000  # rows solved at a time, since each has a matrix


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
    claimed = _stacked([0 * b.mean if b.variance is None else b.variance for b in beliefs])
    columns = zip(observations.T, means.swapaxes(0, 1), claimed.swapaxes(0, 1), strict=True)
    return np.stack([_column_weights(*one, horizon, trained) for one in columns], axis=1)


def _column_weights(
    values: Array, means: Array, claimed: Array, horizon: int, trained: int
) -> Array:
    """(steps, members): by each one's own errors, and then by how those cancel."""
    errors = _tempered(np.clip(values[:, None] - means, -1e50, 1e50))
    losses = gaps.delayed(_losses(errors**2, claimed, trained), horizon, first=1.0)
    losses = np.where(np.isnan(means), np.inf, losses)
    best = losses.min(axis=-1, keepdims=True)
    relative = np.where(np.isinf(best), 1, best) / losses
    # The further ahead a row is, the less each past error says about it.
    ages = gaps.age(values[:, None], horizon)
    shares = _normalised(relative ** (1 + 1 / ages))
    errors[: trained // 3] = np.nan  # every member starts cold
    correlations, counts = _correlations(errors)
    known = np.maximum(np.arange(len(values)) - horizon + 1, 0) // RENEWAL
    counts = counts[known] / ages[:, 0]
    for start in range(0, len(values), CHUNK):
        rows = slice(start, start + CHUNK)
        spreads = np.maximum(relative[rows], 1e-8) ** -0.5
        products = correlations[known[rows]] * spreads[:, :, None] * spreads[:, None]
        shares[rows] = _stacking(shares[rows], products, counts[rows])
    return shares


def _correlations(errors: Array) -> tuple[Array, Array]:
    """Of the discounted errors about zero, and how many those are, after each `RENEWAL` rows."""
    members = errors.shape[1]
    blocks = np.vstack([np.full((RENEWAL, members), np.nan), errors])
    blocks = blocks[: len(blocks) // RENEWAL * RENEWAL].reshape(-1, RENEWAL, members)
    counts, blocks = np.isfinite(blocks).any(axis=2).sum(axis=1), np.nan_to_num(blocks)
    products = gaps.discounted_sum(np.einsum("bti,btj->bij", blocks, blocks), DISCOUNT**RENEWAL)
    spreads = np.sqrt(np.maximum(np.einsum("bii->bi", products), 1e-300))
    correlations = products / spreads[:, :, None] / spreads[:, None]
    return correlations, gaps.discounted_sum(counts, DISCOUNT**RENEWAL)


def _stacking(shares: Array, products: Array, counts: Array) -> Array:
    """In each row, the weights w near the `shares` s that give the least squared error.

    With P the errors' mean `products`, they minimise count w'Pw / s'Ps + RIDGE sum (w - s)^2 / s,
    subject to a sum of one. Any that is negative is then cut off at zero.
    """
    with_mix = np.einsum("tij,tj->ti", products, shares)
    mix = np.einsum("ti,ti->t", with_mix, shares)[:, None]
    apart = products - with_mix[:, :, None] - (with_mix - mix)[:, None]
    trust = counts[:, None] / RIDGE / np.maximum(mix, 1e-6)
    system = np.eye(shares.shape[1]) + trust[..., None] * apart * shares[:, None]
    tilts = np.linalg.solve(system, (trust * (mix - with_mix))[..., None])[..., 0]
    return _normalised(shares * np.maximum(1 + tilts, 0))


def _normalised(shares: Array) -> Array:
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


def _charged(squares: Array) -> Array:
    """A member with no forecast of a row is charged as the worst that had one."""
    worst = np.fmax.reduce(squares, axis=1, keepdims=True, initial=0)
    return np.where(np.isnan(squares), worst, squares)


def _losses(squares: Array, claimed: Array, trained: int) -> Array:
    """(steps, members): each one's discounted sum of squared errors, once that row is in."""
    seen, squares = np.flatnonzero(np.isfinite(squares).any(axis=1)), _charged(squares)
    losses = gaps.discounted_sum(squares, DISCOUNT)
    if 0 < trained <= len(squares):
        # The first rows are left out, since every member starts cold.
        rows = seen[seen < trained]
        rows = rows[len(rows) // 3 :]
        prior = _training_loss(squares[rows], claimed[rows], np.power(DISCOUNT, trained - 1 - rows))
        losses[trained - 1 :] = gaps.discounted_sum(np.vstack([prior, squares[trained:]]), DISCOUNT)
    return np.maximum(losses, 1e-300)


def _tempered(errors: Array) -> Array:
    """Scaled down in rows that surprise the good members, or a shock would decide the weights.

    The runner-up stands for those, since the leader may have memorised its training rows.
    """
    seen = np.isfinite(errors).any(axis=1)
    if not seen.any():
        return errors
    squares, factors = _charged(errors[seen] ** 2), np.ones((len(errors), 1))
    sums = gaps.discounted_sum(np.column_stack([np.ones(len(squares)), squares]), DISCOUNT)
    usual = gaps.delayed(sums[:, 1:] / sums[:, :1], SHOCK_ROWS, first=1e250)
    runner_up = np.argsort(usual, axis=1, kind="stable")[:, :2][:, -1:]
    usual, now = (np.take_along_axis(part, runner_up, axis=1) for part in (usual, squares))
    limit = LARGEST_SQUARE * usual
    factors[seen] = np.divide(limit, now, out=np.ones_like(now), where=(now > limit) & (limit > 0))
    return errors * np.sqrt(factors)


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
