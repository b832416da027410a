"""A given model with learned corrections, as plain arrays.

    x_t = f(x_{t-1}) + correction + noise        y_t = h(x_t) + correction + noise

A correction is a weighted sum of a constant, the standardised state and inputs, and fixed random
units of those. Only the weights are learned, so that learning from states is a linear regression.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array
from signalbench.core.gaps import carry_forward
from signalbench.core.packing import pack
from signalbench.models.base import Model
from signalbench.models.distributions import Normal
from signalbench.models.problem import Problem
from signalbench.models.step import Step
from signalbench.models.tracing import SymbolicModel

Part = Literal["transition", "observation"]
PARTS: tuple[Part, Part] = ("transition", "observation")

# Both are mirrored in corrected.c.
FARTHEST_FEATURE = 5.0  # beyond it a learned variance stays as it is
DRAWS = 8


class Blank(Model):
    """What is corrected where no model is given: the state stays put, and nothing is seen of it."""

    states: int = 1
    observed: int = 1

    def initial(self) -> Normal:
        return Normal([0] * self.states, 1)

    def transition(self, x: Any, step: Step) -> Normal:
        return Normal(x, 1)

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal([0] * self.observed, 1)


class Features(NamedTuple):
    """What a correction depends on: (value - centre) * gain, or for an angle the sine of that."""

    sources: NDArray[np.intp]  # the column of each, among the states followed by the inputs
    angular: NDArray[np.bool_]
    centre: Array
    gain: Array

    @classmethod
    def of(cls, states: Array, inputs: Array, periods: Array) -> Features:
        """One for each column that varies and repeats no other; two for an angle."""
        found: list[tuple[int, bool, float, float]] = []
        columns = np.hstack([states, inputs]).T
        for source, column in enumerate(columns):
            seen = column[np.isfinite(column)]
            varies = len(seen) and np.ptp(seen) > 1e-9 * np.abs(seen).max()
            if source < len(periods) and (period := periods[source]):
                found += [(source, True, at, 2 * np.pi / period) for at in (0, -period / 4)]
            elif varies and not any(np.array_equal(column, other) for other in columns[:source]):
                found.append((source, False, seen.mean(), 1 / seen.std()))
        sources, angular, centre, gain = np.reshape(found, (-1, 4)).T
        return cls(sources.astype(np.intp), angular.astype(bool), centre, gain)

    def __call__(self, states: Array, inputs: Array) -> Array:
        """(rows, features)"""
        scaled = (np.hstack([states, inputs])[:, self.sources] - self.centre) * self.gain
        return np.where(self.angular, np.sin(scaled), scaled)

    def filled(self, problem: Problem) -> Problem:
        """With each missing input held at its last value, or else at its training mean."""
        if not np.isnan(problem.inputs).any():
            return problem
        states = problem.symbolic.state_size
        means = np.zeros(states + problem.inputs.shape[1])
        means[self.sources] = self.centre
        inputs = np.ascontiguousarray(carry_forward(problem.inputs, means[states:]))
        return replace(problem, inputs=inputs)


class Gaussian(NamedTuple):
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, rows: Array) -> Gaussian:
        """A missing value counts as its column's mean, which keeps the covariance valid."""
        seen = np.maximum(np.isfinite(rows).sum(axis=0), 1)
        mean = np.nansum(rows, axis=0) / seen
        centred = np.nan_to_num(rows - mean) / np.sqrt(seen)
        return cls(mean, centred.T @ centred)


@dataclass(frozen=True)
class Correction:
    """Of the transition or of the observation.

    The noise's covariance is the given one with its standard deviations multiplied by `scale`,
    plus `noise` with its own multiplied by exp(`noise_slopes` features). The Gaussian
    filter adds the mean square of what the `draws` make of the basis, which is large wherever
    there were few training rows.
    """

    hidden: Array  # (1 + features, units): each unit's bias and slopes
    weights: Array  # (size, 1 + features + units)
    draws: Array  # (size, DRAWS, 1 + features + units): of the weights' errors
    scale: Array  # (size,)
    noise: Array  # (size, size)
    noise_slopes: Array  # (size, features)
    usual: Gaussian  # of the training rows; it stands in where the formulas have no finite value

    @classmethod
    def none(cls, rows: Array, features: int) -> Correction:
        """That changes nothing. `rows` are the training states or observations."""
        size = rows.shape[1]
        return cls(
            hidden=np.zeros((1 + features, 0)),
            weights=np.zeros((size, 1 + features)),
            draws=np.zeros((size, DRAWS, 1 + features)),
            scale=np.ones(size),
            noise=np.zeros((size, size)),
            noise_slopes=np.zeros((size, features)),
            usual=Gaussian.of(rows),
        )

    @property
    def units(self) -> int:
        return self.hidden.shape[1]

    @property
    def keeps_noise(self) -> bool:
        return bool((self.scale == 1).all() and not self.noise.any())

    @property
    def changes_nothing(self) -> bool:
        return self.keeps_noise and not self.weights.any()

    def describe(self) -> str:
        if self.weights.any():
            return f"{self.units} units" if self.units else "affine"
        return "none" if self.keeps_noise else "noise"


@dataclass(frozen=True)
class Corrections:
    """All that is learned of a model. corrected.c reads the arrays in the order of these fields."""

    features: Features
    transition: Correction
    observation: Correction
    first: Gaussian | None = None  # of x_1, in place of what follows from the model's x_0

    @classmethod
    def none(cls, problems: Sequence[Problem], states: Array) -> Corrections:
        inputs = np.vstack([problem.inputs for problem in problems])
        features = Features.of(states, inputs, periods_of(problems[0].symbolic, "transition"))
        y, count = np.vstack([problem.y for problem in problems]), len(features.sources)
        return cls(features, Correction.none(states, count), Correction.none(y, count))

    def __getitem__(self, part: Part) -> Correction:
        return self.transition if part == "transition" else self.observation

    @property
    def changes_nothing(self) -> bool:
        return self.first is None and all(self[part].changes_nothing for part in PARTS)

    def changed(self, part: Part, **values: Any) -> Corrections:
        """With some fields of one part's correction replaced."""
        changes: dict[str, Any] = {part: replace(self[part], **values)}
        return replace(self, **changes)

    def numbers(self) -> Array:
        return np.concatenate([array.ravel() for array in pack(self).values()], dtype=float)


def basis(features: Array, hidden: Array) -> Array:
    """(rows, 1 + features + units). A unit is s / sqrt(1 + s²), a sigmoid that is quick."""
    affine = np.hstack([np.ones((len(features), 1)), features])
    sums = affine @ hidden
    return np.hstack([affine, sums / np.sqrt(1 + sums * sums)])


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


def periods_of(symbolic: SymbolicModel, part: Part) -> Array:
    """Each component's full turn if it is an angle, and otherwise 0."""
    if part == "observation":
        return np.array(symbolic.periods, float)
    if symbolic.has_matrices:
        return np.zeros(symbolic.state_size)
    return np.array(symbolic.transition.periods, float)
