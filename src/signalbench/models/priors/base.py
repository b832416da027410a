"""What every prior has: checked arguments, a support, and a map onto it from the real line."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf, log
from numbers import Real
from typing import ClassVar

from signalbench.errors import InputError


@dataclass(frozen=True)
class Prior(ABC):
    """A density on an interval, with a map onto that interval from the real line."""

    positive: ClassVar[tuple[str, ...]] = ()  # the arguments that must be above zero

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            if name == "prior":
                continue
            number = isinstance(value, Real) and not isinstance(value, bool)
            if not number or not (math.isfinite(value) or value == field.default):
                raise InputError(f"a prior's {name} must be a finite number, not {value!r}")
            if name in self.positive and value <= 0:
                raise InputError(f"a prior's {name} must be above zero, not {value!r}")
        if not self.support[0] < self.support[1]:
            raise InputError(f"{self} allows no value; low must be below high")

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, inf

    @property
    @abstractmethod
    def bulk(self) -> tuple[float, float]:
        """A typical value, and roughly how far others lie from it."""

    @abstractmethod
    def log_density(self, value: float) -> float:
        """At a value inside the support. Only `Truncated` leaves out a constant."""

    def constrain(self, free: float) -> tuple[float, float]:
        """The value for an unconstrained number, and that number's log density, Jacobian included.

        Zero gives the typical value. Where rounding reaches a bound, the density is zero.
        """
        (low, high), (centre, spread) = self.support, self.bulk
        try:
            if low == -inf and high == inf:
                value, slope = centre + spread * free, spread
            elif high == inf or low == -inf:
                bound = low if high == inf else high
                gap = (centre - bound) * math.exp(free)
                value, slope = bound + gap, abs(gap)
            else:
                odds = (centre - low) / (high - centre) * math.exp(free)
                value = low + (high - low) * (odds / (1 + odds))
                slope = (high - low) * odds / (1 + odds) ** 2
            if low < value < high:
                return value, self.log_density(value) + log(slope)
        except (ArithmeticError, ValueError):
            pass
        return centre, -inf
