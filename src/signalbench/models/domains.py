"""The values that a parameter may take, as a map from unconstrained numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.base import Model
from signalbench.models.tracing import SymbolicModel, trace


@dataclass(frozen=True)
class Interval:
    """A number, vector or matrix whose every entry lies between two bounds."""

    shape: tuple[int, ...]
    low: float = -math.inf
    high: float = math.inf

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def value(self, free: Array) -> Array:
        match math.isfinite(self.low), math.isfinite(self.high):
            case True, True:
                return self.low + (self.high - self.low) * (1 + np.tanh(free)) / 2
            case True, False:
                return self.low + np.exp(free)
            case False, True:
                return self.high - np.exp(free)
        return free

    def guess(self, distance: float, number: float) -> Array:
        """Free numbers for a value at `distance` from a lone bound, or else near `number`."""
        match math.isfinite(self.low) + math.isfinite(self.high):
            case 2:
                return np.full(self.size, np.arctanh(np.clip(number, -0.98, 0.98)))
            case 1:
                return np.full(self.size, math.log(distance))
        return (
            number * (np.eye(*self.shape) if len(self.shape) == 2 else np.ones(self.size)).ravel()
        )


@dataclass(frozen=True)
class Covariance:
    """L D L', from the logarithm of D and the entries below the unit diagonal of L."""

    rows: int

    @property
    def size(self) -> int:
        return self.rows * (self.rows + 1) // 2

    def value(self, free: Array) -> Array:
        lower = np.eye(self.rows)
        lower[np.tril_indices(self.rows, -1)] = free[self.rows :]
        root = lower * np.exp(free[: self.rows] / 2)
        return (root @ root.T).ravel()

    def guess(self, distance: float, number: float) -> Array:
        return np.append(np.full(self.rows, math.log(distance)), np.zeros(self.size - self.rows))


Domain = Interval | Covariance


def domains(model: Model, names: Sequence[str]) -> list[Domain]:
    """Each parameter's domain, from its annotation and from its use in the distributions."""
    return [_domain(model, trace(model), name) for name in model.real(names)]


def _domain(model: Model, symbolic: SymbolicModel, name: str) -> Domain:
    own, shape = symbolic.parameters[symbolic.slots[name]], np.shape(getattr(model, name))
    low, high = -math.inf, math.inf
    for limit in type(model).__pydantic_fields__[name].metadata:  # type: ignore[attr-defined]
        low = getattr(limit, "gt", getattr(limit, "ge", low))
        high = getattr(limit, "lt", getattr(limit, "le", high))
    for distribution in (symbolic.initial, symbolic.transition, symbolic.observation):
        for need in distribution.requirements:
            if need.argument == "covariance":
                if len(shape) == 2 and tuple(need.entries) == own:
                    return Covariance(shape[0])
                spreads = distribution.variance
            else:
                spreads = [] if need.rule == "finite" else list(need.entries)
            if set(own) <= {factor for e in spreads for factor in e.as_ordered_factors()}:
                low = max(low, 0)
    return Interval(shape, low, high)
