"""A flexible correction, for what no short formula fits.

    x_t = f(x_{t-1}) + correction + noise        y_t = h(x_t) + correction + noise

It is a weighted sum of a constant, the standardised variables, and fixed random sigmoid units of
those. Only the weights are learned, so that learning from states is a linear regression.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.hybrid.terms import held, is_new
from signalbench.models.distributions import Distribution, Normal
from signalbench.models.nodes import Named
from signalbench.models.step import Step, summed

DRAWS = 8  # of the weights' errors
FARTHEST_NOISE = 5.0  # in standard deviations of a variable, beyond which a variance stays as it is
FARTHEST_MEAN = 30.0  # likewise for a correction with units, which is unstable far from its data
TIME_STEP = -1  # as a source of features


class Features(NamedTuple):
    """What a correction depends on: (value - centre) * gain, or for an angle the sine of that."""

    sources: NDArray[np.intp]  # the place of each among the states and inputs, or TIME_STEP
    angular: NDArray[np.bool_]
    centre: Array
    gain: Array

    @classmethod
    def of(cls, variables: Array, periods: Array) -> Features:
        """One for each variable that is new, and two for an angle. The last is the time step."""
        found: list[tuple[int, bool, float, float]] = []
        for place, (values, period) in enumerate(zip(variables, [*periods, 0], strict=True)):
            source = place if place < len(periods) else TIME_STEP
            if not is_new(values, variables[:place]):
                continue
            if period:
                found += [(source, True, at, 2 * np.pi / period) for at in (0, -period / 4)]
            else:
                found.append((source, False, values.mean(), 1 / values.std()))
        sources, angular, centre, gain = np.reshape(found, (-1, 4)).T
        return cls(sources.astype(np.intp), angular.astype(bool), centre, gain)

    def __call__(self, variables: Array) -> Array:
        """(rows, features)"""
        scaled = (variables[self.sources].T - self.centre) * self.gain
        return np.where(self.angular, np.sin(scaled), scaled)

    def formulas(self, variables: Sequence[Any], step: Step) -> list[Any]:
        def feature(source: int, angular: bool, centre: float, gain: float) -> Any:
            if source == TIME_STEP:  # the first row has none of its own
                return sympy.Piecewise((0, step.index < 2), ((step.dt - centre) * gain, True))
            scaled = Named(variables[source] - centre) * gain
            return sympy.sin(scaled) if angular else scaled

        return [Named(feature(*one)) for one in zip(*(part.tolist() for part in self), strict=True)]


@dataclass(frozen=True, eq=False)
class Correction:
    """Of the transition or of the observation, which it makes Gaussian.

    The covariance is the given one with its standard deviations multiplied by `scale`, plus `noise`
    with its own multiplied by exp(`noise_slopes` features), plus the mean square of what the
    `draws` make of the basis, which is large wherever there were few training rows.
    """

    features: Features
    hidden: Array  # (1 + features, units): each unit's bias and slopes
    weights: Array  # (size, 1 + features + units)
    draws: Array  # (size, DRAWS, 1 + features + units): of the weights' errors
    scale: Array  # (size,)
    noise: Array  # (size, size)
    noise_slopes: Array  # (size, features)

    @classmethod
    def none(cls, features: Features, size: int) -> Correction:
        width = 1 + len(features.sources)
        means = np.zeros((width, 0)), np.zeros((size, width)), np.zeros((size, DRAWS, width))
        noise = np.ones(size), np.zeros((size, size)), np.zeros((size, width - 1))
        return cls(features, *means, *noise)

    @property
    def changes_nothing(self) -> bool:
        return bool((self.scale == 1).all() and not self.noise.any() and not self.weights.any())

    @property
    def units(self) -> int:
        return self.hidden.shape[1]

    def describe(self) -> str:
        means = [f"a correction with {self.units} units" if self.units else "an affine correction"]
        noises = ["noise that varies with the state"]
        parts = means * bool(self.weights.any()) + noises * bool(self.noise_slopes.any())
        return ", and ".join(parts) or "other noise"

    def applied(
        self, given: Distribution, variables: Sequence[Any], step: Step, share: Any
    ) -> Normal:
        """With that `share` of its change to the mean."""
        features = self.features.formulas(variables, step)
        near = [held(z, -FARTHEST_MEAN, FARTHEST_MEAN) for z in features]
        affine = np.array([1, *(near if self.units else features)], object)
        errors = self._sums(self.draws.reshape(-1, self.weights.shape[1]), affine)
        nearer = np.array([held(z, -FARTHEST_NOISE, FARTHEST_NOISE) for z in features], object)
        spread = [sympy.exp(own @ nearer) if own.any() else 1 for own in self.noise_slopes]
        covariance = (
            _times(np.outer(self.scale, self.scale), np.array(given.covariance))
            + _times(self.noise, np.outer(spread, spread))
            + np.diag((errors.reshape(len(self.scale), -1) ** 2).sum(axis=1) * share**2 / DRAWS)
        )
        return Normal(given.mean + share * self._sums(self.weights, affine), covariance=covariance)

    def _sums(self, weights: Array, affine: np.ndarray) -> np.ndarray:
        """Each row of the weights times the basis, as loops over tables of numbers."""
        count, used = len(affine), weights.any(axis=1)
        totals = np.zeros(len(weights), object)
        if used.any():
            lines = np.hstack([np.eye(count), weights[used, :count].T])
            totals[used] += summed(lambda r: r[count:] * Named(r[:count] @ affine), lines)
        if used.any() and self.units:
            units = np.hstack([self.hidden.T, weights[used, count:].T])
            totals[used] += summed(
                lambda r: r[count:] * Named(_sigmoid(Named(r[:count] @ affine))), units
            )
        return totals


def basis(features: Array, hidden: Array) -> Array:
    """(rows, 1 + features + units)"""
    affine = np.hstack([np.ones((len(features), 1)), features])
    return np.hstack([affine, _sigmoid(affine @ hidden)])


def random_units(features: Array, count: int, slope: float, random: np.random.Generator) -> Array:
    """`Correction.hidden`, for units that turn near training rows and have about that slope.

    A third see one feature, a third two and the rest all, since most terms of a model have few.
    """
    size = features.shape[1]
    used = np.minimum(np.resize([1, 2, size], count), size)
    chosen = random.random((size, count)).argsort(axis=0) < used
    slopes = chosen * random.normal(0, slope / np.sqrt(used), (size, count))
    centres = features[random.integers(len(features), size=count)]
    return np.vstack([random.normal(0, 0.5, count) - (centres.T * slopes).sum(axis=0), slopes])


def _sigmoid(sums: Any) -> Any:
    return sums / (np if isinstance(sums, np.ndarray) else sympy).sqrt(1 + sums**2)


def _times(numbers: Array, formulas: np.ndarray) -> np.ndarray:
    """Entry by entry, with an exact zero wherever the number is zero."""
    return np.where(numbers == 0, 0, numbers * formulas)
