"""The proposal of importance sampling, and of a chain's jumps."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from signalbench.core.arrays import Array


@dataclass(frozen=True)
class MultivariateT:
    """Student's t in several dimensions, whose tails are meant to be heavier than its target's."""

    centre: Array
    root: Array  # of the scale matrix
    degrees: float

    def draw(self, random: np.random.Generator, *count: int) -> Array:
        noise = random.standard_normal((*count, len(self.centre))) @ self.root.T
        widths = np.sqrt(random.chisquare(self.degrees, (*count, 1)) / self.degrees)
        return self.centre + noise / widths

    def log_density(self, points: Array) -> Any:
        squares = np.sum(((points - self.centre) @ self._whitening) ** 2, axis=-1)
        power = (self.degrees + len(self.centre)) / 2
        return self._log_peak - power * np.log1p(squares / self.degrees)

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self.root).T.astype(float)

    @cached_property
    def _log_peak(self) -> float:
        size, degrees = len(self.centre), self.degrees
        volume = size / 2 * math.log(degrees * math.pi) + np.linalg.slogdet(self.root)[1]
        return math.lgamma((degrees + size) / 2) - math.lgamma(degrees / 2) - float(volume)
