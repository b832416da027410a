"""A transition whose arguments hold values from `step.draw`."""

from collections.abc import Sequence
from functools import cached_property

import sympy
from sympy import Expr

from signalbench.models.distributions.base import Distribution, Support
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import Sample, substituted, walk
from signalbench.models.propagation import propagated, without_noise


class Compound(Distribution):
    """Its noise is that of the distribution `given` the inner draws, and then the inner `normals`,
    for a proposal to steer. Normals drawn inside a loop are left to the sampler.

    If all the inner draws are `gaussian`, it has the moments of its linearisation in them.
    """

    def __init__(self, given: Distribution, gaussian: bool = False) -> None:
        self.given, self._gaussian = given, gaussian
        self.size, self.requirements = given.size, given.requirements
        parts = walk(entry for need in given.requirements for entry in need.entries)
        self.normals = [p for p in parts if isinstance(p, Sample) and p.sampler == "normal"]

    @property
    def name(self) -> str:
        return self.given.name

    @property
    def support(self) -> list[Support]:
        return self.given.support

    @property
    def periods(self) -> list[float]:
        return self.given.periods

    @property
    def independent(self) -> bool:
        return False

    @property
    def noise_count(self) -> int:
        return self.given.noise_count + len(self.normals)

    @property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        return self.given.known_moments

    @property
    def has_moments(self) -> bool:
        return (self._gaussian or not self.is_compound) and self.known_moments is not None

    @cached_property
    def mean(self) -> list[Expr]:
        return without_noise(self.given.mean) if self._gaussian else self.given.mean

    @property
    def variance(self) -> list[Expr]:
        return list(self.covariance.diagonal()) if self._gaussian else self.given.variance

    @cached_property
    def covariance(self) -> sympy.Matrix:
        if not self._gaussian:
            return self.given.covariance
        own = sympy.Matrix(self.size, self.size, without_noise(list(self.given.covariance)))
        return own + sympy.Matrix(propagated(self.given.mean))

    def draw_with(self, random: Randomness) -> list[Expr]:
        values = self.given.draw_with(random.given(random.take(self.given.noise_count)))
        return substituted(values, {sample: random.normal() for sample in self.normals})

    def description(self, noise: Sequence[Expr]) -> list[Expr]:
        inner = dict(zip(self.normals, noise[self.given.noise_count :], strict=False))
        return substituted(self.given.description(noise), inner)
