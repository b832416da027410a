"""Bringing one column into the range that a network works in, using only its past.

A stationary column is standardised. One that drifts would leave the range seen in training, so the
network is given its innovations: each value less what a running level had led it to expect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.preparation.imputation import Imputer
from signalbench.preparation.levels import Track, Tracker, running_mean
from signalbench.preparation.sampling import side_by_side, unseen_rows

# A stationary column also gets a level if that leaves under this share of its variance.
SMOOTH_BELOW, SMOOTH_BELOW_IF_WIDE = 0.1, 0.8
UNIT_GAIN = 0.04  # of the running mean of absolute innovations, a pooled series' own unit
WIDEST_SLOPE = 4.0  # in standard deviations of the training rows' slopes


@dataclass(frozen=True)
class ScaledColumn:
    """What is known of a column once row t is in."""

    features: Array  # (steps, count), of order one
    level: Array  # (steps,)
    slope: Array  # (steps,), the level's expected error at the next row
    unit: Array  # (steps,): one, or for a pooled series its own running scale


@dataclass(frozen=True)
class ColumnScaling:
    """How one column is scaled. The defaults leave it as it is.

    Each factor is one over a standard deviation in training, and zero for a constant.
    """

    tracker: Tracker = field(default_factory=Tracker)
    factor: float = 1.0
    innovation_centre: float = 0.0
    innovation_factor: float = 1.0
    low: float = 0.0  # the range seen in training
    high: float = 0.0
    slope_centre: float = 0.0
    slope_factor: float = 0.0  # zero also where the network is not told the slope
    pooled: bool = False  # each series is measured in its own running unit

    @classmethod
    def fit(
        cls,
        sequences: Sequence[Array],
        scaling: str,
        follows_shifts: bool = False,
        least_gain: float = 0.0,
    ) -> Self:
        """From the column's sequences, with NaN where missing.

        `scaling` is the network's setting, or "wide" for "auto" among many columns.
        """
        present = [one[~np.isnan(one)] for one in sequences]
        values = np.concatenate(present)
        size, centre = np.abs(values).max(), values.mean()
        fitted = cls(Tracker(centre), _factor(values, size), low=values.min(), high=values.max())
        if scaling == "standard":
            return fitted
        if not fitted.factor:  # nothing can be learned from a constant; if it moves, follow it
            return replace(fitted, tracker=Tracker(centre, True, 1.0), innovation_factor=0.0)
        table = side_by_side(present)
        most_left = SMOOTH_BELOW_IF_WIDE if scaling == "wide" else SMOOTH_BELOW
        tracker = Tracker.fit(table, centre, scaling == "level", most_left, least_gain)
        if tracker.gain and len(table) > 1:
            _, slopes, innovations = (part[1:] for part in tracker.track(table))
            fitted = replace(
                fitted,
                innovation_centre=float(np.nanmean(innovations)),
                innovation_factor=_factor(innovations, size),
            )
            if tracker.is_line and table.shape[1] > 1:  # many tracks show what a speed implies
                fitted = replace(
                    fitted,
                    slope_centre=float(np.nanmean(slopes)),
                    slope_factor=_factor(slopes, size),
                )
        if follows_shifts:
            tracker = tracker.watching_for_shifts(table)
        return replace(fitted, tracker=tracker)

    def apply(
        self, values: Array, imputer: Imputer, is_input: bool, memory: Memory | None = None
    ) -> ScaledColumn:
        """Rows before the first value have zero features, and the centre as their level."""
        memory, count = memory or Memory(), len(values)
        first = unseen_rows(values, memory["first"])
        if first == count:  # a stand-in gives the shapes
            values, memory = np.append(values, 0), Memory()
        tracker, filled = self.tracker, imputer.fill(values[first:], memory["filled"])
        level, slope, innovations = track = tracker.track(filled, memory["track"])
        if self.pooled:
            unit = _running_unit(innovations, level, memory["unit"])
            bias = running_mean(innovations, UNIT_GAIN, memory["bias"])
            features = [innovations / unit, bias / unit]
        else:
            features, unit = self.features(filled, track, is_input), np.ones(len(filled))

        def padded(part: Array, before: float = 0.0) -> Array:
            return np.concatenate([np.full((first, *part.shape[1:]), before), part])[:count]

        return ScaledColumn(
            padded(np.column_stack(features)),
            padded(level, tracker.centre),
            padded(slope),
            padded(unit, 1.0),
        )

    def features(self, filled: Array, track: Track, is_input: bool) -> list[Array]:
        """Unless it is pooled."""
        tracker, features = self.tracker, []
        if not tracker.gain:
            return [track.innovations * self.factor]
        if not tracker.drifts:
            features.append((filled - tracker.centre) * self.factor)
        elif is_input:  # its size may matter in itself, as a set point's does
            features.append((filled.clip(self.low, self.high) - tracker.centre) * self.factor)
        features.append((track.innovations - self.innovation_centre) * self.innovation_factor)
        if self.slope_factor:
            standard = (track.slope - self.slope_centre) * self.slope_factor
            features.append(standard.clip(-WIDEST_SLOPE, WIDEST_SLOPE))
        return features


def _running_unit(innovations: Array, level: Array, memory: Memory) -> Array:
    """Until a series has moved, a tenth of its size stands in."""
    later, unit = memory.rows(len(level)) > 0, np.zeros(len(level))
    unit[later] = running_mean(np.abs(innovations[later]), UNIT_GAIN, memory)
    size = np.where(level == 0, 1, np.abs(level))
    return np.where(unit > 1e-12 * size * (level != 0), unit, size / 10)


def _factor(values: Array, size: float) -> float:
    """Zero if they vary by no more than the rounding of numbers of this size."""
    deviation = float(np.nanstd(values))
    return 1 / deviation if deviation > 1e-14 * size else 0.0
