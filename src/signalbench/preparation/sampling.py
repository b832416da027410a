"""The rows on which the preprocessing is fitted."""

from collections.abc import Sequence

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory

MOST_ROWS = 20_000  # more would not sharpen so few parameters
MOST_SEQUENCES = 200


def spread_over(sequences: Sequence[Array], count: int) -> Sequence[Array]:
    """At most `count` of them, evenly spaced."""
    return sequences[:: -(-len(sequences) // count) or 1]


def side_by_side(sequences: Sequence[Array], fewest_rows: int = 500) -> Array:
    """(steps, sequences): the latest rows of a sample of one column's sequences.

    Each starts with a value that is present, and the shorter ones end in NaN.
    """
    present = [one for one in sequences if not np.isnan(one).all()]
    sample = spread_over(present, MOST_SEQUENCES)
    rows = max(MOST_ROWS // len(sample), fewest_rows)
    sample = [one[np.flatnonzero(~np.isnan(one))[-rows:][0] :] for one in sample]
    table = np.full((max(map(len, sample)), len(sample)), np.nan)
    for column, one in zip(table.T, sample, strict=True):
        column[: len(one)] = one
    return table


def on_own_scale(values: Array) -> Array:
    """One sequence in units of its mean change from row to row, from its mean."""
    present = values[~np.isnan(values)]
    if len(present) < 2:
        return values * 0
    return (values - present.mean()) / (np.abs(np.diff(present)).mean() or 1.0)


def unseen_rows(values: Array, memory: Memory) -> int:
    """How many of a column's rows come before the first value of its sequence."""
    count = 0 if memory.kept else int(np.append(~np.isnan(values), True).argmax())
    if count < len(values):
        memory.kept["seen"] = np.ones(())
    return count
