"""Pass a model's parameters and a series to C."""

import ctypes
from typing import Any

from numpy.typing import NDArray

from signalbench.models.problem import Problem

STREAM_WORDS = 32  # of the samplers' state; see random.h


class Series(ctypes.Structure):
    """Mirrors `Series` in row.h."""

    _fields_ = (
        ("steps", ctypes.c_long),
        ("input_count", ctypes.c_long),
        *((name, ctypes.c_void_p) for name in ("p", "y", "inputs", "dt")),
    )


def call(function: Any, problem: Problem, *arguments: NDArray[Any] | int) -> int:
    """Call `long function(const Series *, ...)` with longs and contiguous arrays."""
    arrays = (problem.parameters, problem.y, problem.inputs, problem.dt)
    series = Series(*problem.inputs.shape, *map(address, arrays))
    function.restype = ctypes.c_long
    return function(
        ctypes.byref(series),
        *(
            ctypes.c_long(a) if isinstance(a, int) else ctypes.c_void_p(address(a))
            for a in arguments
        ),
    )


def address(array: Any) -> int:
    """In a third of the time that `.ctypes` takes."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):  # it is read-only or empty
        return array.ctypes.data
