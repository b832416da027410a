"""A transition whose inner Gaussian draws are among its noise, for a proposal to steer."""

from collections.abc import Sequence

from sympy import Expr

from signalbench.models.distributions.base import Distribution, Support
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.formulas import Program
from signalbench.models.nodes import Sample, substituted, walk


def with_inner_noise(distribution: Distribution) -> Distribution:
    """The same distribution. Normals drawn inside a loop are left to the sampler."""
    if not distribution.is_compound:
        return distribution
    parts = walk(entry for need in distribution.requirements for entry in need.entries)
    normals = [p for p in parts if isinstance(p, Sample) and p.sampler == "normal"]
    return Compound(distribution, normals) if normals else distribution


class Compound(Distribution):
    """Its noise is that of the distribution `given` the inner draws, and then those `normals`."""

    def __init__(self, given: Distribution, normals: Sequence[Expr]) -> None:
        self.given, self.normals = given, normals
        self.size, self.requirements = given.size, given.requirements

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

    def draw_with(self, random: Randomness) -> list[Expr]:
        values = self.given.draw_with(random.given(random.take(self.given.noise_count)))
        return substituted(values, {sample: random.normal() for sample in self.normals})

    def description(self, noise: Sequence[Expr]) -> Program:
        inner = dict(zip(self.normals, noise[self.given.noise_count :], strict=False))
        return Program([], substituted(self.given.description(noise).results, inner))
