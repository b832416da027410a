"""Combining forecasts, with weights from each member's past errors alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.preparation.calibration import calibrate, never_negative

DISCOUNT = 0.99  # of an error, for each later row
TRAINING_ERRORS = 30  # those on the training rows count as at most so many
LARGEST_SQUARE = 16.0  # times a good member's mean: no row counts for more
SHOCK_ROWS = 10  # so many rows may belong to one shock
JUDGED_ROWS = 5_000  # of the training rows, the latest so many
RIDGE = 2.0  # how firmly the weights hold against least squares, which sees the correlations
RENEWAL = 4  # the correlations are renewed after so many rows
CHUNK = 10_000  # rows solved at a time, since each has a matrix


@dataclass(frozen=True)
class Prior:
    """What is believed of the members before their errors in this sequence."""

    rows: float = 5.0  # each one's own variance counts as so many errors
    # Factors on their losses, from other evidence: (members,), or one for all.
    handicaps: Array = field(default_factory=lambda: np.ones(1))
    horizon: int = 1  # of that evidence, which says less of further steps


def combine(
    observations: Array,
    beliefs: Sequence[Belief],
    horizon: int,
    trained: int,
    prior: Prior,
    memory: Memory,
) -> tuple[Belief, Array]:
    """The belief about the next rows of a sequence, and the weights, (steps, dim, members).

    The members were fitted on its first `trained` rows. One with no finite mean has no weight.
    """
    means = _stacked([belief.mean for belief in beliefs])
    claimed = _stacked([b.mean * np.nan if b.variance is None else b.variance for b in beliefs])
    columns = enumerate(
        zip(observations.T, means.swapaxes(0, 1), claimed.swapaxes(0, 1), strict=True)
    )
    shares = np.stack([_weights(*one, horizon, trained, prior, memory[i]) for i, one in columns], 1)
    belief = _pooled(means, claimed, shares, mixed=not prior.rows)
    belief = calibrate(belief, observations, horizon, memory["errors"])
    if "nonnegative" not in memory.kept:
        # Rows that were not trained on may be positive so far by chance; the members know better.
        lowest = [band[0][0] >= 0 for one in beliefs if (band := one[:1].band())]
        memory.kept["nonnegative"] = np.array(np.any(lowest, axis=0) | (trained > 0))
    return never_negative(belief, observations, horizon, memory.kept["nonnegative"], memory), shares


def _weights(
    values: Array,
    means: Array,
    claimed: Array,
    horizon: int,
    trained: int,
    prior: Prior,
    memory: Memory,
) -> Array:
    """(steps, members): by each one's errors up to `horizon` rows before, and how those cancel."""
    rows, errors = memory.rows(len(values)), values[:, None] - means
    claimed = np.nan_to_num(claimed)
    if prior.rows:  # a row counts by how far it surprised, so that a cold start does not decide
        usual = np.median(claimed, axis=1, keepdims=True)
        usual = np.where(usual > 0, usual, 1.0)
        errors, claimed = errors / np.sqrt(usual), np.where(claimed > 0, claimed / usual, 1.0)
    errors = _tempered(np.clip(errors, -1e50, 1e50), memory["tempered"])
    losses = memory["known"].delayed(
        _losses(errors**2, claimed, rows, trained, memory), horizon, 1.0
    )
    ages = memory["age"].age(values[:, None], horizon)
    handicaps = prior.handicaps ** np.minimum(prior.horizon / ages, 1)
    losses = np.where(np.isnan(means), np.inf, (losses + prior.rows * claimed) * handicaps)
    best = losses.min(axis=-1, keepdims=True)
    relative = np.where(np.isinf(best), 1, best) / losses
    # The further ahead a row is, the less each past error says about it.
    shares = _normalised(relative ** (1 + 1 / ages))
    errors[rows < trained // 3] = np.nan  # every member starts cold
    correlations, counts, known = _correlations(errors, rows, horizon, memory["correlations"])
    counts = counts[known] / ages[:, 0]
    for start in range(0, len(values), CHUNK):
        part = slice(start, start + CHUNK)
        spreads = np.maximum(relative[part], 1e-8) ** -0.5
        products = correlations[known[part]] * spreads[:, :, None] * spreads[:, None]
        shares[part] = _stacking(shares[part], products, counts[part])
    return shares


def _correlations(
    errors: Array, rows: np.ndarray, horizon: int, memory: Memory
) -> tuple[Array, Array, np.ndarray]:
    """Of the discounted errors about zero, and how many those are, after each `RENEWAL` rows.

    The third array has the index of the latest that each row may see.
    """
    errors = np.vstack([memory.kept.get("left", errors[:0]), errors])
    blocks, memory.kept["left"] = np.split(errors, [len(errors) // RENEWAL * RENEWAL])
    blocks = blocks.reshape(-1, RENEWAL, errors.shape[1])
    counts, blocks = np.isfinite(blocks).any(axis=2).sum(axis=1), np.nan_to_num(blocks)
    earlier = horizon // RENEWAL + 2
    products, counts = (
        memory[index]["past"].with_past(
            memory[index].discounted_sum(part, DISCOUNT**RENEWAL), earlier
        )
        for index, part in enumerate([np.einsum("bti,btj->bij", blocks, blocks), counts])
    )
    spreads = np.sqrt(np.maximum(np.einsum("bii->bi", products), 1e-300))
    known = np.maximum(rows - horizon + 1, 0) // RENEWAL - rows[0] // RENEWAL + earlier - 1
    return products / spreads[:, :, None] / spreads[:, None], counts, known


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


def _pooled(means: Array, variances: Array, shares: Array, mixed: bool) -> Belief:
    """The members' mean, with the mean of their standard deviations, which bounds its own.

    If `mixed`, as for winners of format 2, it has the wider variance of their mixture. So it has
    where none states a variance.
    """
    mean, deviation = _weighted(means, shares), _weighted(np.sqrt(variances), shares)
    between = np.nansum(shares * (means - mean[..., None]) ** 2, axis=-1)
    mixture = np.nan_to_num(_weighted(variances, shares)) + between
    return Belief(mean, np.where(mixed | np.isnan(deviation), mixture, deviation**2))


def _weighted(values: Array, shares: Array) -> Array:
    """The mean over the members that have a value, or NaN."""
    total = np.where(np.isnan(values), 0, shares).sum(axis=-1)
    return np.nansum(shares * values, axis=-1) / np.where(total > 0, total, np.nan)


def _stacked(parts: Sequence[Array]) -> Array:
    table = np.stack(parts, axis=-1)
    return np.where(np.isfinite(table), table, np.nan)


def _charged(squares: Array) -> Array:
    """A member with no forecast of a row is charged as the worst that had one."""
    worst = np.fmax.reduce(squares, axis=1, keepdims=True, initial=0)
    return np.where(np.isnan(squares), worst, squares)


def _losses(
    squares: Array, claimed: Array, rows: np.ndarray, trained: int, memory: Memory
) -> Array:
    """(steps, members): each one's discounted sum of squared errors, once that row is in."""
    seen, squares = np.isfinite(squares).any(axis=1), _charged(squares)
    losses = memory["all"].discounted_sum(squares, DISCOUNT)
    if trained:
        later, kept = np.where(rows[:, None] < trained, 0, squares), memory["training"].kept
        judged = seen & (rows < trained) & (rows >= trained - JUDGED_ROWS)
        new = np.column_stack([np.power(DISCOUNT, np.abs(trained - 1 - rows)), squares, claimed])
        kept["rows"] = np.vstack([kept.get("rows", new[:0]), new[judged]])
        if rows[0] < trained <= rows[-1] + 1:
            # The first rows are left out, since every member starts cold.
            table = kept["rows"][len(kept.pop("rows")) // 3 :]
            later[trained - 1 - rows[0]] = _training_loss(table[:, 0], *np.hsplit(table[:, 1:], 2))
        later = memory["later"].discounted_sum(later, DISCOUNT)
        losses = np.where(rows[:, None] < trained - 1, losses, later)
    return np.maximum(losses, 1e-300)


def _tempered(errors: Array, memory: Memory) -> Array:
    """Scaled down in rows that surprise the good members, or a shock would decide the weights.

    The runner-up stands for those, since the leader may have memorised its training rows.
    """
    seen = np.isfinite(errors).any(axis=1)
    if not seen.any():
        return errors
    squares, factors = _charged(errors[seen] ** 2), np.ones((len(errors), 1))
    sums = memory.discounted_sum(np.column_stack([np.ones(len(squares)), squares]), DISCOUNT)
    usual = memory["usual"].delayed(sums[:, 1:] / sums[:, :1], SHOCK_ROWS, first=1e250)
    runner_up = np.lexsort([squares, usual])[:, :2][:, -1:]
    usual, now = (np.take_along_axis(part, runner_up, axis=1) for part in (usual, squares))
    limit = LARGEST_SQUARE * usual
    factors[seen] = np.divide(limit, now, out=np.ones_like(now), where=(now > limit) & (limit > 0))
    return errors * np.sqrt(factors)


def _training_loss(discounts: Array, squares: Array, claimed: Array) -> Array:
    """Errors on the training rows flatter a member that overfits, so they are believed less.

    No member counts as better than its own variances say, nor as twice as good as every other.
    """
    if not len(squares) or not discounts.any():
        return np.zeros(squares.shape[1])
    mean = np.average(squares, axis=0, weights=discounts)
    mean = np.maximum(mean, np.median(claimed, axis=0))
    runner_up = np.sort(mean)[:2][-1]
    return np.maximum(mean, runner_up / 2) * min(len(squares), TRAINING_ERRORS)
