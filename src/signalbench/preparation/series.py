"""What is done to a series before any baseline sees it, and undone afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from signalbench.core import gaps, outliers
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.series import Series
from signalbench.preparation.calibration import nonnegative_columns
from signalbench.preparation.periods import find_periods
from signalbench.preparation.transform import BoxCox


class Predictor(Protocol):
    """A model fitted to a prepared series."""

    @property
    def warm_up(self) -> int:
        """How many first rows it predicts without the history that it needs."""

    def predict(self, values: Array, inputs: Array, horizons: Sequence[int]) -> list[Belief]:
        """For each horizon, every row of one sequence; NaN where it has nothing to say yet."""


@dataclass(frozen=True)
class Preparation:
    """Wild values are blanked, and each column is transformed and standardised."""

    centre: Array  # (dim + inputs,), after the transform
    scale: Array
    transforms: tuple[BoxCox, ...] = ()  # one for each column, or none
    periods: tuple[tuple[int, ...], ...] = ()  # of each column
    wild: Array = field(default_factory=lambda: np.empty((0, 0)))  # see `outliers.blanked`
    nonnegative: Array = field(default_factory=lambda: np.array(False))  # (dim,)

    @classmethod
    def fit(
        cls, series: Series, periods: Sequence[float] | None, power: float | None
    ) -> "Preparation":
        """From the training rows. What is given as None is found from them."""
        wild = outliers.wild_values(series)
        series = outliers.blanked(series, wild)
        gaps.centre_and_scale(series.observations)  # refuses an empty column
        longest = max(series.sequences(), key=len).observations
        if periods is None:
            found = tuple(find_periods(column, series.calendar) for column in longest.T)
        else:
            found = (tuple(sorted({round(period) for period in periods})),) * longest.shape[1]
        if power not in (None, 1) and (series.observations < 0).any():
            raise ValueError(f"power {power:g} needs values that are not negative; leave it out")
        transforms = tuple(
            BoxCox.fit(column, own, power) for column, own in zip(longest.T, found, strict=True)
        )
        values = _forward(transforms, series.observations)
        centre, scale = gaps.centre_and_scale(np.hstack([values, series.inputs]))
        nonnegative = nonnegative_columns(series.observations)
        return cls(centre, scale, transforms, found, wild, nonnegative)

    def apply(self, series: Series) -> Series:
        """With each missing input held at its last value."""
        series = outliers.blanked(series, self.wild)
        values = _forward(self.transforms, series.observations)
        both = (np.hstack([values, series.inputs]) - self.centre) / self.scale
        values, inputs = np.hsplit(both, [values.shape[1]])
        inputs = gaps.carry_forward(inputs, np.zeros(inputs.shape[1]))
        return replace(series, observations=values, inputs=inputs)

    def restore(self, belief: Belief) -> Belief:
        """A belief about prepared values, in the series' own units.

        Under a transform its mean becomes the median, and its variance is a linear approximation.
        """
        assert belief.variance is not None
        centre, scale = self.centre[: belief.mean.shape[1]], self.scale[: belief.mean.shape[1]]
        mean, variance = centre + scale * belief.mean, scale**2 * belief.variance
        quantiles = belief.quantiles
        if quantiles is not None:
            quantiles = centre[:, None] + scale[:, None] * quantiles
        for index, transform in enumerate(self.transforms):
            variance[:, index] *= transform.slope(mean[:, index]) ** 2
            mean[:, index] = transform.inverse(mean[:, index])
            if quantiles is not None:
                quantiles[:, index] = transform.inverse(quantiles[:, index])
        return Belief(mean, variance, quantiles=quantiles)


def _forward(transforms: tuple[BoxCox, ...], observations: Array) -> Array:
    values = observations.copy()
    for index, transform in enumerate(transforms):
        values[:, index] = transform.forward(values[:, index])
    return values
