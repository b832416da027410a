"""Bringing one column into the range that a network works in, using only its past.

A stationary column is standardised. One that drifts would leave the range seen in training, so it
is measured from a running level, an exponentially weighted mean whose gain is fitted. If what
remains drifts too, a running slope is taken out in the same way.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.signal import lfilter

from signalbench.core.arrays import Array
from signalbench.networks.data.filling import MOST_ROWS, Filler, past

GAINS = np.geomspace(0.01, 1, 25)
# Dickey and Fuller's t at 0.1%. Mistaking a drift for a stationary series is the costly error.
REVERTS_BELOW = -4.1
# A stationary column also gets a level if that leaves under this share of its variance.
SMOOTH_BELOW = 0.1


def delayed(values: Array, rows: int, first: float | Array = 0.0) -> Array:
    """Row t holds row t - rows of `values`, or `first` where that is before the start."""
    head = np.broadcast_to(first, (min(rows, len(values)), *values.shape[1:]))
    return np.concatenate([head, values[: len(values) - len(head)]])


def running_mean(values: Array, gain: float) -> Array:
    """The mean of the rows so far, with weights that fall by 1 - gain for each row of age."""
    sums, weights = lfilter([1.0], [1.0, gain - 1], [values - values[:1], np.ones(len(values))])
    return values[:1] + sums / weights


@dataclass(frozen=True)
class Reading:
    """What is known of a column once row t is in."""

    features: Array  # (steps, count), of order one
    level: Array  # (steps,)
    slope: Array  # (steps,), the level's expected error at the next row


@dataclass(frozen=True)
class Column:
    """How one column is scaled. The defaults leave it as it is."""

    centre: float = 0.0
    factor: float = 1.0  # one over the standard deviation; zero for a constant
    drifts: bool = False
    gain: float = 0.0  # of the running level; zero for none
    slope_gain: float = 0.0
    surprise_centre: float = 0.0  # a surprise is a value less the level and slope before it
    surprise_factor: float = 1.0
    low: float = 0.0  # the range seen in training
    high: float = 0.0

    @classmethod
    def fit(cls, values: Array, scaling: str) -> Self:
        """From the values that are present, in order."""
        size = np.abs(values).max()
        column = cls(values.mean(), _factor(values, size), low=values.min(), high=values.max())
        if scaling == "standard":
            return column
        if not column.factor:  # nothing can be learned from a constant; if it moves, follow it
            return replace(column, gain=1.0, drifts=True, surprise_factor=0.0)
        recent = values[-MOST_ROWS:]
        gain, share, drifts = _follow(recent)
        drifts = drifts or scaling == "level"
        if not drifts and share > SMOOTH_BELOW:
            return column
        column = replace(column, gain=gain, drifts=drifts)
        surprises = column._track(recent)[2][1:]
        if drifts and _factor(surprises, size):
            slope_gain, _, slope_drifts = _follow(surprises)
            # A slow mean has to help too, or a short series' season would pass for a slope.
            slow = np.clip(20 / len(surprises), 0.02, 0.2)
            if slope_drifts and _share_left(surprises, slow) < 1 - 10 / len(surprises):
                column = replace(column, slope_gain=slope_gain)
                surprises = column._track(recent)[2][1:]
        factor = _factor(surprises, size)
        return replace(column, surprise_centre=surprises.mean(), surprise_factor=factor)

    def read(self, values: Array, filler: Filler, is_input: bool) -> Reading:
        """Rows before the first value have zero features, and the centre as their level."""
        first = int(np.append(~np.isnan(values), True).argmax())
        filled = filler.fill(values[first:])
        level, slope, features = np.full(len(filled), self.centre), np.zeros(len(filled)), []
        if not self.drifts:
            features.append((filled - self.centre) * self.factor)
        elif is_input:  # its size may matter in itself, as a set point's does
            features.append((filled.clip(self.low, self.high) - self.centre) * self.factor)
        if self.gain:
            level, slope, surprises = self._track(filled)
            features.append((surprises - self.surprise_centre) * self.surprise_factor)
        return Reading(
            np.pad(np.column_stack(features), [(first, 0), (0, 0)]),
            np.pad(level, (first, 0), constant_values=self.centre),
            np.pad(slope, (first, 0)),
        )

    def _track(self, values: Array) -> tuple[Array, Array, Array]:
        level = running_mean(values, self.gain)
        errors = values - delayed(level, 1, values[:1])
        slope = running_mean(errors, self.slope_gain) if self.slope_gain else np.zeros(len(values))
        return level, slope, errors - delayed(slope, 1)


def _factor(values: Array, size: float) -> float:
    """Zero if they vary by no more than the rounding of numbers of this size."""
    spread = float(values.std())
    return 1 / spread if spread > 1e-14 * size else 0.0


def _share_left(values: Array, gain: float) -> float:
    """The mean squared error of the running level as a prediction, over the variance."""
    return np.mean((values[1:] - running_mean(values, gain)[:-1]) ** 2) / (values.var() or 1.0)


def _follow(values: Array) -> tuple[float, float, bool]:
    """The gain that predicts best, the share of the variance that it leaves, and if they drift."""
    values = (values - values.mean()) / (values.std() or 1.0)
    shares = [_share_left(values, gain) for gain in GAINS]
    gain, share = float(GAINS[np.argmin(shares)]), float(min(shares))
    return gain, share, share < 1 and not _reverts(values, gain)


def _reverts(values: Array, gain: float) -> bool:
    """The augmented Dickey-Fuller test, on the running level so that noise cannot sway it."""
    level = running_mean(values, gain)[:-1]
    errors = values[1:] - level
    lags = min(len(errors) // 10, 30)
    table = np.column_stack([np.ones(len(level)), past(errors, lags), level, errors])[lags:]
    if len(table) < 20:
        return False
    (own, shared), (_, residual) = np.asarray(np.linalg.qr(table, mode="r"))[-2:, -2:]
    freedom = len(table) - lags - 2
    noise = max(abs(residual) / np.sqrt(freedom), 1e-9)  # above rounding, for an exact pattern
    return bool(np.sign(own) * shared < REVERTS_BELOW * noise)
