"""The buffers of analysis.c, and the calls into it."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.core.arrays import Array

REFLECTIONS = 4  # in each row


class Layout(ctypes.Structure):
    """Mirrors `Layout` in analysis.c."""

    _fields_ = (
        *(
            (n, ctypes.c_long)
            for n in ("members", "states", "observed", "reflections", "correlated")
        ),
        *(
            (name, ctypes.c_void_p)
            for name in (
                *("state_taper", "observed_taper", "ensembles", "expected", "y", "noise"),
                *("normals", "scratch", "evidence"),
            )
        ),
    )


class Analysis:
    """Updates the `ensembles` in place, once `expected`, `y` and `noise` are filled in."""

    def __init__(self, members: int, tapers: tuple[Array, Array], correlated: bool, window: int):
        observed, states = tapers[0].shape
        self.ensembles = np.empty((window, members, states))
        self.expected, self.y = np.empty((members, observed)), np.empty(observed)
        self.noise = np.empty((observed, observed) if correlated else observed)
        reflections = REFLECTIONS if members > 2 else 0
        self._normals, self._evidence = np.empty((reflections, members)), np.zeros(2)
        self._buffers = (
            *map(np.ascontiguousarray, tapers),
            *(self.ensembles, self.expected, self.y, self.noise, self._normals),
            *(np.empty(2 * members + max(states, observed)), self._evidence),
        )
        pointers = (buffer.ctypes.data for buffer in self._buffers)
        self._layout = Layout(members, states, observed, reflections, correlated, *pointers)

    def assimilate(self, first: int, last: int) -> tuple[float, ...]:
        """The log density of y, followed by the `Evidence` of analysis.c."""
        return _library().assimilate(self._layout, first, last), *self._evidence.tolist()

    def rotate(self, first: int, last: int, random: np.random.Generator) -> None:
        random.standard_normal(out=self._normals)
        _library().rotate(self._layout, first, last)


def summarise(ensemble: Array, out: Array) -> None:
    """Write the mean and the variance of a contiguous (members, size) into (2, size)."""
    address = ctypes.c_double.from_buffer
    _library().summarise(*ensemble.shape, address(ensemble), address(out))


@cache
def _library() -> ctypes.CDLL:
    library = build.load(Path(__file__).with_name("analysis.c"))
    whole, array = ctypes.c_long, ctypes.POINTER(ctypes.c_double)
    library.assimilate.argtypes = library.rotate.argtypes = (ctypes.POINTER(Layout), whole, whole)
    library.assimilate.restype = ctypes.c_double
    library.summarise.argtypes = (whole, whole, array, array)
    return library
