"""Keep members to values that the state can take, which a linear update knows nothing of."""

import numpy as np

from signalbench.core.arrays import Array
from signalbench.models.tracing import SymbolicModel


class Confinement:
    """Each state's bounds, and whether it is a whole number."""

    def __init__(self, symbolic: SymbolicModel) -> None:
        supports = symbolic.state_support
        self._low, self._high = np.array([support.numeric() for support in supports]).T
        self._whole = np.array([support.discrete for support in supports])
        self._undeclared = not symbolic.linear_gaussian and symbolic.transition.is_compound
        self._needed = bool(self._whole.any() or np.isfinite([self._low, self._high]).any())
        self._counts = np.zeros(len(supports), bool)

    def note(self, forecast: Array) -> None:
        """A transition built from draws declares no support, but its counts can be recognised."""
        if self._undeclared:
            self._counts = ((forecast >= 0) & (forecast == np.floor(forecast))).all(axis=0)

    def __call__(self, x: Array, random: np.random.Generator) -> Array:
        if not (self._needed or (self._undeclared and self._counts.any())):
            return x
        low, high = np.where(self._counts, self._low.clip(0), self._low), self._high
        # Rounding at random keeps the mean. A continuous state is reflected at a bound, where the
        # model may have no value.
        rounded = np.floor(x + random.random(x.shape))
        reflected = np.where(x < low, 2 * low - x, np.minimum(x, 2 * high - x))
        return np.clip(np.where(self._whole | self._counts, rounded, reflected), low, high)
