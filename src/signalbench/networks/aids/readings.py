"""Other views of a row's readings, for what a small network cannot draw precisely by itself.

Each works on NumPy arrays, and on tensors once its own arrays are tensors, which is how it is
exported. Columns lie along the last axis.
"""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.networks.aids.polynomials import Indices, namespace, products

MOST_ROWS = 2000
MOST_COLUMNS = {1: 8, 2: 8, 3: 4}  # among which products of so many factors are sought
LEAST_GAIN = 10.0  # the fall in the product of the states' unexplained variances
FULL_TURNS = (2 * np.pi, 360.0)
RAMPS, PIECES = 24, 12  # of a column's ranks, and the features that all columns share


@dataclass(frozen=True)
class Conversion:
    """Converted measurements: products of readings and of their sines and cosines.

    A range and a bearing become two coordinates, say, and a voltage and a current a power.
    """

    frequencies: Array  # (observed,): radians in each column's unit
    factors: Indices  # (converted, 3): places in 1, the readings, their cosines and their sines

    @classmethod
    def fit(cls, observations: Array, states: Array) -> Self | None:
        """The products that make the states far more nearly linear, and the readings in none."""
        whole = np.flatnonzero(~np.isnan(np.hstack([observations, states])).any(axis=1))
        rows, count = whole[:: len(whole) // MOST_ROWS + 1], observations.shape[1]
        if count > MOST_COLUMNS[1] or len(rows) < 10 * MOST_COLUMNS[1]:
            return None
        y, x = observations[rows], _standard(states[rows])
        turns = np.array([full_turn(column) or np.inf for column in y.T])
        frequencies = 2 * np.pi / turns
        forms = [
            range(1 + i, 1 + 3 * count, count)[: 3 if frequencies[i] else 1] for i in range(count)
        ]
        candidates = [
            (*factors, *(0,) * (3 - size))
            for size in MOST_COLUMNS
            for columns in combinations(range(count), size) if count <= MOST_COLUMNS[size]
            for factors in product(*(forms[i] for i in columns))
        ]  # fmt: skip
        table = _standard(cls(frequencies, np.array(candidates)).converted(y))

        def unexplained(columns: list[int]) -> float:
            residuals = x - table[:, columns] @ np.linalg.lstsq(table[:, columns], x)[0]
            return float(np.log(residuals.var(axis=0) + 1e-24).sum())

        raw = [candidates.index((1 + i, 0, 0)) for i in range(count)]
        chosen: list[int] = []
        while len(chosen) < count:
            scores = [unexplained([*raw, *chosen, one]) for one in range(len(candidates))]
            if min(scores) > unexplained(raw + chosen) - np.log(LEAST_GAIN):
                break
            chosen.append(int(np.argmin(scores)))
        used = {(place - 1) % count for one in chosen for place in candidates[one] if place}
        chosen += [raw[i] for i in range(count) if i not in used]
        if unexplained(chosen) > unexplained(raw) - np.log(LEAST_GAIN):
            chosen = raw
        for i in np.flatnonzero(np.ptp(y, axis=0) > 0.9 * turns):  # it may be an angle by itself
            pair = [candidates.index((place, 0, 0)) for place in forms[i][1:]]
            tried = [one for one in chosen if one not in (raw[i], *pair)] + pair
            alone = {raw[i], *pair} & set(chosen)
            if alone and unexplained(tried) < unexplained(chosen) - np.log(LEAST_GAIN) / 4:
                chosen = tried
        if chosen == raw:
            return None
        return cls(frequencies, np.array(candidates)[chosen])

    def converted(self, y: Array) -> Array:
        xp, angles = namespace(y), y * self.frequencies
        parts = [xp.ones_like(y[..., :1]), y, xp.cos(angles), xp.sin(angles)]
        return products(xp.concatenate(parts, axis=-1), self.factors)


@dataclass(frozen=True)
class Ranks:
    """Where each reading lies among the training ones, in pieces that each cover a range of them.

    The least counts are then as far apart as the largest, and an outlier is at the end of a ramp.
    """

    starts: Array  # (observed, pieces, ramps)
    slopes: Array  # zero for a ramp between equal quantiles

    @classmethod
    def fit(cls, observations: Array) -> Self:
        levels = (1 - np.cos(np.pi * np.linspace(0.01, 0.99, RAMPS + 1))) / 2  # finer in the tails
        knots = np.nanquantile(observations, levels, axis=0, method="nearest").T
        pieces = max(k for k in range(1, max(PIECES // len(knots), 1) + 1) if not RAMPS % k)
        shape, widths = (len(knots), pieces, -1), np.diff(knots)
        slopes = 1 / np.where(widths, widths, np.inf)
        return cls(knots[:, :-1].reshape(shape), slopes.reshape(shape))

    def features(self, y: Array) -> Array:
        """(..., observed, pieces), from -1 to 1, and 0 where a reading is missing."""
        xp = namespace(y)
        ramps = range(self.starts.shape[-1])
        risen = sum(
            xp.clip((y[..., None] - self.starts[..., k]) * self.slopes[..., k], 0, 1) for k in ramps
        )
        return xp.where(xp.isnan(y)[..., None], 0.0, risen * (2 / len(ramps)) - 1)


def full_turn(values: Array) -> float:
    """What it would be if these were angles; or 0 if too large. Whole numbers are not radians."""
    turns = FULL_TURNS if np.nansum(values % 1) else FULL_TURNS[1:]
    return next((turn for turn in turns if np.nanmax(np.abs(values)) < 1.1 * turn), 0.0)


def _standard(columns: Array) -> Array:
    return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)
