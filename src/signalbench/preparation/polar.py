"""Converted measurements: a range and a bearing as the two coordinates that they stand for.

A network cannot draw a sine to one part in ten thousand, which is what tracking a far target takes.
"""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from signalbench.core.arrays import Array
from signalbench.preparation.sampling import MOST_ROWS

MOST_COLUMNS = 8  # among more, no pair is sought
LEAST_GAIN = 10.0  # the fall in the product of the states' unexplained variances
FULL_TURNS = (2 * np.pi, 360.0)


@dataclass(frozen=True)
class Polar:
    range_column: int
    bearing_column: int
    full_turn: float

    def converted(self, observations: Array) -> Array:
        distance = observations[:, self.range_column]
        angle = observations[:, self.bearing_column] * (2 * np.pi / self.full_turn)
        converted = observations.copy()
        converted[:, self.range_column] = distance * np.cos(angle)
        converted[:, self.bearing_column] = distance * np.sin(angle)
        return converted


def find_polar(observations: Array, states: Array) -> Polar | None:
    """The pair of columns, if any, whose conversion makes the states far more nearly linear."""
    whole = ~np.isnan(np.hstack([observations, states])).any(axis=1)
    observations, states = observations[whole][-MOST_ROWS:], states[whole][-MOST_ROWS:]
    if observations.shape[1] > MOST_COLUMNS or len(states) < 10 * MOST_COLUMNS:
        return None

    def unexplained(columns: Array) -> float:
        features = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)
        targets = (states - states.mean(axis=0)) / (states.std(axis=0) + 1e-300)
        residuals = targets - features @ np.linalg.lstsq(features, targets)[0]
        return float(np.log(residuals.var(axis=0) + 1e-24).sum())

    pairs = product(permutations(range(observations.shape[1]), 2), FULL_TURNS)
    scores = {
        (polar := Polar(*pair, turn)): unexplained(polar.converted(observations))
        for pair, turn in pairs
        if np.abs(observations[:, pair[1]]).max() < 1.1 * turn
    }
    best = min(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] < unexplained(observations) - np.log(LEAST_GAIN) else None
