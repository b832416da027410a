"""The C LSTM's entry points. Arrays are passed as addresses of contiguous float32 memory."""

import ctypes
import functools
from pathlib import Path

from signalbench.backends.c import build

# Whose activations a call keeps for a backward pass.
KEEP_NONE, KEEP_ALL, KEEP_TILE = range(3)


class Shape(ctypes.Structure):
    """The sizes of one call."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("inputs", "units", "layers", "outputs", "windows", "lags", "keep", "stateful")
    )


@functools.cache
def library() -> ctypes.CDLL:
    """The functions that end lstm.c, with their argument types set."""
    loaded = build.load(Path(__file__).with_name("lstm.c"))
    for function, counts, arrays, result in (
        (loaded.lstm_workspace, 0, 0, ctypes.c_int64),
        (loaded.lstm_forward, 0, 5, None),
        (loaded.lstm_backward, 0, 5, None),
        (loaded.lstm_gradient, 1, 6, None),
    ):
        further = [ctypes.c_int64] * counts + [ctypes.c_void_p] * arrays
        function.argtypes, function.restype = [ctypes.POINTER(Shape), *further], result
    return loaded
