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
        (name, ctypes.c_long)
        for name in ("inputs", "units", "layers", "outputs", "windows", "lags", "keep")
    )


@functools.cache
def library() -> ctypes.CDLL:
    """The functions that end lstm.c, with their argument types set."""
    loaded = build.load(Path(__file__).with_name("lstm.c"))
    for function, arrays, result in (
        (loaded.lstm_workspace, 0, ctypes.c_long),
        (loaded.lstm_forward, 4, None),
        (loaded.lstm_backward, 5, None),
        (loaded.lstm_mse_gradient, 5, None),
    ):
        function.argtypes = [ctypes.POINTER(Shape), *[ctypes.c_void_p] * arrays]
        function.restype = result
    return loaded
