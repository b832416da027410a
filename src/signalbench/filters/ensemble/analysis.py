"""The buffers of analysis.c, and the calls into it."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import aligned
from signalbench.core.arrays import Array

REFLECTIONS = 4  # in each row


class Layout(ctypes.Structure):
    """Mirrors `Layout` in analysis.c."""

    _fields_ = (
        *(
            (n, ctypes.c_int64)
            for n in ("members", "states", "observed", "reflections", "correlated")
        ),
        *(
            (name, ctypes.c_void_p)
            for name in (
                *("state_taper", "observed_taper", "ensembles", "expected", "y", "noise"),
                *("limits", "normals", "forecast", "analysed", "factors", "inflated", "scratch"),
                "evidence",
            )
        ),
    )


class Analysis:
    """Updates the `ensembles` in place, by the `expected`, `y`, `noise` and `limits`."""

    def __init__(self, members: int, tapers: tuple[Array, Array], correlated: bool, window: int):
        observed, states = tapers[0].shape
        self.ensembles = aligned(window, members, states)
        self.expected, self.y = aligned(members, observed), np.empty(observed)
        self.noise = np.empty((observed, observed) if correlated else observed)
        self.limits = np.repeat([-np.inf, np.inf], observed)
        reflections = REFLECTIONS if members > 2 else 0
        self._normals, self._evidence = np.empty((reflections, members)), np.zeros(2)
        self.forecast, self.analysed = np.empty((2, 2, states))  # each a mean and a variance
        self.factors, self._inflated = np.ones(states), np.empty((members, states))
        self._buffers = (
            *map(np.ascontiguousarray, tapers),
            *(self.ensembles, self.expected, self.y, self.noise, self.limits, self._normals),
            *(self.forecast, self.analysed, self.factors, self._inflated),
            *(np.empty(2 * members + states), self._evidence),
        )
        pointers = (buffer.ctypes.data for buffer in self._buffers)
        self._layout = Layout(members, states, observed, reflections, correlated, *pointers)

    def assimilate(self, first: int, last: int, random: np.random.Generator) -> tuple[float, ...]:
        """The log density of y, followed by the `Evidence` of analysis.c."""
        random.standard_normal(out=self._normals)
        return _library().assimilate(self._layout, first, last), *self._evidence.tolist()

    def inflated(self, last: int, factor: float, uniform: bool) -> Array:
        """A widened copy of one of the `ensembles`, which the next call overwrites."""
        _library().inflate(self._layout, last, factor, uniform)
        return self._inflated


def summarise(ensemble: Array, out: Array) -> None:
    """Write the mean and the variance of a contiguous (members, size) into (2, size)."""
    address: Any = ctypes.c_double.from_buffer
    _library().summarise(*ensemble.shape, address(ensemble), address(out))


@cache
def _library() -> ctypes.CDLL:
    library = build.load(Path(__file__).with_name("analysis.c"))
    whole, array = ctypes.c_int64, ctypes.POINTER(ctypes.c_double)
    library.assimilate.argtypes = (ctypes.POINTER(Layout), whole, whole)
    library.inflate.argtypes = (ctypes.POINTER(Layout), whole, ctypes.c_double, whole)
    library.assimilate.restype = ctypes.c_double
    library.summarise.argtypes = (whole, whole, array, array)
    return library
